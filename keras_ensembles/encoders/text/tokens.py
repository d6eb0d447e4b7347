"""Splits texts into windows of tokens. A long text gets several, so that none of it is lost."""

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tokenizers

from keras_ensembles.aliases import JsonObject

# The sentence encoder reads at most this many tokens at once, including its start and end tokens.
WINDOW = 128
LAYER_NAME = "sentences"  # The sentence encoder has this name in `ensemble.keras`.


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A Hugging Face tokeniser, kept as text so that it can be stored and compared."""

    # This is the content of a `tokenizer.json`, with padding and truncation turned off.
    definition: str

    @classmethod
    def of(cls, published: bytes) -> "Tokenizer":
        """Builds a tokeniser from the bytes of a published `tokenizer.json`."""
        return cls(json.dumps(json.loads(published) | {"padding": None, "truncation": None}))

    def encode(self, texts: Sequence[str], add_special_tokens: bool = True) -> list[list[int]]:
        """Returns each text's tokens. A "[SEP]" that a user typed is ordinary text."""
        encodings = self._encode_batch(list(texts), add_special_tokens=add_special_tokens)
        return [encoding.ids for encoding in encodings]

    @functools.cached_property
    def _encode_batch(self) -> Callable[..., Any]:
        tokenizer: Any = tokenizers.Tokenizer.from_str(self.definition)
        # `transformers` requires a version before 1.0, in which the interface changed.
        if tokenizers.__version__.startswith("0."):
            tokenizer.encode_special_tokens = True
            return functools.partial(tokenizer.encode_batch)
        return functools.partial(tokenizer.compile().encode_batch, encode_special_tokens=True)

    @functools.cached_property
    def model(self) -> JsonObject:
        """The "model" section of the definition, which holds the vocabulary."""
        return dict(json.loads(self.definition)["model"])

    def windows(self, texts: Sequence[str]) -> tuple[list[list[int]], np.ndarray]:
        """Returns the tokens of every window, and the index of the text that each belongs to."""
        windows = []
        text_indices = []
        capacity = WINDOW - 2
        for index, (first, *inner, last) in enumerate(self.encode(texts)):
            for start in range(0, len(inner) or 1, capacity):
                windows.append([first, *inner[start : start + capacity], last])
                text_indices.append(index)
        return windows, np.array(text_indices, int)


def padded(windows: Sequence[list[int]]) -> np.ndarray:
    """Pads the windows with -1 to the length of the longest."""
    length = max(map(len, windows))
    return np.array([[*window, *[-1] * (length - len(window))] for window in windows], np.int32)
