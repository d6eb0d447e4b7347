"""Decides which backbones a run keeps, and whether it adds patch members or the class names.

Every backbone costs time and size at each prediction, so each must earn its place in
cross-validation. There are only a few candidates, and each needs a clear gain, so that the choice
hardly flatters the run's estimate. `benchmarks/backbone_selection.py` measures that.
"""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from sklearn.preprocessing import normalize

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import Examples, Features
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.encoders.backbones.encoder import (
    BackboneEncoder,
    backbone_image_sizes,
    zero_shot_checkpoint,
)
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.patch_features import (
    PATCH_BACKBONE,
    PATCH_IMAGE_SIZE,
    PATCHES,
)
from keras_ensembles.errors import InputError
from keras_ensembles.planning.recipes.ensemble_recipe import EncodedSplit
from keras_ensembles.selection import patch_fitting
from keras_ensembles.selection.backbone_dropping import within_max_size, without_useless_backbones
from keras_ensembles.selection.comparison import ProbeComparison
from keras_ensembles.targets.target import Target

_log = logging.getLogger(__name__)

# Patch members are tried on images that are this large, and this alike by the mean cosine
# similarity of DINOv2's features. That is 0.1 to 0.4 for ordinary photos, and 0.7 for tiles.
_MIN_IMAGE_SIZE_FOR_PATCHES = 96
_MIN_SIMILARITY_FOR_PATCHES = 0.5
_MIN_GAIN_FROM_PATCHES = 0.05  # This is a share of the loss.
# From this many examples per class, the class names gain too little to be worth their time.
_MAX_EXAMPLES_PER_CLASS_FOR_NAMES = 25
_MIN_GAIN_FROM_NAMES = 0.025  # This is a gain in the expected accuracy.
_MAX_ACCURACY_FOR_NAMES = 0.95  # Above this, such a gain is out of reach.
_ZERO_SHOT_BACKBONE_BYTES = 95e6  # This is its share of a quantized export.


class StoredChoice(NamedTuple):
    """What an earlier `train` chose for the same run, which resuming must not decide again."""

    backbones: Sequence[str]
    input_size: int
    has_patches: bool


