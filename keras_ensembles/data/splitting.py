"""Splits examples into folds. Every cross-validation in the package, inner or outer, uses this."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from keras_ensembles.errors import InputError

_MIN_GROUPS = 4  # A run cannot be cross-validated on fewer groups than this.
_EARLIEST_SHARE = 0.25  # In a split by time, this share of the examples is only trained on.


@dataclasses.dataclass(frozen=True)
class Splitter:
    """A shuffled, stratified and grouped k-fold splitter.

    It plays the part of scikit-learn's `StratifiedGroupKFold`. Unlike that class, it accepts
    classes with fewer examples than folds, and its folds never change with a library's version,
    which matters because they decide the store keys of members.

    >>> splitter = Splitter(count=2)
    >>> splitter.assign(strata=np.array([0, 0, 1, 1]), groups=np.array([0, 0, 1, 1])).tolist()
    [0, 0, 1, 1]
    """

    count: int
    seed: int = 0

    def assign(
        self, strata: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns a fold number for each example.

        Args:
            strata: A non-negative integer for each example, such as its class. Each fold gets
                an equal share of each stratum.
            groups: A value for each example. Examples with equal values share a fold, unless
                that would leave a single group. At least one of the two arguments is needed.
        """
        size = len(np.asarray(groups if strata is None else strata))
        if groups is None or len(set(groups)) == 1:
            groups = np.arange(size)
        strata = np.zeros(size, int) if strata is None else strata
        group_of = pd.factorize(groups)[0]
        first_rows = np.unique(group_of, return_index=True)[1]
        # The groups of each stratum are shuffled, and then all are dealt to the folds in turn.
        order = np.concatenate(shuffled_classes(strata[first_rows], self.seed))
        return np.asarray(np.argsort(order)[group_of] % self.count)

    def assign_by_time(self, times: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Returns a fold number for each example, as `TimeSeriesSplit` would by sorted times.

        The folds are consecutive periods. The earliest examples, and those whose time is NaN, get
        -1. A group's time is its median, and equal times share a fold, so there may be fewer folds
        than `count`.

        >>> Splitter(count=2).assign_by_time(np.array([5, 1, 2, 3, 4]), np.arange(5)).tolist()
        [1, -1, -1, 0, 1]
        """
        group_times = pd.Series(times, dtype=float).groupby(groups).transform("median").to_numpy()
        is_known = ~np.isnan(group_times)
        if not is_known.any():
            return np.full(len(times), -1)
        shares = np.linspace(_EARLIEST_SHARE, 1, self.count + 1)[:-1]
        edges = np.unique(np.quantile(group_times[is_known], shares, method="lower"))
        return np.where(is_known, np.searchsorted(edges, group_times) - 1, -1)

    def split(
        self, strata: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields boolean masks of the training and the test examples, for each non-empty fold."""
        fold_of = self.assign(strata, groups)
        for fold in np.unique(fold_of):
            yield fold_of != fold, fold_of == fold


@dataclasses.dataclass(frozen=True, eq=False)
class Folds:
    """The outer folds of a run.

    Attributes:
        count: The number of folds, or 0 for a run without cross-validation.
        fold_of: The fold of each training example, or -1 if it is never held out.
        groups: The group of each training example, named by the group's first row.
        times: For folds that go forward in time, the input of dates or numbers that orders them.
    """

    count: int
    fold_of: np.ndarray
    groups: np.ndarray
    times: pd.Series | None = None

    @property
    def time_column(self) -> str | None:
        return None if self.times is None else str(self.times.name)

    @property
    def is_forward(self) -> bool:
        """Whether each fold is a period, which is predicted from the examples before it."""
        return self.times is not None

    def training(self, fold: int) -> np.ndarray:
        """Returns a boolean mask of the examples from which this fold is predicted."""
        return self.fold_of < fold if self.is_forward else self.fold_of != fold

    def held_out(self, fold: int | None) -> np.ndarray:
        """Returns a boolean mask of the training examples in this fold."""
        return self.fold_of == fold

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.fold_of.astype("<i8").tobytes()).hexdigest()[:16]


def make_folds(
    splitter: Splitter, strata: np.ndarray, groups: np.ndarray, order: np.ndarray | None = None
) -> Folds:
    """Returns the outer folds. The examples are split as if they came in `order`."""
    if not splitter.count:
        return Folds(0, np.full(len(strata), -1), groups)
    if (distinct := len(np.unique(groups))) < max(splitter.count, _MIN_GROUPS):
        raise InputError(
            f"{distinct} distinct examples or groups are too few for {splitter.count} folds. Add "
            "more, or lower --folds."
        )
    order = np.arange(len(strata)) if order is None else order
    fold_of = splitter.assign(strata[order], groups[order])[np.argsort(order)]
    return Folds(splitter.count, fold_of, groups)


def balanced_rows(
    labels: np.ndarray, names: Sequence[str], samples_per_class: int, seed: int
) -> np.ndarray:
    """Returns ascending rows, equally many of each class. A larger subset holds a smaller one."""
    counts = np.bincount(labels, minlength=len(names))
    if counts.min() < samples_per_class:
        raise InputError(
            f"Class {names[int(counts.argmin())]!r} has only {counts.min()} training examples. Set "
            f"--samples_per_class to {counts.min()} or less. Received: {samples_per_class}."
        )
    classes = shuffled_classes(labels, seed)
    return np.sort(np.concatenate([rows[:samples_per_class] for rows in classes]))


def shuffled_classes(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Returns the rows of each class in a random order."""
    # RandomState is the one generator whose stream NumPy promises never to change.
    return [
        np.random.RandomState([seed, label]).permutation(np.flatnonzero(labels == label))
        for label in np.unique(labels)
    ]
