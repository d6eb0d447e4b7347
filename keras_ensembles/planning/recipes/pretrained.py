"""The `pretrained` recipe: linear probes on the features of frozen backbones."""

from collections.abc import Mapping

import pandas as pd

from keras_ensembles.config.plan import ASKED, Decision, Plan
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.images.image_columns import takes_only_an_image
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.backbones.class_names import are_words
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import PATCHES
from keras_ensembles.encoders.backbones.loading import (
    input_size,
    large_backbone,
    planned_backbones,
    reads_class_names,
)
from keras_ensembles.encoders.backbones.patch_features import PATCH_BACKBONE
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.tabular.encoder import BINS, COLUMNS
from keras_ensembles.errors import InputError
from keras_ensembles.members.probes.anomaly_score import AnomalyScore
from keras_ensembles.members.probes.kernel import KernelRidge
from keras_ensembles.members.probes.linear_probes import last_layers, linear_probe
from keras_ensembles.members.probes.ordinal import Ordinal
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.planning.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.planning.recipes.from_pixels import inputs_beside_first_image
from keras_ensembles.planning.recipes.tuned_tables import (
    fit_table_encoders,
    table_probes,
    text_blocks,
)
from keras_ensembles.targets.target import Target

_MIN_IMAGE_SIZE_FOR_PATCHES = 96


class Pretrained(EnsembleRecipe):
    probe_recipe = Recipe(epochs=1)
    max_examples = 30_000
    uses_order = True

    def optional_inputs(self, schema: Schema) -> list[str]:
        return inputs_beside_first_image(schema)

    def image_size(self, settings: Settings, original_size: int) -> int:
        return input_size(settings, original_size)

    def image_encoder(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> BackboneEncoder:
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
        size = self.image_size(settings, dataset.image_size)
        return BackboneEncoder(tuple(columns), (size, size, 3))

    def other_encoders(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> tuple[Encoder, ...]:
        return fit_table_encoders(rows, dataset, settings)

    def decisions(self, dataset: Dataset, target: Target, settings: Settings) -> Plan:
        size = self.image_size(settings, dataset.image_size)
        return Plan(
            backbones=_backbones(settings),
            image_size=Decision(size, ASKED if settings.image_size else "The backbones need it."),
            patches=_patches(dataset, settings),
            use_names=_use_names(dataset, target, settings),
        )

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
        for name in (block.source for block in last if block.class_names):
            block_sets[f"{name}, all layers"] = [x for x in every_layer if x.source == name]
        if len(backbones) > 1:
            block_sets["all last layers"] = last
        block_sets["all middle layers"] = [x for x in every_layer if x not in last]
        block_sets["all layers"] = list(every_layer)
        block_sets["unusual patches"] = list(data.blocks_from(PATCHES))
        probes: dict[str, Probe] = {
            name: linear_probe(blocks) for name, blocks in block_sets.items() if blocks
        }
        if data.ranks:
            probes["ordinal, all layers"] = Ordinal.of(Ridge(tuple(every_layer)), data.ranks)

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


def _backbones(settings: Settings) -> Decision[Mapping[str, int]]:
    planned, large = planned_backbones(settings), large_backbone(settings)
    if settings.backbone and not settings.max_size:
        return Decision(planned, ASKED)
    if settings.preset == "fast" and not (settings.max_size or settings.target == "anomaly"):
        return Decision(planned, "--preset=fast has them.")
    names = listed(dict.fromkeys([*planned, *([large.name] if large else [])]))
    if len(planned) == 1 and not (large or settings.max_size):
        return Decision(planned, "It is the default for this kind of run.")
    return Decision(None, f"Cross-validation will choose among {names}.")


def _patches(dataset: Dataset, settings: Settings) -> Decision[bool]:
    if settings.patches is not None:
        is_anomaly = settings.target == "anomaly"
        return Decision(settings.patches, "Anomaly detection needs them." if is_anomaly else ASKED)
    obstacles = {
        "--preset=fast does not try them.": settings.preset == "fast",
        "You chose the backbones or their image size.": settings.backbone or settings.image_size,
        "They take one image an example.": len(inputs_for_encoder(dataset.schema, "image")) > 1,
        "The images are too small.": dataset.image_size < _MIN_IMAGE_SIZE_FOR_PATCHES,
        f"They need {PATCH_BACKBONE}.": PATCH_BACKBONE not in planned_backbones(settings),
    }
    if reason := next(filter(obstacles.get, obstacles), None):
        return Decision(False, reason)
    return Decision(None, "They are tried if the images are alike, as in an inspection.")


def _use_names(dataset: Dataset, target: Target, settings: Settings) -> Decision[bool] | None:
    if dataset.train.labels.ndim > 1:
        return None
    if settings.use_names is not None:
        return Decision(settings.use_names, ASKED)
    if settings.backbone:
        reads = reads_class_names(settings)
        return Decision(reads, f"{'One' if reads else 'None'} of your backbones reads them.")
    if not large_backbone(settings):
        return Decision(False, "No backbone reads them.")
    if not are_words(target.names):
        return Decision(False, "Numbers and single letters say nothing about an image.")
    return Decision(None, "They are used if a backbone that reads them is chosen.")
