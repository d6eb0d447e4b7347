"""Embeds texts of any length with a frozen sentence encoder."""

import base64
import dataclasses
import functools
import hashlib
import zlib
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.encoders.encoder import StoredLayers
from keras_ensembles.encoders.text import ngrams, sentences
from keras_ensembles.encoders.text.tokens import Tokenizer, padded

_TOKENS_PER_BATCH = 1024
_MAX_CACHED_TEXTS = 10_000


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceEmbedder:
    """A sentence encoder with its tokenizer.

    Attributes:
        source: The name or the folder that the user gave.
        sha256: A hash of the weights and the tokenizer.
        tokenizer: Splits a text into windows of tokens.
        model: Takes such windows, and returns the sum of each one's token embeddings.
    """

    source: str
    sha256: str
    tokenizer: Tokenizer
    model: keras.Model

    @classmethod
    def load(cls, source: str) -> Self:
        model, tokenizer = sentences.load(sentences.find_folder(source))
        digest = hashlib.sha256(tokenizer.definition.encode())
        for weights in model.get_weights():
            digest.update(np.ascontiguousarray(weights).data)
        return cls(source, digest.hexdigest(), tokenizer, model)

    @property
    def identity(self) -> str:
        return f"sentence encoder {self.sha256[:12]} in {self.model.compute_dtype}"

    def embed(self, texts: list[str], progress: ProgressCallback | None) -> np.ndarray:
        """Returns the sum of each text's token embeddings.

        Recent texts are cached in memory, since explanations ask for the same ones many times.
        """
        known = {text: vector for text in texts if (vector := self._cache.get(text)) is not None}
        new_texts = [text for text in dict.fromkeys(texts) if text not in known]
        windows, text_of_window = self.tokenizer.windows(new_texts)
        sums, done = np.zeros((len(new_texts), self.model.output_shape[-1]), np.float32), 0
        for batch in ngrams.by_length(list(map(len, windows)), _TOKENS_PER_BATCH):
            if progress:
                progress(done / len(windows), f"{done}/{len(windows)} passages")
            tokens = padded([windows[index] for index in batch])
            np.add.at(sums, text_of_window[batch], self._forward(tokens).numpy())
            done += len(batch)
        known |= zip(new_texts, sums, strict=True)
        if len(self._cache) > _MAX_CACHED_TEXTS:
            self._cache.clear()
        self._cache.update(known)
        return np.stack([known[text] for text in texts])

    def get_config(self) -> dict[str, Any]:
        tokenizer = base64.b64encode(zlib.compress(self.tokenizer.definition.encode())).decode()
        return {"source": self.source, "sha256": self.sha256, "tokenizer": tokenizer}

    @classmethod
    def from_config(cls, config: dict[str, Any], layers: StoredLayers) -> Self:
        tokenizer = Tokenizer(zlib.decompress(base64.b64decode(config["tokenizer"])).decode())
        return cls(config["source"], config["sha256"], tokenizer, layers[sentences.NAME])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @functools.cached_property
    def _cache(self) -> dict[str, np.ndarray]:
        return {}

    @functools.cached_property
    def _forward(self) -> Callable[[np.ndarray], tf.Tensor]:
        model, spec = self.model, tf.TensorSpec([None, None], tf.int32)
        return tf.function(lambda tokens: model(tokens), [spec], autograph=False)
