"""Counts hashed character 2-grams to 5-grams, which need no download and suit any language."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from keras_ensembles.engine.libraries import Tensor, keras

_MAX_NGRAM_LENGTH = 5
# A bucket's index is written as two digits in this base.
_BASE = 64
BUCKETS = _BASE**2
# These define the rolling hash. Their product fits in 32 bits.
_FACTOR = 1723
_PRIME = 1_048_573


def code_points(texts: Sequence[str]) -> np.ndarray:
    """Returns the code points of the lower-case texts as `[text, position]`, padded with zeros."""
    lowered = np.array([text.lower() for text in texts], str)
    return lowered.view(np.int32).reshape(len(texts), -1)


def counts(characters: Tensor) -> Tensor:
    """Returns log(1 + count) as `[text, bucket]`, from code points in an array or a tensor."""
    ops = keras.ops
    present = ops.expand_dims(ops.cast(ops.greater(characters, 0), "float32"), 2)
    padded = ops.pad(characters, [[0, 0], [0, _MAX_NGRAM_LENGTH]])
    hashes = characters
    total = 0.0
    for step in range(1, _MAX_NGRAM_LENGTH):
        hashes = ops.mod(
            ops.mod(hashes, _PRIME) * _FACTOR + padded[:, step : step - _MAX_NGRAM_LENGTH], _PRIME
        )
        # One matrix product counts the pairs of digits, which every export format can do.
        high, low = (ops.one_hot(ops.mod(x, _BASE), _BASE) for x in (hashes // _BASE, hashes))
        total = total + ops.matmul(ops.transpose(high * present, (0, 2, 1)), low)
    return ops.log(ops.reshape(total, (-1, BUCKETS)) + 1.0)


def by_length(lengths: Sequence[int], most: int) -> Iterator[list[int]]:
    """Yields batches of rows of similar length, each with at most `most` elements once padded."""
    batch: list[int] = []
    for row in np.argsort(lengths, kind="stable").tolist():
        if batch and (len(batch) + 1) * lengths[row] > most:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch
