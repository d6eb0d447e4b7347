"""Who may answer which example. Classes are spread over the folds, and copies stay together."""

import dataclasses
import hashlib
import logging

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.sources.duplicates import duplicate_groups
from keras_ensembles.sources.labelled import Dataset, Examples, Split
from keras_ensembles.sources.sampling import shuffled_classes

_log = logging.getLogger(__name__)

_DEFAULT_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Folds:
    count: int
    fold_of: np.ndarray  # For each training example; -1 without cross-fitting.

    def held_out(self, member: int) -> np.ndarray:
        """A mask of the training examples that this member skips."""
        return self.fold_of == (member % self.count if self.count else 0)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.fold_of.astype("<i8").tobytes()).hexdigest()[:16]


def deal(
    dataset: Dataset, split: Split, train: Examples, test: Examples | None, settings: Settings
) -> tuple[Folds, np.ndarray]:
    """The folds of `train`, which was read from `split`, and the test rows that copy none of it."""
    groups = np.arange(len(train) + len(test or ()))
    # Equal rows of a table are separate cases that happen to agree, so they are not grouped.
    if not dataset.is_table and not dataset.published:
        groups = duplicate_groups(np.concatenate([part.inputs for part in (train, test) if part]))
    groups, fresh = groups[: len(train)], groups[len(train) :] >= len(train)
    _report_copies(groups, fresh, split, dataset.class_names)
    count = _fold_count(settings, dataset, has_test=bool(fresh.any()))
    return Folds(count, assign_folds(train.labels, groups, count, settings.seed)), np.flatnonzero(
        fresh
    )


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


def _fold_count(settings: Settings, dataset: Dataset, has_test: bool) -> int:
    if settings.folds is not None:
        if not settings.folds and not has_test:
            raise InputError(
                f"{dataset.name} has no test split, so nothing could be scored with --folds=0. "
                "Use 2 or more."
            )
        return settings.folds
    # A test split in arrays marks a benchmark. A user's files are cross-fitted to be calibrated.
    return 0 if has_test and dataset.train.names is None else _DEFAULT_FOLDS
