"""A table with text: its other columns, then each text's sentence vector, then its n-grams."""

import base64
import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import ops

from keras_ensembles.config.recipe import Part
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.encoder import Answer, Encoder, ExportSample, Focus, Signature
from keras_ensembles.encoders.text import ngrams, sentences
from keras_ensembles.encoders.text.signatures import TextInputs
from keras_ensembles.encoders.text.tokens import Tokenizer, padded
from keras_ensembles.errors import InputError

_LENGTH = 3.0  # Of a text's vectors, so that each weighs as a few columns do.
_TOKENS_AT_ONCE, _CHARACTERS_AT_ONCE = 1024, 20_000
_REMEMBERED, _MOST_ROWS = 10_000, 30_000
_PROBES = [
    "",
    "Où est my CARD?! 请问 Привет 🙂 3.5kg",
    "unquestionably, it isn't long. " * 30,
    "ok",
]


@dataclasses.dataclass(frozen=True, eq=False)
class Texts(Encoder):
    others: Columns | None
    rarities: dict[str, list[float]]  # For each text column, the weight of each n-gram bucket.
    source: str | None = None  # The sentence encoder, if there is one.
    tokenizer: Tokenizer | None = None
    reader: keras.Model | None = None
    kind, shape, mean, is_exact = "texts", None, (), False

    @classmethod
    def fit(cls, texts: pd.DataFrame, others: Columns | None, settings: Settings) -> "Texts":
        if len(texts) > _MOST_ROWS:
            raise InputError(
                f"A table with text may have {_MOST_ROWS:,} rows, and this has {len(texts):,}. "
                "Draw fewer with --samples_per_class."
            )
        rarities = {}
        for name in texts:
            having = sum((counts > 0).sum(axis=0) for _, counts in _counted(texts[name].tolist()))
            rarities[name] = (1 + np.log((len(texts) + 1) / (having + 1))).round(2).tolist()
        if (source := settings.text_encoder or sentences.DEFAULT_ENCODER).lower() == "none":
            return cls(others, rarities)
        reader, tokenizer = sentences.load(sentences.find_folder(source))
        return cls(others, rarities, source, tokenizer, reader)

    @classmethod
    def restore(cls, stored: dict[str, Any], model: keras.Model) -> "Texts":
        others = stored["others"] and Columns(**stored["others"])
        if not stored["source"]:
            return cls(others, stored["rarities"])
        tokenizer = Tokenizer(zlib.decompress(base64.b64decode(stored["tokenizer"])).decode())
        return cls(
            others, stored["rarities"], stored["source"], tokenizer, model.get_layer(sentences.NAME)
        )

    def get_config(self) -> dict[str, Any]:
        packed = zlib.compress(self.attachments().get("tokenizer.json", "").encode())
        return {
            "others": self.others and self.others.get_config(),
            "source": self.source,
            "rarities": self.rarities,
            "tokenizer": base64.b64encode(packed).decode(),
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def parts(self) -> tuple[Part, ...]:
        found = list(self.others.parts if self.others else ())
        widths = {"sentences": self.reader.output_shape[-1]} if self.reader else {}
        for name, width in (widths | {"n-grams": ngrams.BUCKETS}).items():
            start = found[-1].stop if found else 0
            found.append(Part(name, 1, start, start + width * len(self.rarities)))
        return tuple(found)

    @property
    def identity(self) -> list[str]:
        return [self.source or "none"]

    def digests(self, raw: pd.DataFrame, encoded: np.ndarray) -> np.ndarray:
        return content_hashes(pd.util.hash_pandas_object(raw, index=False).to_numpy()[:, None])

    def encode(self, frame: pd.DataFrame, progress: ProgressCallback | None = None) -> np.ndarray:
        found = [self.others.encode(frame)] if self.others else []
        for name in self.rarities if self.reader else ():
            found.append(_scaled(tf.constant(self._sums(frame[name].tolist(), progress))))
        for name, rarities in self.rarities.items():
            found.append(np.empty((len(frame), ngrams.BUCKETS), np.float32))
            for rows, counts in _counted(frame[name].tolist()):
                found[-1][rows] = _scaled(tf.constant(counts * np.array(rarities, "f")))
        return np.hstack(found)

    def layers(self) -> tuple[Any, keras.KerasTensor]:
        inputs, features = self.others.layers() if self.others else ({}, None)
        own, text_features = self._text_layers()
        joined = (
            text_features if features is None else ops.concatenate([features, text_features], 1)
        )
        return inputs | own, joined

    def _text_layers(self) -> tuple[dict[str, Any], keras.KerasTensor]:
        inputs, vectors, counts = {}, [], []

        def given(name: str, dtype: str) -> keras.KerasTensor:
            inputs[name] = keras.Input((None,), dtype=dtype, name=name)
            return inputs[name]

        for at, rarities in enumerate(self.rarities.values()):
            found = ngrams.counts(given(f"characters_{at}", "int32"))
            counts.append(keras.layers.Rescaling(rarities)(found))
            if self.reader:
                sums = self.reader(given(f"tokens_{at}", "int32"))
                vectors.append(ops.matmul(given(f"windows_{at}", "float32"), sums))
        return inputs, keras.layers.Concatenate()(list(map(_scaled, vectors + counts)))

    def statistics(self, encoded: Any) -> Any:
        return encoded[:, : self._compared.stop]

    @property
    def lenses(self) -> list[Focus]:
        start, stop = self._compared[2:]
        return [Focus([(start, stop)], by_angle=True), *[Focus([(0, start)])] * bool(start)]

    @property
    def _compared(self) -> Part:
        """The sentence vectors or, without them, the n-grams."""
        return self.parts[-2 if self.reader else -1]

    def signatures(
        self, front: keras.Model, answer: Answer, schema: Schema, portable: bool
    ) -> dict[str, Signature]:
        texts = keras.Model(*self._text_layers())
        return {"serving_default": self._inputs.signature(texts, answer, schema, portable)}

    def text_inputs(self, schema: Schema) -> dict[str, dict[int, str]]:
        return self.others.text_inputs(schema) if self.others else {}

    def export_inputs(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        found = self.others.export_inputs(frame) if self.others else {}
        return found | {
            name: frame[column].to_numpy(object) for column, name in self._inputs.names.items()
        }

    def tokenised(self, given: dict[str, Any], portable: bool) -> dict[str, Any]:
        return self._inputs.tokenised(given, portable)

    def attachments(self) -> dict[str, str]:
        return {"tokenizer.json": self.tokenizer.definition} if self.tokenizer else {}

    def probes(self) -> Iterator[ExportSample]:
        frame = next(self.others.probes())[0] if self.others else pd.DataFrame(index=range(8))
        for name in self.rarities:
            frame[name] = np.resize(np.array(_PROBES, object), len(frame))
        yield frame, {"serving_default": self.export_inputs(frame)}

    @property
    def _inputs(self) -> TextInputs:
        return TextInputs(self.others, list(self.rarities), self.tokenizer)

    def _sums(self, texts: list[str], progress: ProgressCallback | None) -> np.ndarray:
        """Recent texts are remembered, since explanations ask for the same ones again."""
        assert self.reader and self.tokenizer
        known = {text: found for text in texts if (found := self._recent.get(text)) is not None}
        new = [text for text in dict.fromkeys(texts) if text not in known]
        windows, owners = self.tokenizer.windows(new)
        sums, done = np.zeros((len(new), self.reader.output_shape[-1]), np.float32), 0
        for rows in ngrams.by_length(list(map(len, windows)), _TOKENS_AT_ONCE):
            if progress:
                progress(done / len(windows), f"{done}/{len(windows)} passages")
            tokens, done = (
                padded([windows[row] for row in rows]),
                done + len(rows),
            )
            np.add.at(sums, owners[rows], self._forward(tokens).numpy())
        known |= zip(new, sums, strict=True)
        if len(self._recent) > _REMEMBERED:
            self._recent.clear()
        self._recent.update(known)
        return np.stack([known[text] for text in texts])

    @functools.cached_property
    def _recent(self) -> dict[str, np.ndarray]:
        return {}

    @functools.cached_property
    def _forward(self) -> Callable[[np.ndarray], tf.Tensor]:
        reader: Any = self.reader
        spec = tf.TensorSpec([None, None], tf.int32)
        return tf.function(lambda tokens: reader(tokens), [spec], autograph=False)


def _scaled(vectors: Any) -> Any:
    return vectors * (_LENGTH * ops.rsqrt(ops.sum(vectors * vectors, axis=1, keepdims=True) + 1e-9))


_counts = tf.function(ngrams.counts, [tf.TensorSpec([None, None], tf.int32)], autograph=False)


def _counted(texts: Sequence[str]) -> Iterator[tuple[list[int], np.ndarray]]:
    for rows in ngrams.by_length([len(text) + 64 for text in texts], _CHARACTERS_AT_ONCE):
        yield rows, _counts(ngrams.code_points([texts[row] for row in rows])).numpy()
