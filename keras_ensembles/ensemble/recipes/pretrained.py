"""The `pretrained` recipe: linear probes on the features of frozen backbones."""

import logging
from collections.abc import Sequence

import pandas as pd

from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.backbones.encoder import (
    BackboneEncoder,
    backbone_image_sizes,
    zero_shot_checkpoint,
)
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.encoders.tabular.encoder import BINS, COLUMNS
from keras_ensembles.ensemble.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.ensemble.recipes.from_pixels import inputs_beside_first_image
from keras_ensembles.ensemble.recipes.tuned_tables import (
    fit_table_encoders,
    table_probes,
    text_blocks,
)
from keras_ensembles.errors import InputError
from keras_ensembles.members.probes.kernel import KernelRidge
from keras_ensembles.members.probes.probe import Probe, as_regression
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.zero_shot_ridge import ZeroShotRidge
from keras_ensembles.targets.heads import Softmax, calibrated_log_loss

_log = logging.getLogger(__name__)

# From this many examples per class, the class names gain too little to be worth their time.
_MAX_EXAMPLES_PER_CLASS_FOR_NAMES = 25
_MIN_GAIN_FROM_NAMES = 0.02  # This is a share of the leave-one-out log loss.


class Pretrained(EnsembleRecipe):
    probe_recipe = Recipe(epochs=1)
    max_examples = 30_000

    def optional_inputs(self, schema: Schema) -> list[str]:
        return inputs_beside_first_image(schema)

    def image_size(self, settings: Settings) -> int:
        return max(backbone_image_sizes(settings).values())

    def fit_preprocessor(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> Preprocessor:
        images = BackboneEncoder.pretrained(inputs_for_encoder(dataset.schema, "image"), settings)
        if _uses_class_names(dataset, settings):
            images = images.with_class_names(dataset.label_texts, zero_shot_checkpoint(settings))
        return Preprocessor((images, *fit_table_encoders(rows, dataset, settings)))

    def prune(
        self, preprocessor: Preprocessor, train: Examples, settings: Settings
    ) -> Preprocessor:
        """Drops a zero-shot backbone that nobody asked for, unless it lowers the held-out loss."""
        images, *others = preprocessor.encoders
        assert isinstance(images, BackboneEncoder)
        if not images.class_names or settings.use_names or settings.backbone:
            return preprocessor
        ((backbone, class_names),) = images.class_names.items()
        without_names = images.without_class_names()
        loss_with, loss_without = (
            _held_out_loss(encoder.blocks, train, len(class_names.texts), settings.seed)
            for encoder in (images, without_names)
        )
        if loss_with < (1 - _MIN_GAIN_FROM_NAMES) * loss_without:
            return preprocessor
        _log.info("%s and the class names gain nothing here, and are left out.", backbone)
        return Preprocessor((without_names, *others))

    def probes(self, data: DataSummary) -> dict[str, Probe]:
        """The last layers encode objects and the middle ones textures, and either may suit."""
        every_layer = data.blocks_from(*BACKBONES)
        last_layers = _last_layers(every_layer)
        backbones = list(dict.fromkeys(block.source for block in last_layers))
        block_sets = {
            f"{name}, last layer": [block for block in last_layers if block.source == name]
            for name in backbones
        }
        if len(backbones) > 1:
            block_sets["all last layers"] = last_layers
        block_sets["all middle layers"] = [x for x in every_layer if x not in last_layers]
        block_sets["all layers"] = list(every_layer)
        probes: dict[str, Probe] = {
            name: _linear_probe(blocks) for name, blocks in block_sets.items() if blocks
        }

        texts = text_blocks(data)
        others = (*data.blocks_from(COLUMNS, BINS), *texts)
        if others:
            probes["all inputs, linear"] = _linear_probe([*last_layers, *others])
        if len({name for block in data.blocks for name in block.inputs}) > 1:
            # A kernel can learn that one input changes what another means.
            blocks = (*last_layers, *data.blocks_from(COLUMNS), *texts)
            probes["all inputs, kernel"] = KernelRidge(
                blocks, "gaussian", "plain", standardise=True
            )
        return probes | table_probes(data)


def _uses_class_names(dataset: Dataset, settings: Settings) -> bool:
    labels = dataset.train.labels
    if labels.ndim > 1:
        if settings.use_names:
            raise InputError(
                "--use_names is for classes. Leave it out for regression and multi-label targets."
            )
        return False
    if settings.use_names is not None:
        return settings.use_names
    if settings.backbone:
        return any(x.backbone.has_text_encoder for x in backbone_image_sizes(settings))
    return len(labels) < _MAX_EXAMPLES_PER_CLASS_FOR_NAMES * len(dataset.label_texts)


def _last_layers(blocks: Sequence[FeatureBlock]) -> list[FeatureBlock]:
    """Returns the deepest block of each backbone, for each image input."""
    return list({(block.inputs, block.source): block for block in blocks}.values())


def _linear_probe(blocks: Sequence[FeatureBlock]) -> Ridge:
    """Returns a ridge probe, with zero-shot logits from the first block that has class names."""
    named = next((block for block in blocks if block.class_names), None)
    if named is None:
        return Ridge(tuple(blocks))
    return ZeroShotRidge((*(block for block in blocks if block != named), named))


def _held_out_loss(
    blocks: Sequence[FeatureBlock], train: Examples, classes: int, seed: int
) -> float:
    """Returns the leave-one-group-out log loss of a probe on the last layers among `blocks`."""
    probe, head = _linear_probe(_last_layers(blocks)), Softmax()
    fit = probe.fit_ridge(as_regression(train.select(probe.blocks), head, classes), head, seed)
    return calibrated_log_loss(fit.held_out_predictions, fit.held_out_targets.argmax(axis=1))
