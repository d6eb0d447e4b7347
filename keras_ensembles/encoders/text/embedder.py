"""Embeds texts of any length with a frozen sentence encoder."""

from __future__ import annotations

import base64
import dataclasses
import functools
import hashlib
import zlib
from collections.abc import Callable
from typing import Self

import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.settings import ProgressCallback, no_progress
from keras_ensembles.encoders.encoder import StoredLayers
from keras_ensembles.encoders.text import ngrams
from keras_ensembles.encoders.text.tokens import LAYER_NAME, Tokenizer, padded
from keras_ensembles.engine.definition import Definition, InMemory
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import keras, tf

_TOKENS_PER_BATCH = 1024
_MAX_CACHED_TEXTS = 10_000


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceEmbedder:
    """A sentence encoder with its tokenizer.

    Attributes:
        source: The name or the folder that the user gave.
        sha256: A hash of the weights and the tokenizer.
        tokenizer: Splits a text into windows of tokens.
        get_model: Returns the model that takes such windows, and gives the sum of each one's token
            embeddings. A stored run loads it only if it has no compiled copy.
    """

    source: str
    sha256: str
    tokenizer: Tokenizer
    get_model: Callable[[], keras.Model]

    @classmethod
    def load(cls, source: str) -> Self:
        from keras_ensembles.encoders.text import (
            sentences,  # It imports Keras and the hub's client.
        )

        model, tokenizer = sentences.load(sentences.find_folder(source))
        digest = hashlib.sha256(tokenizer.definition.encode())
        for weights in model.get_weights():
            digest.update(np.ascontiguousarray(weights).data)
        return cls(source, digest.hexdigest(), tokenizer, InMemory(model))

    @property
    def identity(self) -> str:
        return f"sentence encoder {self.sha256[:12]} in float32"

    @functools.cached_property
    def width(self) -> int:
        return int(self.function(np.zeros((1, 2), np.int32))["sums"].shape[-1])

    @property
    def function(self) -> Function:
        return self._function

    def embed(self, texts: list[str], progress: ProgressCallback = no_progress) -> np.ndarray:
        """Returns the sum of each text's token embeddings.

        Recent texts are cached in memory, since explanations ask for the same ones many times.
        """
        known = {text: vector for text in texts if (vector := self._cache.get(text)) is not None}
        new_texts = [text for text in dict.fromkeys(texts) if text not in known]
        windows, text_of_window = self.tokenizer.windows(new_texts)
        sums, done = np.zeros((len(new_texts), self.width), np.float32), 0
        for batch in ngrams.by_length(list(map(len, windows)), _TOKENS_PER_BATCH):
            progress(done / len(windows), f"{done}/{len(windows)} passages")
            tokens = padded([windows[index] for index in batch])
            np.add.at(sums, text_of_window[batch], self.function(tokens)["sums"])
            done += len(batch)
        known |= zip(new_texts, sums, strict=True)
        if len(self._cache) > _MAX_CACHED_TEXTS:
            self._cache.clear()
        self._cache.update(known)
        return np.stack([known[text] for text in texts])

    def get_config(self) -> dict[str, object]:
        tokenizer = base64.b64encode(zlib.compress(self.tokenizer.definition.encode())).decode()
        return {"source": self.source, "sha256": self.sha256, "tokenizer": tokenizer}

    @classmethod
    def from_config(cls, config: JsonObject, layers: StoredLayers) -> Self:
        tokenizer = Tokenizer(zlib.decompress(base64.b64decode(config["tokenizer"])).decode())
        return cls(
            config["source"], config["sha256"], tokenizer, functools.partial(layers, LAYER_NAME)
        )

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @functools.cached_property
    def _cache(self) -> dict[str, np.ndarray]:
        return {}

    @functools.cached_property
    def _function(self) -> Function:
        def define() -> Definition:
            model, spec = self.get_model(), tf.TensorSpec([None, None], tf.int32)
            return Definition(lambda tokens: {"sums": model(tokens)}, [spec], [model])

        return Function(define, is_heavy=True)
