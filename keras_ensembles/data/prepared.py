"""From an open data set to what a run needs: the subset, its folds and the test examples."""

import dataclasses
import logging

import numpy as np
import pandas as pd

from keras_ensembles.config import tuned
from keras_ensembles.config.paper import KNOWN_DATASETS
from keras_ensembles.config.recipes import DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.duplicates import duplicate_groups
from keras_ensembles.data.labelled import Dataset, Examples
from keras_ensembles.data.preprocessing import ImagePreprocessing, Preprocessing, TablePreprocessing
from keras_ensembles.data.resizing import conform
from keras_ensembles.data.sampling import assign_folds, balanced_rows
from keras_ensembles.data.sources import open_dataset
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_DEFAULT_FOLDS = 5
_DIGITS_PER_CLASS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Prepared:
    name: str
    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    train: Examples
    train_names: list[str]
    test: Examples | None
    test_names: list[str]
    folds: int
    fold_of: np.ndarray  # For each training example; -1 without cross-fitting.

    @property
    def summary(self) -> DataSummary:
        classes = len(self.class_names)
        return DataSummary(self.name, classes, len(self.train), self.train.shape, self.folds)

    def held_out(self, member: int) -> np.ndarray:
        """A mask of the training examples that this member skips."""
        return self.fold_of == (member % self.folds if self.folds else 0)


def prepare(dataset: Dataset, settings: Settings) -> Prepared:
    per_class = settings.samples_per_class
    if per_class is None and dataset.published and dataset.name == "digits":
        per_class = _DIGITS_PER_CLASS
    _check_classes(dataset)
    rows = balanced_rows(dataset, per_class, settings.seed)
    raw = dataset.train.read(rows)
    preprocessing = _fit_preprocessing(raw, settings)
    train = Examples(preprocessing.encode(raw), dataset.train.labels[rows])
    names = [dataset.train.name(row) for row in rows.tolist()]
    test, test_names = None, []
    if dataset.test is not None:
        test_rows = np.arange(len(dataset.test.labels))
        test = Examples(preprocessing.encode(dataset.test.read(test_rows)), dataset.test.labels)
        test_names = [dataset.test.name(row) for row in test_rows.tolist()]
    groups = np.arange(len(train))
    # Equal rows of a table are separate cases that happen to agree, so they are not grouped.
    if isinstance(preprocessing, ImagePreprocessing) and not dataset.published:
        groups, fresh = _separate_copies(train, names, test, dataset.class_names)
        if test is not None and not fresh.all():
            test = test[fresh] if fresh.any() else None
            test_names = [name for name, keep in zip(test_names, fresh, strict=True) if keep]
    folds = _fold_count(settings, dataset, has_test=test is not None)
    fold_of = _folds_of_groups(train.labels, groups, folds, settings.seed)
    return Prepared(
        dataset.name,
        dataset.class_names,
        preprocessing,
        train,
        names,
        test,
        test_names,
        folds,
        fold_of,
    )


def summarize(source: str, settings: Settings) -> DataSummary:
    """Sizes only. The papers' image sets are answered without reading or downloading them."""
    if source not in KNOWN_DATASETS:
        return prepare(open_dataset(source, settings), settings).summary
    (height, width, channels), classes = KNOWN_DATASETS[source]
    shape = (settings.image_size or height, settings.image_size or width, channels)
    return DataSummary(source, classes, classes * (settings.samples_per_class or 1), shape)


def _check_classes(dataset: Dataset) -> None:
    counts = np.bincount(dataset.train.labels, minlength=len(dataset.class_names))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{dataset.name} has only one class, {dataset.class_names[counts.argmax()]!r}, and "
            "needs two or more. For images, pass the folder that directly holds the class folders."
        )
    if dataset.published:
        return
    if not counts.all():
        raise InputError(
            f"Class {dataset.class_names[counts.argmin()]!r} has no training example. Add some, or "
            "check how the splits spell it."
        )
    if len(counts) > 20 and np.mean(counts == 1) > 0.5:
        raise InputError(
            f"Most of the {len(counts)} labels occur once, so they seem to be measurements or "
            "names. Choose a column of classes with --label_column."
        )
    if single := [dataset.class_names[label] for label in np.flatnonzero(counts == 1)]:
        _log.warning("These classes have one example, too few to learn and to check: %s.", single)


def _fit_preprocessing(raw: np.ndarray | pd.DataFrame, settings: Settings) -> Preprocessing:
    if isinstance(raw, pd.DataFrame):
        if settings.recipe == "paper":
            return TablePreprocessing.fit(raw)
        return TablePreprocessing.fit(raw, tuned.TABLE_SOFT_LIMIT, tuned.TABLE_RAMPS)
    side = settings.image_size
    return ImagePreprocessing.fit(conform(raw, (side, side, raw.shape[-1])) if side else raw)


def _separate_copies(
    train: Examples, names: list[str], test: Examples | None, class_names: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each training image's group of copies, and a mask of the test images that are no copies."""
    groups = duplicate_groups(np.concatenate([part.inputs for part in (train, test) if part]))
    groups, fresh = groups[: len(train)], groups[len(train) :] >= len(train)
    if not fresh.all():
        _log.warning("%d test images are copies of training images, and not scored.", sum(~fresh))
    if copies := len(groups) - len(np.unique(groups)):
        _log.warning("%d training images are copies of others. Copies share a fold.", copies)
    for row in np.flatnonzero(train.labels != train.labels[groups]):
        pair = [f"{names[at]} ({class_names[train.labels[at]]})" for at in (groups[row], row)]
        _log.warning("One picture has two labels: %s and %s.", *pair)
    return groups, fresh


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


def _folds_of_groups(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    if not folds:
        return np.full(len(labels), -1)
    firsts, group_of = np.unique(groups, return_inverse=True)
    if len(firsts) < max(folds, 4):
        raise InputError(
            f"{len(firsts)} distinct examples are too few for {folds} folds. Add examples, or "
            "lower --folds."
        )
    return assign_folds(labels[firsts], folds, seed)[group_of]
