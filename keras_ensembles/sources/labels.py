"""Labels as class names and indices, and the checks that they name classes at all."""

import collections
import logging
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.errors import InputError
from keras_ensembles.sources.labelled import Dataset

_log = logging.getLogger(__name__)

_UNKNOWN = {"na", "n/a", "nan", "null", "none", "?", "-", "#n/a", "<na>", "."}
_MANY_CLASSES = 20


def label_texts(labels: Any, count: int) -> np.ndarray:
    array = np.asarray(labels)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.shape != (count,):
        raise InputError(
            f"{count} examples need {count} labels, not one-hot encoded. Received: {array.shape}."
        )
    if array.dtype.kind == "f":
        if not (array % 1 == 0).all():
            raise InputError("Labels name classes, and these hold fractions or NaNs. Replace them.")
        array = array.astype(np.int64)
    return array.astype(str)


def encode_labels(*splits: Iterable[str]) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """The class names in natural order (2 before 10), and each split's indices into them."""
    texts = [[str(label) for label in split] for split in splits]
    names = tuple(sorted({label for split in texts for label in split}, key=_natural))
    index = {name: position for position, name in enumerate(names)}
    return names, [np.array([index[label] for label in split], np.int64) for split in texts]


def _natural(text: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text


def label_key(label: str) -> str:
    """Equal for spellings of one label: 1 and 1.0, or well, Well and WELL.

    Letter case tells short labels apart, such as a and A, and those that mix it, such as AaBb.
    """
    text = re.sub(r"^([-+]?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", label))
    if len(word := text.removesuffix(".")) > 2 and word in (
        word.lower(),
        word.upper(),
        word.title(),
    ):
        return word.casefold()
    return text


def in_one_spelling(labels: list[str]) -> list[str]:
    """The shortest spelling of each, and of those the commonest."""
    counts, spellings = collections.Counter(labels), dict[str, str]()
    for label in sorted(counts, key=lambda label: (len(label), -counts[label], label)):
        if (first := spellings.setdefault(label_key(label), label)) != label:
            _log.warning("The labels %r and %r count as one class.", first, label)
    chosen = {label: spellings[label_key(label)] for label in counts}
    return [chosen[label] for label in labels]


def check_classes(dataset: Dataset, reading_version: int) -> None:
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
    if len(counts) > _MANY_CLASSES and (
        np.mean(counts == 1) > 0.5 or (reading_version > 1 and _are_measurements(dataset, counts))
    ):
        raise InputError(
            f"The {len(counts)} different labels seem to be measurements or names, not classes. "
            "Choose a column of classes with --label_column, or group the values into ranges."
        )
    if len({name.casefold() for name in dataset.class_names}) < len(counts):
        _log.warning("Some labels differ only in letter case. They count as separate classes.")
    for name in (name for name in dataset.class_names if name.casefold() in _UNKNOWN):
        _log.warning(
            "The label %r counts as a class. If it means unknown, empty those cells.", name
        )
    if single := [dataset.class_names[label] for label in np.flatnonzero(counts == 1)]:
        _log.warning("These classes have one example, too few to learn and to check: %s.", single)


def _are_measurements(dataset: Dataset, counts: np.ndarray) -> bool:
    """Numbers with fractions, or uneven whole ones that do not count through the classes."""
    values = pd.to_numeric(pd.Series(dataset.class_names).str.replace(",", "."), errors="coerce")
    if not dataset.is_table or values.isna().any():
        return False
    counted = values.min() in (0, 1) and values.max() - values.min() < 1.2 * len(values)
    return bool((values % 1).any() or (counts.max() > 3 * counts.min() and not counted))
