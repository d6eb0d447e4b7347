"""Hashed runs of two to five characters, which need no download and serve any language."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from keras import ops

_SIDE, _LONGEST = 64, 5
BUCKETS = _SIDE**2
_FACTOR, _PRIME = 1723, 1_048_573  # Their product fits 32 bits.


def code_points(texts: Sequence[str]) -> np.ndarray:
    """`[text, place]`, in lower case and padded with zeros."""
    lowered = np.array([text.lower() for text in texts], str)
    return lowered.view(np.int32).reshape(len(texts), -1)


def counts(characters: Any) -> Any:
    """`[text, bucket]`, as logarithms. It takes arrays and Keras tensors."""
    present = ops.expand_dims(ops.cast(ops.greater(characters, 0), "float32"), 2)
    padded, hashes, total = ops.pad(characters, [[0, 0], [0, _LONGEST]]), characters, 0.0
    for step in range(1, _LONGEST):
        hashes = ops.mod(
            ops.mod(hashes, _PRIME) * _FACTOR + padded[:, step : step - _LONGEST], _PRIME
        )
        # A bucket's two digits are counted together by one product, which every export can do.
        high, low = (ops.one_hot(ops.mod(x, _SIDE), _SIDE) for x in (hashes // _SIDE, hashes))
        total = total + ops.matmul(ops.transpose(high * present, (0, 2, 1)), low)
    return ops.log(ops.reshape(total, (-1, BUCKETS)) + 1.0)


def by_length(lengths: Sequence[int], most: int) -> Iterator[list[int]]:
    """Batches of rows that are alike in length, with at most `most` places each once padded."""
    batch: list[int] = []
    for row in np.argsort(lengths, kind="stable").tolist():
        if batch and (len(batch) + 1) * lengths[row] > most:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch
