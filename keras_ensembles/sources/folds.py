"""Who may answer which example. Classes are spread over the folds, and copies stay together."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.sources.duplicates import duplicate_groups
from keras_ensembles.sources.labelled import Dataset, Split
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


def deal(
    dataset: Dataset,
    split: Split,
    raws: Sequence[Any],
    pictures: Sequence[Any],
    settings: Settings,
    needed: bool,
) -> tuple[Folds, np.ndarray]:
    """The folds of `split`, and the test rows that copy none of it.

    `raws` and `pictures` hold its examples, then the test split's. With `needed`, a benchmark is
    cross-fitted too.
    """
    groups, size = np.arange(sum(map(len, raws))), len(split.labels)
    # Equal rows of a table are separate cases that happen to agree, so they are not grouped.
    if not dataset.is_table and not dataset.published:
        groups = duplicate_groups(np.concatenate(pictures))
    groups, fresh = groups[:size], groups[size:] >= size
    _report_copies(groups, fresh, split, dataset.class_names)
    count = _fold_count(settings, dataset, bool(fresh.any()), needed)
    fold_of = assign_folds(split.labels, groups, count, settings.seed)
    return Folds(count, fold_of, groups), np.flatnonzero(fresh)


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each row, whose group is named by its first row. Classes are dealt in turn."""
    if not folds:
        return np.full(len(labels), -1)
    firsts, group_of = np.unique(groups, return_inverse=True)
    if len(firsts) < max(folds, 4):
        raise InputError(
            f"{len(firsts)} distinct examples are too few for {folds} folds. Add examples, or "
            "lower --folds."
        )
    order = np.concatenate(shuffled_classes(labels[firsts], seed))
    return np.asarray(np.argsort(order)[group_of] % folds)


def _report_copies(
    groups: np.ndarray, fresh: np.ndarray, split: Split, class_names: tuple[str, ...]
) -> None:
    if not fresh.all():
        _log.warning("%d test images are copies of training images, and not scored.", sum(~fresh))
    if copies := len(groups) - len(np.unique(groups)):
        _log.warning("%d training images are copies of others. Copies share a fold.", copies)
    for row in np.flatnonzero(split.labels != split.labels[groups]):
        pair = [
            f"{split.name(int(at))} ({class_names[split.labels[at]]})" for at in (groups[row], row)
        ]
        _log.warning("One picture has two labels: %s and %s.", *pair)


def _fold_count(settings: Settings, dataset: Dataset, has_test: bool, needed: bool) -> int:
    if settings.folds is not None:
        if not settings.folds and not has_test:
            raise InputError(
                f"{dataset.name} has no test split, so nothing could be scored with --folds=0. "
                "Use 2 or more."
            )
        return settings.folds
    # A test split in arrays marks a benchmark. A user's files are cross-fitted to be calibrated.
    return 0 if has_test and dataset.train.names is None and not needed else _DEFAULT_FOLDS