@dataclasses.dataclass(eq=False)
class BackboneSelection:
    """Encodes the training images, while it adds and drops backbones.

    Attributes:
        encoder: The candidates so far. Until the end, they may differ in their input size.
        split: The training split, with any features that other encoders have given.
        target: The fitted target.
        settings: The run's settings.
        progress: A progress callback.
        stored: The earlier choice, if the run is resumed.
    """

    encoder: BackboneEncoder
    split: EncodedSplit
    target: Target
    settings: Settings
    progress: ProgressCallback
    stored: StoredChoice | None = None

    def __post_init__(self) -> None:
        self._checkpoints = list(backbone_image_sizes(self.settings))
        self._train, self._groups = self.split.dataset.train, self.split.groups
        self._features: Features = {}
        self._rows_by_shape = {self.encoder.shape: self.split.rows}

    def run(self) -> tuple[BackboneEncoder, EncodedSplit]:
        """Returns the chosen encoder, and the split with its features and at its image size."""
        settings, stored = self.settings, self.stored
        wants_patches = stored.has_patches if stored else settings.patches
        wants_names = self._wants_class_names()
        # With --patches, DINOv2 is about to see the images at a larger size.
        self._encode([x for x in self.encoder.backbones if not wants_patches or not _is_dinov2(x)])
        if wants_patches or (wants_patches is None and self._may_gain_from_patches()):
            self._try_patches(is_required=bool(wants_patches))
        if wants_names or (wants_names is None and self._may_gain_from_class_names()):
            self._try_class_names(is_required=bool(wants_names))
        self.encoder = self._after_dropping()
        return self._at_one_input_size()

    def _after_dropping(self) -> BackboneEncoder:
        encoder, settings = self.encoder, self.settings
        if self.stored:
            return encoder.with_backbones(
                x for x in encoder.backbones if x.name in self.stored.backbones
            )
        required = [
            x
            for x in encoder.backbones
            if (settings.patches and PATCHES in x.record)
            or (settings.use_names and x.name in encoder.class_names)
        ]
        comparison = self._compare()
        if settings.max_bytes:
            encoder = within_max_size(encoder, comparison, required, settings)
        if settings.backbone:
            return encoder
        return without_useless_backbones(encoder, comparison, required)

    # These methods add patch members.

    def _may_gain_from_patches(self) -> bool:
        dinov2 = next(filter(_is_dinov2, self.encoder.backbones), None)
        if (
            dinov2 is None
            or self.settings.backbone
            or self.settings.image_size
            or len(self.encoder.columns) > 1
            or self.split.dataset.image_size < _MIN_IMAGE_SIZE_FOR_PATCHES
        ):
            return False
        last_layer = self.encoder.blocks_of(self.encoder.columns[0], dinov2)[-1]
        mean = normalize(self._features[last_layer.name]).mean(axis=0)
        return bool(mean @ mean > _MIN_SIMILARITY_FOR_PATCHES)

    def _try_patches(self, is_required: bool) -> None:
        encoder, (column, *_) = self.encoder, self.encoder.columns
        old = next(filter(_is_dinov2, encoder.backbones))
        size = old.record["side"] if self.settings.image_size else PATCH_IMAGE_SIZE
        new = self._rebuilt(old, self._input_size_for(size), size)
        shape = new.network.input_shape[1:]
        split = self._train.with_image_shape(shape)
        fit = patch_fitting.PatchFit(
            new,
            lambda rows: stack_images(split.read(rows)[column], shape),
            self.target.strata(self._train.labels),
            self._groups,
            self.settings.seed,
            self.progress,
        )
        if fit.reference is None:
            if is_required:
                raise InputError(
                    f"Comparing patches needs {patch_fitting.MIN_GOOD_IMAGES} or more distinct "
                    "good images. Add some."
                )
            return
        new = fit.fitted_backbone()
        candidate = encoder.with_backbones(new if x is old else x for x in encoder.backbones)
        if not is_required:
            before = self._examples()[fit.sample]
            features = before.features | candidate.split_blocks(column, new, fit.sample_features)
            loss = self._compare(dataclasses.replace(before, features=features)).loss(
                candidate.blocks
            )
            if loss > (1 - _MIN_GAIN_FROM_PATCHES) * self._compare(before).loss(encoder.blocks):
                _log.info("Patch members gain nothing here, and are left out.")
                return
        if len(self.target.names) > 1 and self._train.labels.ndim == 1:
            name = self.target.names[fit.reference]
            _log.info("Patch members look for what the images of %r do not have.", name)
        self.encoder = candidate
        self._features |= candidate.split_blocks(column, new, fit.all_features())

    # These methods add the backbone that reads the class names.

    def _wants_class_names(self) -> bool | None:
        """Returns None if cross-validation is to decide."""
        settings, labels = self.settings, self._train.labels
        if labels.ndim > 1:
            return False
        if settings.use_names is not None:
            return settings.use_names
        if settings.backbone:
            return any(x.backbone.has_text_encoder for x in self._checkpoints)
        if self.stored:  # `use_names` would be False if the stored run did without.
            return True
        is_small = len(labels) < _MAX_EXAMPLES_PER_CLASS_FOR_NAMES * len(self.target.names)
        return None if is_small else False

    def _may_gain_from_class_names(self) -> bool:
        if any(PATCHES in x.record for x in self.encoder.backbones):
            return False  # The name of a small defect says little about the whole image.
        if self.settings.max_bytes and self.settings.max_bytes < _ZERO_SHOT_BACKBONE_BYTES:
            return False
        return self._compare().expected_accuracy(self.encoder.blocks) < _MAX_ACCURACY_FOR_NAMES

    def _try_class_names(self, is_required: bool) -> None:
        checkpoint, before = zero_shot_checkpoint(self.settings), self.encoder
        if all(x.name != checkpoint.name for x in before.backbones):
            self._checkpoints.append(checkpoint)
            size = checkpoint.backbone.image_size
            backbone = self._load(checkpoint, self._input_size_for(size), size)
            self.encoder = before.with_backbones([*before.backbones, backbone])
            self._encode([backbone])
        self.encoder = self.encoder.with_class_names(self.target.names, checkpoint)
        if not (is_required or gains_from_class_names(self._compare(), before, self.encoder)):
            _log.info("%s and the class names gain too little, and are left out.", checkpoint.name)
            self.encoder = before

    # These methods keep the features in step with the backbones.

    def _at_one_input_size(self) -> tuple[BackboneEncoder, EncodedSplit]:
        """A run reads each image once, so a backbone with a smaller input gets a larger one."""
        largest = max(self.encoder.backbones, key=lambda x: x.network.input_shape[1])
        shape, before = largest.network.input_shape[1:], self.encoder.backbones
        backbones = [self._rebuilt(x, shape[0], x.record["side"]) for x in before]
        self._encode([x for x in backbones if x not in before])
        dataset, rows = self.split.dataset, self.split.rows
        if shape != self.encoder.shape:
            _log.info("For more detail, the run reads the images at %d × %d pixels.", *shape[:2])
            dataset = dataset.map_splits(lambda split: split.with_image_shape(shape))
            rows = self._rows_at(shape)
        encoder = dataclasses.replace(self.encoder, shape=shape, backbones=tuple(backbones))
        features = {block.name: self._features[block.name] for block in encoder.blocks}
        return encoder, EncodedSplit(dataset, rows, self._groups, features | self.split.features)

    def _input_size_for(self, size: int) -> int:
        """Images are read again at a larger size only if they have more detail to give."""
        if self.stored:
            return self.stored.input_size
        present = self.encoder.shape[0]
        return max(size, present) if self.split.dataset.image_size > present else present

    def _load(self, checkpoint: Checkpoint, input_size: int, size: int) -> FrozenBackbone:
        index = self._checkpoints.index(checkpoint)
        return FrozenBackbone.load(checkpoint, input_size, size, index)

    def _rebuilt(self, backbone: FrozenBackbone, input_size: int, size: int) -> FrozenBackbone:
        if (backbone.network.input_shape[1], backbone.record["side"]) == (input_size, size):
            return backbone
        checkpoint = next(x for x in self._checkpoints if x.name == backbone.name)
        return self._load(checkpoint, input_size, size)

    def _encode(self, backbones: Sequence[FrozenBackbone]) -> None:
        """Computes the features of backbones that have one input size."""
        if backbones:
            shape = backbones[0].network.input_shape[1:]
            encoder = dataclasses.replace(self.encoder, shape=shape, backbones=tuple(backbones))
            self._features |= encoder.encode(self._rows_at(shape), self.progress)

    def _rows_at(self, shape: tuple[int, ...]) -> pd.DataFrame:
        if shape not in self._rows_by_shape:
            self._rows_by_shape[shape] = self._train.with_image_shape(shape).read_all()
        return self._rows_by_shape[shape]

    def _examples(self) -> Examples:
        return Examples(self._features, self._train.labels, None, self._groups, self._train.weights)

    def _compare(self, examples: Examples | None = None) -> ProbeComparison:
        return ProbeComparison(examples or self._examples(), self.target, self.settings.seed)


def gains_from_class_names(
    comparison: ProbeComparison, before: BackboneEncoder, after: BackboneEncoder
) -> bool:
    """Returns whether the backbone that reads the class names is worth its time and size."""
    old, new = (comparison.expected_accuracy(encoder.blocks) for encoder in (before, after))
    return old < _MAX_ACCURACY_FOR_NAMES and new >= old + _MIN_GAIN_FROM_NAMES


def _is_dinov2(backbone: FrozenBackbone) -> bool:
    return backbone.name == PATCH_BACKBONE
