"""Which spellings are one label."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from keras_ensembles.data.examples import index_labels
from keras_ensembles.data.tables.categories import TO_ASCII, WHOLE

_log = logging.getLogger(__name__)


def label_key(label: str) -> str:
    """Equal for spellings of one label: 1 and 1.0, or well, Well and WELL.

    Letter case tells short labels apart, such as a and A, and those that mix it, such as AaBb.
    """
    text = " ".join(unicodedata.normalize("NFC", label.translate(TO_ASCII)).split())
    text = whole[1] if (whole := WHOLE.fullmatch(text)) else text
    word = text.removesuffix(".")
    plain = len(word) > 2 and word in (word.lower(), word.upper(), word.title())
    return word.casefold() if plain else text


def canonical_spellings(counts: Mapping[str, int]) -> tuple[str, ...]:
    """The shortest spelling of each label, and of those the commonest, in natural order."""
    spellings: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (len(label), -counts[label], label)):
        if (first := spellings.setdefault(label_key(label), label)) != label:
            _log.warning("The labels %r and %r count as one.", first, label)
    return index_labels(spellings.values())[0]


def label_indices(names: Sequence[str], labels: Iterable[str]) -> np.ndarray:
    """-1 for a label that is no spelling of any of the names."""
    index = {key(name): at for key in (label_key, str) for at, name in enumerate(names)}
    return np.array([index.get(x, index.get(label_key(x), -1)) for x in labels], np.int64)
