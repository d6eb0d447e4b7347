"""Decides whether a run has patch members, which look for small defects."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from keras_ensembles.config.plan import Decision
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.loading import named_checkpoint
from keras_ensembles.encoders.backbones.patch_features import (
    PATCH_BACKBONE,
    PATCH_IMAGE_SIZE,
    PatchNetwork,
)
from keras_ensembles.encoders.backbones.patch_layout import PATCH_PIXELS, PatchLayout
from keras_ensembles.errors import InputError
from keras_ensembles.planning.draft import Draft
from keras_ensembles.selection.backbone_trials import BackboneTrials
from keras_ensembles.selection.comparison import Comparison
from keras_ensembles.selection.patch_fitting import MIN_GOOD_IMAGES, PatchFit

# Patch members are tried on images that are this alike, by the mean cosine similarity of DINOv2's
# features. That is 0.1 to 0.4 for ordinary photos, and 0.7 for tiles.
_MIN_SIMILARITY = 0.5


class PatchChoice(NamedTuple):
    """The encoder, whether it has patch members, and if so the resolution that they see."""

    encoder: BackboneEncoder
    patches: Decision[bool]
    resolution: Decision[str] | None = None


def try_patches(trials: BackboneTrials, encoder: BackboneEncoder) -> PatchChoice:
    """Adds patch members to images that are alike, if they gain."""
    draft, (column,) = trials.draft, encoder.columns
    old = next(x for x in encoder.backbones if x.name == PATCH_BACKBONE)
    features = trials.sample_features(encoder)
    mean = normalize(features[encoder.blocks_of(column, old)[-1].name]).mean(axis=0)
    if mean @ mean < _MIN_SIMILARITY:
        return PatchChoice(encoder, Decision(False, "The images differ too much from each other."))
    if (fit := _fit(trials)).reference is None:
        return PatchChoice(encoder, Decision(False, "No class has enough distinct images."))

    new = fit.fitted_backbone()
    candidate = encoder.with_backbones(new if x is old else x for x in encoder.backbones)
    before = take_rows(features, trials.sample.searchsorted(fit.sample))
    after = before | candidate.split_blocks(column, new, fit.sample_features)
    comparison = Comparison(draft.labels[fit.sample], draft.target, draft.settings.seed)
    without = comparison.of_blocks(encoder.blocks, before)
    if comparison.loses_nothing(without, comparison.of_blocks(candidate.blocks, after)):
        return PatchChoice(encoder, Decision(False, "Patch members gain nothing here."))

    reason = "Patch members help in cross-validation."
    if draft.dataset.train.labels.ndim == 1:
        name = draft.target.names[fit.reference]
        reason = f"Patch members look for what the images of {name!r} do not have."
    sizes = {x.name: x.record["side"] for x in encoder.backbones}
    return _chosen(trials, encoder, sizes, fit, new, Decision(True, reason))


def with_patches(
    trials: BackboneTrials,
    encoder: BackboneEncoder,
    sizes: Mapping[str, int],
    decision: Decision[bool],
) -> PatchChoice:
    """Gives the encoder the backbones in `sizes`, with the patch members that the plan has."""
    for name in sizes:  # The backbones are numbered in this order.
        trials.number(name)
    if (fit := _fit(trials)).reference is None:
        raise InputError(
            f"Comparing patches needs {MIN_GOOD_IMAGES} or more distinct good images. Add some."
        )
    return _chosen(trials, encoder, sizes, fit, fit.fitted_backbone(), decision)


def _chosen(
    trials: BackboneTrials,
    encoder: BackboneEncoder,
    sizes: Mapping[str, int],
    fit: PatchFit,
    patched: FrozenBackbone,
    decision: Decision[bool],
) -> PatchChoice:
    """Moves all the backbones to the resolution that the patch members need."""
    layout = fit.network.layout
    backbones = tuple(
        patched if name == PATCH_BACKBONE else trials.load(name, size, layout.shape[:2])
        for name, size in sizes.items()
    )
    encoder = dataclasses.replace(encoder, shape=layout.shape, backbones=backbones)
    trials.set_features(
        patched, encoder.split_blocks(encoder.columns[0], patched, fit.all_features())
    )
    return PatchChoice(encoder, decision, Decision(*layout.description(_image_sizes(trials.draft))))


def _fit(trials: BackboneTrials) -> PatchFit:
    draft, settings = trials.draft, trials.draft.settings
    size = settings.image_size or PATCH_IMAGE_SIZE
    layout = PatchLayout.for_images(_image_sizes(draft), size, may_zoom=not settings.image_size)
    backbone = trials.load(PATCH_BACKBONE, layout.whole_size, layout.shape[:2])
    backbone.record["side"] = round(size / PATCH_PIXELS) * PATCH_PIXELS
    split, (column,) = (
        draft.dataset.train.with_image_shape(layout.shape),
        draft.preprocessor.encoders[0].inputs,
    )
    # Only a probe has use for the last quarter of the network, which describes what is found.
    learns = draft.target.learns_from_labels
    return PatchFit(
        PatchNetwork(
            backbone, named_checkpoint(PATCH_BACKBONE, settings), layout, 4 if learns else 3
        ),
        lambda rows: stack_images(split.read(rows)[column], layout.shape),
        draft.strata,
        draft.folds.groups,
        settings.seed,
        draft.progress,
        good=None if learns else 0,
    )


def _image_sizes(draft: Draft) -> np.ndarray:
    """Returns the own height and width of each training image."""
    if (files := draft.dataset.train.file_info) is not None:
        return np.asarray(files[["height", "width"]])
    return np.array([x.shape[:2] for x in draft.rows[draft.preprocessor.encoders[0].inputs[0]]])
