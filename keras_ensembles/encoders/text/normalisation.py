"""Does what `read_text` does in TensorFlow's own operations, so that a SavedModel takes raw text.

TensorFlow has no Unicode normalisation, so this follows the three steps of NFC (Unicode Standard
Annex 15) with tables from `unicodedata`: decompose, order the combining marks, and compose.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from keras_ensembles.data.tables.categories import MISSING
from keras_ensembles.engine.libraries import tf

_MISSING_PATTERN = f"(?i)^(?:{'|'.join(map(re.escape, sorted(MISSING)))})$"
_CODE_POINTS = 0x30000  # The tables cover Unicode's first three planes.
_MAX_DECOMPOSED_LENGTH = 4
_MAX_COMPOSITION_ROUNDS = 32  # Words need three. The limit keeps the time linear for any text.
_PAIR_FACTOR = 2**21  # Two code points make one key, as the digits of a number in this base.


class _Tables(NamedTuple):
    decompositions: dict[int, list[int]]  # These are padded with -1.
    combining_classes: dict[int, int]
    compositions: dict[int, int]
    white_space: str


def normalised(texts: tf.Tensor) -> tf.Tensor:
    """Returns NFC texts with single spaces, and empties those that stand for a missing value."""
    without_nul = tf.strings.regex_replace(_composed(texts), r"\x00", "")
    spaced = tf.strings.regex_replace(without_nul, f"[{_tables().white_space}]+", " ")
    return tf.strings.regex_replace(tf.strings.strip(spaced), _MISSING_PATTERN, "")


def _composed(texts: tf.Tensor) -> tf.Tensor:
    """Returns each text in NFC, after a space that keeps its marks from joining the text before."""
    tables = _tables()
    ragged = tf.strings.unicode_decode(tf.strings.join([" ", texts]), "UTF-8")
    codes = tf.cast(ragged.flat_values, tf.int64)

    itself = tf.pad(codes[:, None], [[0, 0], [0, _MAX_DECOMPOSED_LENGTH - 1]], constant_values=-1)
    parts = _look_up(tables.decompositions, codes, itself)
    positions = tf.where(parts >= 0)
    codes, rows = tf.gather_nd(parts, positions), tf.gather(ragged.value_rowids(), positions[:, 0])

    classes = _look_up(tables.combining_classes, codes, tf.zeros_like(codes))
    sort_keys = tf.cumsum(tf.cast(classes == 0, tf.int64)) * 256 + classes
    codes = tf.gather(codes, tf.argsort(sort_keys, stable=True))

    def compose(codes: tf.Tensor, rows: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        codes, is_kept = _compose_once(codes)
        return codes[is_kept], rows[is_kept], ~tf.reduce_all(is_kept)

    codes, rows, _ = tf.while_loop(
        lambda codes, rows, has_changed: has_changed,
        compose,
        (codes, rows, tf.constant(True)),
        (tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
        maximum_iterations=_MAX_COMPOSITION_ROUNDS,
    )
    count = tf.size(texts, tf.int64)
    by_text = tf.RaggedTensor.from_value_rowids(
        tf.cast(codes, tf.int32), rows, count, validate=False
    )
    return tf.strings.unicode_encode(by_text, "UTF-8")


def _compose_once(codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Joins each base character with the first one after it that it composes with.

    Returns the new code points, and whether each of them remains.
    """
    tables, positions = _tables(), tf.range(tf.size(codes, tf.int64))
    classes = _look_up(tables.combining_classes, codes, tf.zeros_like(codes))
    is_base = classes == 0
    bases_before = tf.cumsum(tf.cast(is_base, tf.int64), exclusive=True)
    base = tf.gather(positions[is_base], tf.maximum(bases_before - 1, 0))
    pairs = tf.gather(codes, base) * _PAIR_FACTOR + codes
    composites = _look_up(tables.compositions, pairs, -tf.ones_like(codes))
    is_unblocked = (positions == base + 1) | (tf.roll(classes, 1, 0) < classes)
    candidates = tf.where((composites >= 0) & is_unblocked, positions, tf.int64.max)
    first = tf.math.unsorted_segment_min(candidates, base, tf.size(codes))
    is_joined = tf.gather(first, base) == positions
    # Since Unicode 16, a base can be composable with both its neighbours. The earlier pair wins.
    is_joined &= ~tf.gather(is_joined, base)
    codes = tf.tensor_scatter_nd_update(codes, base[is_joined][:, None], composites[is_joined])
    return codes, ~is_joined


def _look_up(table: Mapping[int, object], keys: tf.Tensor, defaults: tf.Tensor) -> tf.Tensor:
    """Searches a sorted constant, which unlike a hash table needs no resource in the export."""
    known = np.array(sorted(table), np.int64)
    values = np.array([table[key] for key in known.tolist()], np.int64)
    indices = tf.searchsorted(known[:-1], keys)
    is_known = tf.reshape(tf.gather(known, indices) == keys, [-1] + [1] * (values.ndim - 1))
    return tf.where(is_known, tf.gather(values, indices), defaults)


@functools.cache
def _tables() -> _Tables:
    decompositions, classes, compositions, white_space = {}, {}, {}, ""
    for code in range(_CODE_POINTS):
        letter = chr(code)
        if letter.isspace():
            white_space += rf"\x{{{code:x}}}"
        if combining_class := unicodedata.combining(letter):
            classes[code] = combining_class
        if (parts := unicodedata.normalize("NFD", letter)) == letter:
            continue
        decompositions[code] = [*map(ord, parts), *[-1] * (_MAX_DECOMPOSED_LENGTH - len(parts))]
        if unicodedata.is_normalized("NFC", letter):
            first = unicodedata.normalize("NFC", parts[:-1])
            compositions[ord(first) * _PAIR_FACTOR + ord(parts[-1])] = code
    return _Tables(decompositions, classes, compositions, white_space)
