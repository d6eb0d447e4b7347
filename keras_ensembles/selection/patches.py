"""Decides whether a run has patch members, which look for small defects."""

import dataclasses
from typing import NamedTuple

from sklearn.preprocessing import normalize

from keras_ensembles.config.plan import Decision
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.patch_features import PATCH_BACKBONE, PATCH_IMAGE_SIZE
from keras_ensembles.errors import InputError
from keras_ensembles.selection.backbone_trials import BackboneTrials
from keras_ensembles.selection.comparison import Comparison
from keras_ensembles.selection.patch_fitting import MIN_GOOD_IMAGES, PatchFit

# Patch members are tried on images that are this alike, by the mean cosine similarity of DINOv2's
# features. That is 0.1 to 0.4 for ordinary photos, and 0.7 for tiles.
_MIN_SIMILARITY = 0.5


class PatchChoice(NamedTuple):
    encoder: BackboneEncoder
    decision: Decision[bool]


def try_patches(trials: BackboneTrials, encoder: BackboneEncoder) -> PatchChoice:
    """Adds patch members to images that are alike, if they gain."""
    draft, old, (column,) = trials.draft, _patch_backbone(encoder), encoder.columns
    features = trials.sample_features(encoder)
    mean = normalize(features[encoder.blocks_of(column, old)[-1].name]).mean(axis=0)
    if mean @ mean < _MIN_SIMILARITY:
        return PatchChoice(encoder, Decision(False, "The images differ too much from each other."))
    # The images are read again at a larger size only if they have more detail to give.
    size = PATCH_IMAGE_SIZE if draft.dataset.image_size > encoder.shape[0] else encoder.shape[0]
    fit = _fit(trials, trials.load(old.name, PATCH_IMAGE_SIZE, size))
    if fit.reference is None:
        return PatchChoice(encoder, Decision(False, "No class has enough distinct images."))

    new = fit.fitted_backbone()
    candidate = encoder.with_backbones(new if x is old else x for x in encoder.backbones)
    before = take_rows(features, trials.sample.searchsorted(fit.sample))
    after = before | candidate.split_blocks(column, new, fit.sample_features)
    comparison = Comparison(draft.labels[fit.sample], draft.target, draft.settings.seed)
    without = comparison.of_blocks(encoder.blocks, before)
    if comparison.loses_nothing(without, comparison.of_blocks(candidate.blocks, after)):
        return PatchChoice(encoder, Decision(False, "Patch members gain nothing here."))

    trials.set_features(new, candidate.split_blocks(column, new, fit.all_features()))
    backbones = tuple(
        x if x.input_size == size else trials.load(x.name, x.record["side"], size)
        for x in candidate.backbones
    )
    candidate = dataclasses.replace(candidate, shape=(size, size, 3), backbones=backbones)
    reason = "Patch members help in cross-validation."
    if draft.dataset.train.labels.ndim == 1:
        name = draft.target.names[fit.reference]
        reason = f"Patch members look for what the images of {name!r} do not have."
    return PatchChoice(candidate, Decision(True, reason))


def with_patches(trials: BackboneTrials, encoder: BackboneEncoder) -> BackboneEncoder:
    """Adds the patch members that the plan has."""
    old = _patch_backbone(encoder)
    if (fit := _fit(trials, old)).reference is None:
        raise InputError(
            f"Comparing patches needs {MIN_GOOD_IMAGES} or more distinct good images. Add some."
        )
    new = fit.fitted_backbone()
    trials.set_features(new, encoder.split_blocks(encoder.columns[0], new, fit.all_features()))
    return encoder.with_backbones(new if x is old else x for x in encoder.backbones)


def _patch_backbone(encoder: BackboneEncoder) -> FrozenBackbone:
    return next(x for x in encoder.backbones if x.name == PATCH_BACKBONE)


def _fit(trials: BackboneTrials, backbone: FrozenBackbone) -> PatchFit:
    draft, shape = trials.draft, (backbone.input_size, backbone.input_size, 3)
    split, (column,) = (
        draft.dataset.train.with_image_shape(shape),
        draft.preprocessor.encoders[0].inputs,
    )
    return PatchFit(
        backbone,
        lambda rows: stack_images(split.read(rows)[column], shape),
        draft.strata,
        draft.folds.groups,
        draft.settings.seed,
        draft.progress,
    )
