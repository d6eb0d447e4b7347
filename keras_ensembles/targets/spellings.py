"""Merges different spellings of one label."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from keras_ensembles.data.dataset import index_labels
from keras_ensembles.data.tables.categories import TO_ASCII, WHOLE_NUMBER

_log = logging.getLogger(__name__)


def label_key(label: str) -> str:
    """Returns a key that is equal for spellings of one label: 1 and 1.0, or Well and WELL.

    Letter case still tells apart short labels, such as a and A, and mixed-case ones, such as AaBb.
    """
    text = " ".join(unicodedata.normalize("NFC", label.translate(TO_ASCII)).split())
    if whole_number := WHOLE_NUMBER.fullmatch(text):
        text = whole_number[1]
    word = text.removesuffix(".")
    ignores_case = len(word) > 2 and word in (word.lower(), word.upper(), word.title())
    return word.casefold() if ignores_case else text


def canonical_spellings(counts: Mapping[str, int]) -> tuple[str, ...]:
    """Returns one spelling of each label, in natural sort order.

    It chooses the shortest spelling, and among those the most frequent.
    """
    spellings: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (len(label), -counts[label], label)):
        if (first := spellings.setdefault(label_key(label), label)) != label:
            _log.warning("The labels %r and %r count as one.", first, label)
    return index_labels(spellings.values())[0]


def label_indices(names: Sequence[str], labels: Iterable[str]) -> np.ndarray:
    """Returns the index of each label in `names`, or -1 if it is no spelling of any of them."""
    indices = {label_key(name): index for index, name in enumerate(names)}
    indices |= {str(name): index for index, name in enumerate(names)}  # An exact match wins.
    return np.array(
        [indices.get(label, indices.get(label_key(label), -1)) for label in labels], np.int64
    )
