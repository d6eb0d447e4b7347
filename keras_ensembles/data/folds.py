"""Who trains on which example, and who may answer it. Copies and groups stay whole."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.data.images.augmented_duplicates import augmented_duplicates
from keras_ensembles.data.images.duplicates import connected_groups, duplicate_groups
from keras_ensembles.data.schema import TEXT
from keras_ensembles.data.tables.duplicate_rows import (
    content_order,
    duplicate_rows,
    near_duplicate_rows,
)
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)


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
    dataset: Dataset, raws: Sequence[Any], pictures: Sequence[Any], strata: np.ndarray
) -> Grouping:
    """`raws` and `pictures` hold the training examples, then the test split's."""
    splits, rows, size = dataset.splits, np.arange(sum(map(len, raws))), len(dataset.train.labels)
    groups, findings = rows, []
    if not dataset.side and not dataset.published:
        equal, are_copies = duplicate_rows(pd.concat(raws), strata)
        are_copies |= bool(dataset.schema.names(TEXT))
        groups = equal if are_copies else rows
        if repeats := int(sum(equal != rows)):
            verdict = (
                "as copies, and share their fold" if are_copies else "by chance, and count apart"
            )
            findings.append(f"rows that repeat others {verdict}: {repeats:,}")
        if len(pairs := near_duplicate_rows(pd.concat(raws))):
            groups = connected_groups(
                np.vstack([pairs, np.column_stack([rows, groups])]), len(rows)
            )
            findings.append(
                f"{len(set(pairs[:, 0])):,} rows all but equal others, and share a fold"
            )
    elif not dataset.published:
        groups = duplicate_groups(np.concatenate(pictures))
        _report_two_labels(groups[:size], dataset.train, strata[:size])
        files = [split.name(row) for split in splits for row in range(len(split.labels))]
        pairs = augmented_duplicates(np.concatenate(pictures), strata, files)
        groups = connected_groups(np.vstack([pairs, np.column_stack([rows, groups])]), len(rows))
        if copies := int(sum(groups[:size] != rows[:size])):
            findings.append(f"{copies:,} images are copies of others, and share a fold with them")
    if dataset.train.groups is not None:
        names = np.hstack([np.asarray(split.groups) for split in splits])
        _, firsts, name_of = np.unique(names, return_index=True, return_inverse=True)
        subjects = np.where(names == "", rows, firsts[name_of])
        groups = connected_groups(
            np.column_stack([np.tile(rows, 2), np.append(groups, subjects)]), len(rows)
        )
        findings.append(f"{len(np.unique(groups[:size])):,} groups, each within one fold")
    if leaked := int(sum(groups[size:] < size)):
        findings.append(f"{leaked:,} test examples are not scored, as training has their like")
    return Grouping(groups[:size], np.flatnonzero(groups[size:] >= size), findings)


def deal(
    strata: np.ndarray, groups: np.ndarray, count: int, seed: int, rows: pd.DataFrame | None = None
) -> Folds:
    """A table's `rows` are dealt by their content, so that their order does not matter."""
    order = np.arange(len(strata)) if rows is None else content_order(rows, strata)
    renamed = pd.factorize(groups[order])[0]
    firsts = np.unique(renamed, return_index=True)[1][renamed]
    return Folds(count, assign_folds(strata[order], firsts, count, seed)[np.argsort(order)], groups)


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


def _report_two_labels(groups: np.ndarray, split: Split, strata: np.ndarray) -> None:
    for row in np.flatnonzero(strata != strata[groups]).tolist():
        _log.warning(
            "One picture has two labels: %s and %s.", split.name(groups[row]), split.name(row)
        )


def balanced_rows(
    labels: np.ndarray, names: Sequence[str], samples_per_class: int, seed: int
) -> np.ndarray:
    """Ascending training rows, as many from each class. A larger subset holds a smaller one."""
    counts = np.bincount(labels, minlength=len(names))
    if counts.min() < samples_per_class:
        raise InputError(
            f"Class {names[int(counts.argmin())]!r} has only {counts.min()} training examples. Set "
            f"--samples_per_class to {counts.min()} or less. Received: {samples_per_class}."
        )
    classes = shuffled_classes(labels, seed)
    return np.sort(np.concatenate([rows[:samples_per_class] for rows in classes]))


def shuffled_classes(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    # RandomState is the one generator whose stream NumPy promises never to change.
    return [
        np.random.RandomState([seed, label]).permutation(np.flatnonzero(labels == label))
        for label in np.unique(labels)
    ]
