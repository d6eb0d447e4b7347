"""Finds the examples that must share a fold: near-duplicates, and examples of one subject."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.images.duplicates import connected_groups
from keras_ensembles.data.inputs.kinds import inputs_by_kind
from keras_ensembles.data.tables.duplicate_rows import duplicate_rows, near_duplicate_rows


class Grouping(NamedTuple):
    """The groups of a data set.

    Attributes:
        groups: For each training example, the first row of its group.
        unseen_test_rows: The test rows that share no group with a training example.
        findings: What was found, in words for the user.
    """

    groups: np.ndarray
    unseen_test_rows: np.ndarray
    findings: list[str]


def find_groups(dataset: Dataset, frames: Sequence[pd.DataFrame], strata: np.ndarray) -> Grouping:
    """Groups the examples of both splits together.

    Args:
        dataset: The data set.
        frames: The inputs of the training split, and then those of any test split.
        strata: The stratum of each example, in the same order.
    """
    rows, train_size = np.arange(len(strata)), len(dataset.train.labels)
    groups, findings = rows, list[str]()
    if not dataset.published:
        groups, findings = _near_duplicates(dataset, pd.concat(frames), strata)
    if dataset.train.groups is not None:
        names = np.hstack([np.asarray(split.groups) for split in dataset.splits])
        _, first_rows, name_of = np.unique(names, return_index=True, return_inverse=True)
        subjects = np.where(names == "", rows, first_rows[name_of])
        pairs = np.column_stack([np.tile(rows, 2), np.append(groups, subjects)])
        groups = connected_groups(pairs, len(rows))
        findings.append(f"{len(np.unique(groups[:train_size])):,} groups, each within one fold")
    is_leaked = groups[train_size:] < train_size
    if is_leaked.any():
        findings.append(
            f"{is_leaked.sum():,} test examples are not scored, since they share a group with a "
            "training example"
        )
    return Grouping(groups[:train_size], np.flatnonzero(~is_leaked), findings)


def _near_duplicates(
    dataset: Dataset, frame: pd.DataFrame, strata: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Compares the examples by an input that identifies them, or else by their whole rows."""
    kinds = inputs_by_kind(dataset.schema)
    for kind, names in kinds.items():
        if duplicates := kind.find_duplicates(frame[names], dataset, strata):
            return duplicates

    rows, findings = np.arange(len(frame)), []
    first_equal, are_duplicates = duplicate_rows(frame, strata)
    are_duplicates |= any(kind.values_are_unique for kind in kinds)
    groups = first_equal if are_duplicates else rows
    if repeats := int(sum(first_equal != rows)):
        findings.append(
            f"{repeats:,} rows are duplicates of others, and share their fold"
            if are_duplicates
            else f"{repeats:,} rows equal others by chance, and count separately"
        )
    if len(pairs := near_duplicate_rows(frame)):
        groups = connected_groups(np.vstack([pairs, np.column_stack([rows, groups])]), len(rows))
        findings.append(
            f"{len(set(pairs[:, 0])):,} rows are near-duplicates of others, and share their fold"
        )
    return groups, findings
