"""Relates a run's labels to those of other data, which may have classes that it does not know."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.tables.multi_label_cells import split_tags
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.multi_label import MultiLabel
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.regression import Regression
from keras_ensembles.targets.spellings import label_indices, label_key
from keras_ensembles.targets.target import Target

# The last axis of these outputs has an entry for each class or tag.
_BY_NAME = ("scores", "member_scores", "prediction_set", "tags")


def has_named_labels(target: Target) -> bool:
    """Returns whether the target's names are classes or tags."""
    return isinstance(target, Classification | MultiLabel)


def widened_for(target: Target, dataset: Dataset, split: Split) -> Target:
    """Returns the target with the split's unknown classes or tags after its own.

    Several labels of which none is known are more likely another column or another spelling. The
    target is then returned as it is, and refuses to read them.
    """
    names = [dataset.label_texts[label] for label in np.unique(split.labels)]
    if isinstance(target, MultiLabel):
        separator = dataset.schema.tag_separator or ";"
        names = sorted({tag for text in names for tag in split_tags(text, separator)})
    if len(names) > 1 and (label_indices(target.names, names) < 0).all():
        return target
    return widened(target, names)


def widened(target: Target, names: Iterable[str]) -> Target:
    """Returns the target with those of `names` that it lacks, if it has classes or tags."""
    names = list(names)
    is_unknown = label_indices(target.names, names) < 0
    added = {label_key(x): x for x, unknown in zip(names, is_unknown, strict=True) if unknown}
    if not (added and has_named_labels(target)):
        return target
    calibration = target.calibration
    if isinstance(target, MultiLabel) and calibration:
        thresholds = np.append(calibration.thresholds, np.ones(len(added)))
        calibration = dataclasses.replace(calibration, thresholds=thresholds)
    return dataclasses.replace(
        target, names=(*target.names, *added.values()), calibration=calibration
    )


def padded(outputs: Outputs, target: Target) -> Outputs:
    """Gives the outputs a score of zero for each name that `target` was widened by."""

    def pad(x: np.ndarray) -> np.ndarray:
        return np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, len(target.names) - x.shape[-1])])

    names = _BY_NAME if has_named_labels(target) else ()
    return {name: pad(x) if name in names else x for name, x in outputs.items()}


def translated(labels: np.ndarray, source: Target, target: Target) -> np.ndarray:
    """Converts labels from one run's encoding to another's, which has been widened for them."""
    if isinstance(source, Regression) and isinstance(target, Regression):
        return target.transform.labels(source.transform.values(labels))
    if not has_named_labels(source):
        return labels
    indices = label_indices(target.names, source.names)
    if isinstance(source, Classification):
        return np.asarray(indices[labels])
    return np.asarray(labels @ np.eye(len(target.names), dtype=np.float32)[indices])


def label_values(labels: np.ndarray, target: Target) -> np.ndarray:
    """Returns encoded labels as a user knows them: as numbers, or as names."""
    names = np.array(target.names, object)
    if isinstance(target, Regression):
        return np.array([float(f"{x:.12g}") for x in target.transform.values(labels)])
    if isinstance(target, MultiLabel):
        return np.array(["; ".join(names[row > 0.5]) for row in labels], object)
    return np.asarray(names[labels if labels.ndim == 1 else np.zeros(len(labels), int)])
