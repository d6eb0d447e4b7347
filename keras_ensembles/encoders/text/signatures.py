"""Text columns as the inputs of an export: raw where it can tokenise, and else as numbers."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.categories import MISSING
from keras_ensembles.encoders.column_signatures import input_names
from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.encoder import Answer, Signature
from keras_ensembles.encoders.text.ngrams import code_points
from keras_ensembles.encoders.text.tokens import Tokenizer, padded
from keras_ensembles.encoders.text.word_pieces import window_maker
from keras_ensembles.layers import call_frozen
from keras_ensembles.targets.target import Outputs

_TYPES = {"characters": tf.int32, "tokens": tf.int32, "windows": tf.float32}
_BLANK = f"(?i)^(?:{'|'.join(map(re.escape, sorted(MISSING)))})$"


@dataclasses.dataclass(frozen=True)
class TextInputs:
    others: Columns | None
    columns: Sequence[str]
    tokenizer: Tokenizer | None

    @property
    def names(self) -> dict[str, str]:
        every = input_names([*(self.others.columns if self.others else ()), *self.columns])
        return {column: every[column] for column in self.columns}

    def _is_raw(self, portable: bool) -> bool:
        return not portable and (
            self.tokenizer is None or self.tokenizer.model["type"] == "WordPiece"
        )

    def signature(
        self, texts: keras.Model, answer: Answer, schema: Schema, portable: bool
    ) -> Signature:
        """`texts` are the encoder's layers for them."""
        kinds, is_raw = list(_TYPES)[: 3 if self.tokenizer else 1], self._is_raw(portable)
        split = window_maker(self.tokenizer) if is_raw and self.tokenizer else lambda _: []
        has_blanks = {column.name: column.has_blanks for column in schema.columns}
        specs: list[tf.TensorSpec] = []
        if self.others:
            front = keras.Model(*self.others.layers())
            read, specs = self.others.signatures(
                front, lambda encoded, odd: {"encoded": encoded, "odd": odd}, schema, portable
            )["serving_default"]

        def serve(*given: tf.Tensor) -> Outputs:
            own, fed = iter(given[len(specs) :]), dict[str, tf.Tensor]()
            found = read(*given[: len(specs)]) if self.others else {}
            odd = [] if found.get("odd") is None else [found["odd"]]
            for at, column in enumerate(self.columns):
                if is_raw:
                    parts = [_code_points(text := _tidied(next(own))), *split(text)]
                else:
                    parts = [next(own) for _ in kinds]
                fed |= {f"{kind}_{at}": part for kind, part in zip(kinds, parts, strict=True)}
                odd += [tf.reduce_all(parts[0] == 0, axis=1)] * (not has_blanks[column])
            encoded = [*([found["encoded"]] if found else ()), call_frozen(texts, fed)]
            return answer(tf.concat(encoded, axis=1), tf.reduce_any(odd, axis=0) if odd else None)

        names = self.names.values()
        if is_raw:
            return serve, specs + [tf.TensorSpec([None], tf.string, name) for name in names]
        return serve, specs + [
            tf.TensorSpec([None, None], _TYPES[kind], f"{name}_{kind}")
            for name in names
            for kind in kinds
        ]

    def tokenised(self, given: dict[str, Any], portable: bool) -> dict[str, Any]:
        if self._is_raw(portable):
            return given
        found = {name: x for name, x in given.items() if name not in self.names.values()}
        for name in self.names.values():
            found[f"{name}_characters"] = code_points(given[name])
            if self.tokenizer:
                tokens, owners = self.tokenizer.windows(given[name])
                found[f"{name}_tokens"] = padded(tokens)
                found[f"{name}_windows"] = np.float32(
                    np.arange(len(given[name]))[:, None] == owners
                )
        return found


def _tidied(texts: tf.Tensor) -> tf.Tensor:
    spaced = tf.strings.strip(tf.strings.regex_replace(texts, r"[\s\pZ]+", " "))
    return tf.strings.regex_replace(spaced, _BLANK, "")


def _code_points(texts: tf.Tensor) -> tf.Tensor:
    found = tf.strings.unicode_decode(tf.strings.lower(texts, "utf-8"), "UTF-8")
    return tf.pad(found.to_tensor(), [[0, 0], [0, 1]])
