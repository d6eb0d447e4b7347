"""Ridge members on the features of frozen backbones."""

from typing import Any

from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.encoders.backbones.encoder import Backbones, backbone_sides
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.recipes.blueprint import Blueprint
from keras_ensembles.members.solvers.ridge import Ridge
from keras_ensembles.members.solvers.solver import Solver


class Pretrained(Blueprint):
    solving, most_examples = Recipe(epochs=1), 30_000

    def encoder(self, raw: Any, dataset: Dataset, settings: Settings) -> Encoder:
        return Backbones.pretrained(settings)

    def image_side(self, settings: Settings) -> int:
        return max(backbone_sides(settings).values())

    def solved(self, data: DataSummary) -> dict[str, Solver]:
        """The last layers know objects and the middle ones textures. Either may suit the data."""
        deepest = {part.source: part for part in data.parts}
        chosen = {f"{part.source}, last layer": [part] for part in deepest.values()}
        if len(deepest) > 1:
            chosen["all last layers"] = list(deepest.values())
        chosen["all middle layers"] = [part for part in data.parts if part not in deepest.values()]
        chosen["all layers"] = list(data.parts)
        return {
            name: Ridge(tuple((part.start, part.stop) for part in parts))
            for name, parts in chosen.items()
            if parts
        }
