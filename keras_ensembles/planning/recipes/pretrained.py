"""The `pretrained` recipe: linear probes on the features of frozen backbones."""

import dataclasses
from typing import Any

import pandas as pd

from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.images.image_columns import takes_only_an_image
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.backbones.encoder import (
    BackboneEncoder,
    backbone_image_sizes,
)
from keras_ensembles.encoders.backbones.patch_features import PATCH_BACKBONE, PATCHES
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.encoders.tabular.encoder import BINS, COLUMNS
from keras_ensembles.errors import InputError
from keras_ensembles.members.probes.anomaly_score import AnomalyScore
from keras_ensembles.members.probes.kernel import KernelRidge
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.planning.recipes.ensemble_recipe import EncodedSplit, EnsembleRecipe
from keras_ensembles.planning.recipes.from_pixels import inputs_beside_first_image
from keras_ensembles.planning.recipes.tuned_tables import (
    fit_table_encoders,
    table_probes,
    text_blocks,
)
from keras_ensembles.selection.backbones import BackboneSelection, StoredChoice
from keras_ensembles.selection.comparison import last_layers, linear_probe
from keras_ensembles.targets.target import Target


@dataclasses.dataclass(frozen=True)
class Pretrained(EnsembleRecipe):
    stored: StoredChoice | None = None

    probe_recipe = Recipe(epochs=1)
    max_examples = 30_000

    def optional_inputs(self, schema: Schema) -> list[str]:
        return inputs_beside_first_image(schema)

    def image_size(self, settings: Settings) -> int:
        sizes = backbone_image_sizes(settings)
        if settings.patches and all(checkpoint.name != PATCH_BACKBONE for checkpoint in sizes):
            raise InputError(f"Comparing patches needs {PATCH_BACKBONE}. Add it to --backbone.")
        return max(sizes.values())

    def fit_preprocessor(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> Preprocessor:
        columns = inputs_for_encoder(dataset.schema, "image")
        if settings.use_names and dataset.train.labels.ndim > 1:
            raise InputError("--use_names is for classes. Leave it out for any other target.")
        if settings.patches and len(columns) > 1:
            raise InputError(
                "Comparing patches takes one image an example. Leave out the others with "
                "--ignore_columns."
            )
        if settings.max_size and not takes_only_an_image(dataset.schema):
            raise InputError(
                "--max_size is for runs whose only input is an image. Leave out the other columns "
                "with --ignore_columns."
            )
        images = BackboneEncoder.pretrained(columns, settings)
        return Preprocessor((images, *fit_table_encoders(rows, dataset, settings)))

    def encode(
        self,
        preprocessor: Preprocessor,
        split: EncodedSplit,
        target: Target,
        settings: Settings,
        progress: ProgressCallback,
    ) -> tuple[Preprocessor, EncodedSplit]:
        images, *others = preprocessor.encoders
        assert isinstance(images, BackboneEncoder)
        split = split._replace(features=Preprocessor(tuple(others)).encode(split.rows, progress))
        selection = BackboneSelection(images, split, target, settings, progress, self.stored)
        images, split = selection.run()
        return Preprocessor((images, *others)), split

    def resuming(self, config: dict[str, Any]) -> EnsembleRecipe:
        fitted = config["preprocessing"]
        fitted = fitted["encoders"][0]["preprocessing"] if "encoders" in fitted else fitted
        if not (records := fitted.get("backbones")):
            return self
        names, has_patches = [x["name"] for x in records], any(PATCHES in x for x in records)
        return type(self)(StoredChoice(names, fitted["shape"][0], has_patches))

    def probes(self, data: DataSummary) -> dict[str, Probe]:
        """The last layers encode objects and the middle ones textures, and either may suit."""
        if data.target == "anomaly":
            return {"patch distances": AnomalyScore(data.blocks_from(PATCHES)[-1:])}
        every_layer = [block for block in data.blocks if block.depth]
        last = last_layers(every_layer)
        backbones = list(dict.fromkeys(block.source for block in last))
        block_sets = {
            f"{name}, last layer": [block for block in last if block.source == name]
            for name in backbones
        }
        if len(backbones) > 1:
            block_sets["all last layers"] = last
        block_sets["all middle layers"] = [x for x in every_layer if x not in last]
        block_sets["all layers"] = list(every_layer)
        block_sets["unusual patches"] = list(data.blocks_from(PATCHES))
        probes: dict[str, Probe] = {
            name: linear_probe(blocks) for name, blocks in block_sets.items() if blocks
        }

        texts = text_blocks(data)
        others = (*data.blocks_from(COLUMNS, BINS), *texts)
        if others:
            probes["all inputs, linear"] = linear_probe([*last, *others])
        if len({name for block in data.blocks for name in block.inputs}) > 1:
            # A kernel can learn that one input changes what another means.
            blocks = (*last, *data.blocks_from(COLUMNS), *texts)
            probes["all inputs, kernel"] = KernelRidge(
                blocks, "gaussian", "plain", standardise=True
            )
        return probes | table_probes(data)
