"""What the report shows, kept with the run so that the report needs no data set."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ensembles.batches.stream import batch_stream
from keras_ensembles.encoders.kinds import Encoder
from keras_ensembles.runs.held_out import HeldOut
from keras_ensembles.sources.resizing import conform
from keras_ensembles.training.jobs import MemberJob

_MISTAKES = 24
_AUGMENTED = 24
_CURVE_POINTS = 200
_THUMBNAIL_SIDE = 96


def collect_evidence(
    held_out: HeldOut,
    scores: np.ndarray,
    histories: Mapping[MemberJob, np.ndarray],
    encoder: Encoder,
) -> dict[str, Any]:
    """`scores` are calibrated, where the run is. `histories` are those of the networks."""
    labels, predicted, confidence = held_out.examples.labels, scores.argmax(-1), scores.max(-1)
    wrong = np.flatnonzero(predicted != labels)
    mistakes = wrong[np.argsort(-confidence[wrong], kind="stable")][:_MISTAKES]
    evidence = {
        "labels": labels,
        "predicted": predicted,
        "confidence": confidence.astype(np.float32),
        "accuracy_by_size": np.array(held_out.accuracy_by_size),
        "curves": np.array([_thinned(history) for history in histories.values()]),
        "mistakes": mistakes,
        "mistake_names": np.array([held_out.examples.name(row) for row in mistakes], str),
    }
    shown = np.union1d(mistakes, [0])  # Ascending, and never none.
    if (pictures := encoder.pictures(held_out.examples.read(shown))) is not None:
        evidence["mistake_images"] = _thumbnails(pictures[np.searchsorted(shown, mistakes)])
        if histories:
            evidence["augmented_images"] = _thumbnails(_augmented(next(iter(histories))))
    return evidence


def _thinned(history: np.ndarray) -> np.ndarray:
    """Epoch, loss and accuracy at a fixed number of points, averaged over the epochs between."""
    rows = np.column_stack([np.arange(1, len(history) + 1), history])
    edges = np.linspace(0, len(rows), _CURVE_POINTS + 1).astype(int)
    spans = (rows[start : max(stop, start + 1)] for start, stop in itertools.pairwise(edges))
    return np.array([span.mean(axis=0) for span in spans], np.float32)


def _augmented(job: MemberJob) -> np.ndarray:
    sample = job.examples[:: max(len(job.examples) // _AUGMENTED, 1)]
    # Mixup blends the labels too, so it cannot make one wrong, and would only hide what can.
    unmixed = dataclasses.replace(job.recipe.augmentation, mixup=0.0)
    recipe = dataclasses.replace(job.recipe, augmentation=unmixed)
    inputs, *_ = next(iter(batch_stream(sample, job.mean, recipe, job.seed)))
    pixels = (inputs.numpy()[:_AUGMENTED] + job.mean) * 255
    return np.asarray(np.clip(np.rint(pixels), 0, 255), np.uint8)


def _thumbnails(images: np.ndarray) -> np.ndarray:
    if not len(images) or max(images.shape[1:3]) <= _THUMBNAIL_SIDE:
        return images
    return conform(images, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE, images.shape[-1]))
