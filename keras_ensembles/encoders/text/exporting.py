"""Text as the inputs of an export: raw strings if it can tokenize them, and otherwise tokens."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import Column
from keras_ensembles.encoders.export_adapter import (
    DEFAULT_SIGNATURE,
    ROWS_SIGNATURE,
    EncodedTensors,
    ExportAdapter,
    InputSignature,
)
from keras_ensembles.encoders.text.ngrams import code_points
from keras_ensembles.encoders.text.normalisation import normalised
from keras_ensembles.encoders.text.tokens import Tokenizer, padded
from keras_ensembles.encoders.text.word_pieces import window_maker
from keras_ensembles.engine.libraries import keras, tf
from keras_ensembles.layers import call_frozen

# The tensors that stand for one text. Without a sentence encoder, only the first is needed.
_PART_DTYPES = {"characters": "int32", "tokens": "int32", "windows": "float32"}


@dataclasses.dataclass(frozen=True)
class TextAdapter(ExportAdapter):
    model: keras.Model  # These are the encoder's layers.
    columns: Sequence[Column]
    names: Mapping[str, str]  # This maps each column to its name in the signature.
    tokenizer: Tokenizer | None
    portable: bool

    @property
    def takes_strings(self) -> bool:
        """Only TensorFlow has the string operations, and only WordPiece is written in them."""
        is_supported = self.tokenizer is None or self.tokenizer.model["type"] == "WordPiece"
        return is_supported and not self.portable

    def signatures(self) -> dict[str, InputSignature]:
        parts = list(_PART_DTYPES) if self.tokenizer else ["characters"]
        names = [self.names[column.name] for column in self.columns]
        tokenize = window_maker(self.tokenizer) if self.takes_strings and self.tokenizer else None

        def encode(*tensors: tf.Tensor) -> EncodedTensors:
            remaining, inputs, out_of_range = iter(tensors), dict[str, tf.Tensor](), []
            for index, column in enumerate(self.columns):
                if self.takes_strings:
                    texts = normalised(next(remaining))
                    values = [_code_points(texts), *(tokenize(texts) if tokenize else ())]
                else:
                    values = [next(remaining) for _ in parts]
                inputs |= {f"{part}_{index}": x for part, x in zip(parts, values, strict=True)}
                if not column.has_blanks:
                    out_of_range.append(tf.reduce_all(values[0] == 0, axis=1))
            return EncodedTensors(call_frozen(self.model, inputs), out_of_range)

        if self.takes_strings:
            specs = [tf.TensorSpec([None], tf.string, name) for name in names]
        else:
            specs = [
                tf.TensorSpec([None, None], _PART_DTYPES[part], f"{name}_{part}")
                for name in names
                for part in parts
            ]
        signatures = {DEFAULT_SIGNATURE: InputSignature(specs, encode)}
        if not (self.takes_strings or self.portable):
            signatures[ROWS_SIGNATURE] = _by_rows(encode, names)
        return signatures

    def feed(self, rows: pd.DataFrame, signature: str) -> dict[str, np.ndarray]:
        arguments = {}
        for column in self.columns:
            name, texts = self.names[column.name], rows[column.name].to_numpy(object)
            if self.takes_strings:
                arguments[name] = texts
                continue
            arguments[f"{name}_characters"] = code_points(texts)
            if self.tokenizer and signature == ROWS_SIGNATURE:
                windows, text_of_window = self.tokenizer.windows(texts)
                by_text = tf.RaggedTensor.from_value_rowids(padded(windows), text_of_window)
                arguments[f"{name}_tokens"] = by_text.to_tensor(-1).numpy()
            elif self.tokenizer:
                windows, text_of_window = self.tokenizer.windows(texts)
                arguments[f"{name}_tokens"] = padded(windows)
                is_own_window = np.arange(len(texts))[:, None] == text_of_window
                arguments[f"{name}_windows"] = is_own_window.astype(np.float32)
        return arguments

    def attachments(self) -> dict[str, str]:
        if self.takes_strings or not self.tokenizer:
            return {}
        return {"tokenizer.json": self.tokenizer.definition}


def _by_rows(encode: Callable[..., EncodedTensors], names: Sequence[str]) -> InputSignature:
    """TensorFlow Serving's row format needs the texts along the first axis of every input."""

    def encode_rows(*tensors: tf.Tensor) -> EncodedTensors:
        parts = []
        for characters, tokens in zip(tensors[::2], tensors[1::2], strict=True):
            places = tf.where(tokens[:, :, 0] >= 0)
            is_own_window = tf.one_hot(places[:, 0], tf.shape(tokens)[0], axis=0)
            parts += [characters, tf.gather_nd(tokens, places), is_own_window]
        return encode(*parts)

    shapes = {"characters": [None, None], "tokens": [None, None, None]}
    specs = [tf.TensorSpec(shapes[x], tf.int32, f"{name}_{x}") for name in names for x in shapes]
    return InputSignature(specs, encode_rows)


def _code_points(texts: tf.Tensor) -> tf.Tensor:
    """Returns lower-case code points, padded with at least one zero."""
    ragged = tf.strings.unicode_decode(tf.strings.lower(texts, "utf-8"), "UTF-8")
    return tf.pad(ragged.to_tensor(), [[0, 0], [0, 1]])
