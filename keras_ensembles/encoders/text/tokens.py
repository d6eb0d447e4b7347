"""Texts as windows of tokens. A long text has several, so none of it is lost."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tokenizers

WINDOW = 128  # The most tokens that the sentence encoder reads at once, with its two marks.


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    definition: str  # The content of a `tokenizer.json`, without padding or truncation.

    @classmethod
    def of(cls, published: bytes) -> "Tokenizer":
        return cls(json.dumps(json.loads(published) | {"padding": None, "truncation": None}))

    @functools.cached_property
    def compiled(self) -> Any:
        return tokenizers.Tokenizer.from_str(self.definition).compile()

    @functools.cached_property
    def model(self) -> dict[str, Any]:
        return dict(json.loads(self.definition)["model"])

    def windows(self, texts: Sequence[str]) -> tuple[list[list[int]], np.ndarray]:
        """The tokens of every window, and the text that each is of."""
        found, owners, room = [], [], WINDOW - 2
        # A user's "[SEP]" is text.
        for row, own in enumerate(
            self.compiled.encode_batch(list(texts), encode_special_tokens=True)
        ):
            first, *inner, last = own.ids
            for at in range(0, len(inner) or 1, room):
                found.append([first, *inner[at : at + room], last])
                owners.append(row)
        return found, np.array(owners, int)


def padded(windows: Sequence[list[int]]) -> np.ndarray:
    return np.asarray(keras.utils.pad_sequences(windows, padding="post", value=-1))
