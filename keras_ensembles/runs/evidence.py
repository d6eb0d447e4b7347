"""What the report shows, kept with the run so that the report needs no data set."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ensembles.analysis.heat_maps import heat_map
from keras_ensembles.batches.stream import batch_stream
from keras_ensembles.encoders.kinds import Encoder
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs.held_out import HeldOut
from keras_ensembles.sources.labelled import Split
from keras_ensembles.sources.resizing import conform
from keras_ensembles.sources.understood import row_texts
from keras_ensembles.training.jobs import MemberJob

_MISTAKES = 24
_AUGMENTED = 24
_HEAT_MAPS = 3
_CURVE_POINTS = 200
_THUMBNAIL_SIDE = 96


def collect_evidence(
    held_out: HeldOut, scores: np.ndarray, histories: Mapping[MemberJob, np.ndarray]
) -> dict[str, Any]:
    """`scores` are calibrated, where the run is. `histories` are those of the networks."""
    evidence = {
        "labels": held_out.examples.labels,
        "predicted": scores.argmax(-1),
        "confidence": scores.max(-1).astype(np.float32),
        "accuracy_by_size": np.array(held_out.accuracy_by_size),
        "curves": np.array([_thinned(history) for history in histories.values()]),
    }
    if (job := next(iter(histories), None)) and job.mean:  # Only pixels have one.
        evidence["augmented_images"] = _thumbnails(_augmented(job))
    return evidence


def doubted_examples(examples: Split, scores: np.ndarray, encoder: Encoder) -> dict[str, Any]:
    """The mistakes whose given labels are least probable, as pictures or as rows."""
    labels, predicted = examples.labels, scores.argmax(-1)
    wrong = np.flatnonzero(predicted != labels)
    rows = wrong[np.argsort(scores[wrong, labels[wrong]], kind="stable")][:_MISTAKES]
    read = np.union1d(rows, [0])  # Ascending, and never none.
    raw, order = examples.read(read), np.searchsorted(read, rows)
    evidence = {
        "mistake_names": np.array([examples.name(row) for row in rows], str),
        "mistake_labels": labels[rows],
        "mistake_predicted": predicted[rows],
        "mistake_confidence": scores[rows].max(-1),
    }
    if (pictures := encoder.pictures(raw)) is None:
        return evidence | {"mistake_rows": np.array(row_texts(raw), str)[order]}
    return evidence | {"mistake_images": _thumbnails(pictures[order])}


def example_heat_maps(examples: Split, predictor: Predictor) -> dict[str, Any]:
    """For one example each of a few classes. A table has none."""
    if (shape := predictor.encoder.layout.shape) is None:
        return {}
    firsts = np.unique(examples.labels, return_index=True)[1]
    shown = examples[np.unique(firsts[np.linspace(0, len(firsts) - 1, _HEAT_MAPS).astype(int)])]
    images = conform(shown.read_all(), shape)
    return {
        "heat_images": images,
        "heat_names": np.array(shown.names, str),
        "heat_predicted": predictor.probabilities(images).argmax(axis=1),
        "heat_maps": np.stack([heat_map(predictor, image, cells=5) for image in images]),
    }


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
