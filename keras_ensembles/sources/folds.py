"""Who may answer which example. Classes are spread out, and copies and groups stay whole."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.sources.duplicates import duplicate_groups, linked
from keras_ensembles.sources.labelled import Dataset
from keras_ensembles.sources.repeats import content_order, repeated_rows
from keras_ensembles.sources.sampling import shuffled_classes

_log = logging.getLogger(__name__)

_DEFAULT_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Folds:
    count: int
    fold_of: np.ndarray  # For each training example; -1 without cross-fitting.
    groups: np.ndarray  # For each, the first row that must share its fold.

    def held_out(self, fold: int | None) -> np.ndarray:
        """A mask of the training examples in this fold."""
        return self.fold_of == fold

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.fold_of.astype("<i8").tobytes()).hexdigest()[:16]


class Grouping(NamedTuple):
    groups: np.ndarray  # For each training example, the first that must share its fold.
    fresh: np.ndarray  # The test rows that share no group with those.
    findings: list[str]


def find_groups(
    dataset: Dataset, raws: Sequence[Any], pictures: Sequence[Any], settings: Settings
) -> Grouping:
    """`raws` and `pictures` hold the training examples, then the test split's."""
    splits = [split for split in (dataset.train, dataset.test) if split]
    rows, size = np.arange(sum(map(len, raws))), len(dataset.train.labels)
    groups, findings = rows, []
    if dataset.is_table and not dataset.published and settings.reading_version > 1:
        equal, are_copies = repeated_rows(pd.concat(raws), np.hstack([s.labels for s in splits]))
        groups = equal if are_copies else rows
        if repeats := int(sum(equal != rows)):
            verdict = (
                "as copies, and share their fold" if are_copies else "by chance, and count apart"
            )
            findings.append(f"rows that repeat others {verdict}: {repeats:,}")
    elif not dataset.is_table and not dataset.published:
        groups = duplicate_groups(np.concatenate(pictures))
        _report_two_labels(groups[:size], dataset)
        if copies := int(sum(groups[:size] != rows[:size])):
            findings.append(f"{copies:,} images are copies of others, and share a fold with them")
    if dataset.train.groups is not None:
        names = np.hstack([np.asarray(split.groups) for split in splits])
        _, firsts, name_of = np.unique(names, return_index=True, return_inverse=True)
        subjects = np.where(names == "", rows, firsts[name_of])
        groups = linked(np.column_stack([np.tile(rows, 2), np.append(groups, subjects)]), len(rows))
        findings.append(f"{len(np.unique(groups[:size])):,} groups, each within one fold")
    if leaked := int(sum(groups[size:] < size)):
        findings.append(f"{leaked:,} test examples are not scored, as training has their like")
    return Grouping(groups[:size], np.flatnonzero(groups[size:] >= size), findings)


def deal(dataset: Dataset, groups: np.ndarray, settings: Settings, weighing: bool) -> Folds:
    """`weighing` is for a recipe that weighs its members by the folds.

    It cross-fits a benchmark too. And it deals a table's rows by their content, so that the same
    rows in another order get the same folds.
    """
    count, labels = _fold_count(settings, dataset, weighing), dataset.train.labels
    order = np.arange(len(labels))
    if weighing and dataset.is_table:
        order = content_order(dataset.train.read_all(), labels)
    renamed = pd.factorize(groups[order])[0]
    firsts = np.unique(renamed, return_index=True)[1][renamed]
    fold_of = assign_folds(labels[order], firsts, count, settings.seed)
    return Folds(count, fold_of[np.argsort(order)], groups)


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each row, whose group is named by its first row. Classes are dealt in turn."""
    if not folds:
        return np.full(len(labels), -1)
    firsts, group_of = np.unique(groups, return_inverse=True)
    if len(firsts) < max(folds, 4):
        raise InputError(
            f"{len(firsts)} distinct examples or groups are too few for {folds} folds. Add more, "
            "or lower --folds."
        )
    order = np.concatenate(shuffled_classes(labels[firsts], seed))
    return np.asarray(np.argsort(order)[group_of] % folds)


def _report_two_labels(groups: np.ndarray, dataset: Dataset) -> None:
    split, class_names = dataset.train, dataset.class_names
    for row in np.flatnonzero(split.labels != split.labels[groups]):
        pair = [
            f"{split.name(int(at))} ({class_names[split.labels[at]]})" for at in (groups[row], row)
        ]
        _log.warning("One picture has two labels: %s and %s.", *pair)


def _fold_count(settings: Settings, dataset: Dataset, weighing: bool) -> int:
    if settings.folds is not None:
        if not settings.folds and not dataset.test:
            raise InputError(
                f"{dataset.name} has no test split, so nothing could be scored with --folds=0. "
                "Use 2 or more."
            )
        return settings.folds
    # A test split in arrays marks a benchmark. A user's files are cross-fitted to be calibrated.
    return (
        0
        if dataset.test and not (dataset.of_files or dataset.is_table) and not weighing
        else _DEFAULT_FOLDS
    )
