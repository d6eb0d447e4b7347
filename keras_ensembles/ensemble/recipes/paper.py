"""The two papers' recipes. `docs/departures.md` lists what we chose where they are silent."""

import dataclasses
from typing import Any

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.pixels import Pixels
from keras_ensembles.ensemble.recipes.ensemble_recipe import EnsembleRecipe

_AUGMENTATIONS = {"svhn": "lighting", "stanford_dogs": "color", "digits": "shift"}


class Paper(EnsembleRecipe):
    has_networks = True

    def encoder(self, raw: Any, dataset: Dataset, settings: Settings) -> Encoder:
        return (Pixels.fit if dataset.side else Columns.fit)(raw, dataset, settings)

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        return (("mlp-10-100",), 5) if data.is_table else (("resnet-8-16",), 20)

    def training(self, model: ModelName | None, data: DataSummary, epochs: int | None) -> Recipe:
        return recipe(model, data)


def recipe(model: ModelName | None, data: DataSummary) -> Recipe:
    """A user's own image network (None) is trained as a ResNet is."""
    if data.is_table:
        return _with_adam(Recipe(epochs=200, class_weighting=False))
    per_class = data.examples / data.classes
    epochs = 400 if per_class < 50 else 300 if per_class < 250 else 250
    chosen = Recipe(epochs, AUGMENTATIONS[_AUGMENTATIONS.get(data.name, "standard")])
    if data.name == "stanford_dogs":
        # The 224 px crop from 256 px takes the place of padding.
        unpadded = dataclasses.replace(chosen.augmentation, shift=0.0)
        chosen = dataclasses.replace(chosen, augmentation=unpadded, crop=224 / 256)
    if model is None:
        return chosen
    if model.family in ("vgg", "mlp"):
        return _with_adam(dataclasses.replace(chosen, epochs=epochs // 2))
    if model.family == "resnet" and model.depth >= 26 and data.name == "cifar10":
        return dataclasses.replace(chosen, learning_rate=0.01)
    return chosen


def _with_adam(base: Recipe) -> Recipe:
    return dataclasses.replace(
        base, optimizer="adam", learning_rate=1e-3, weight_decay=0.0, rate_drop_factor=1.0
    )
