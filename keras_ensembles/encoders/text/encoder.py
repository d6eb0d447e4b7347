"""Free text as a sentence embedding and as TF-IDF weighted character n-grams."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import ProgressCallback, Settings, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import (
    Encoder,
    KerasTensors,
    StoredLayers,
    Subspace,
    config_hash,
)
from keras_ensembles.encoders.export_adapter import ExportAdapter
from keras_ensembles.encoders.text import ngrams
from keras_ensembles.encoders.text.embedder import SentenceEmbedder
from keras_ensembles.encoders.text.exporting import TextAdapter
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras, ops_for, tf
from keras_ensembles.errors import InputError

DEFAULT_ENCODER = "all-MiniLM-L6-v2"
# The sources of the two kinds of block.
SENTENCES, NGRAMS = "sentences", "n-grams"

_NORM = 3.0  # Each block is scaled to this length, so that it weighs as much as a few columns.
_CHARACTERS_PER_BATCH = 20_000
_MAX_ROWS = 30_000
_SYNTHETIC_TEXTS = [
    "",
    "Où est my CARD?! 请问 Привет 🙂 3.5kg",
    "unquestionably, it isn't long. " * 30,
    "ok",
]


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    """Gives a block of n-grams for each text input and, with an embedder, a sentence embedding.

    Attributes:
        idf: For each input, the inverse document frequency of each n-gram bucket.
        embedder: The sentence encoder, which all text inputs share.
    """

    idf: dict[str, list[float]]
    embedder: SentenceEmbedder | None = None

    kind = "texts"
    is_exact = False

    @classmethod
    def fit(cls, texts: pd.DataFrame, settings: Settings) -> Self:
        if len(texts) > _MAX_ROWS:
            raise InputError(
                f"A table with text may have {_MAX_ROWS:,} rows, and this has {len(texts):,}. "
                "Draw fewer with --samples_per_class."
            )
        idf, counter = {}, _ngram_counter()
        for name in texts:
            batches = _ngram_counts(counter, texts[name].tolist())
            document_counts = sum((counts > 0).sum(axis=0) for _, counts in batches)
            idf[name] = (1 + np.log((len(texts) + 1) / (document_counts + 1))).round(2).tolist()
        source = settings.text_encoder or DEFAULT_ENCODER
        return cls(idf, None if source.lower() == "none" else SentenceEmbedder.load(source))

    @property
    def inputs(self) -> Sequence[str]:
        return list(self.idf)

    @property
    def pretrained_models(self) -> list[str]:
        return [self.embedder.source if self.embedder else "none"]

    @functools.cached_property
    def blocks(self) -> Sequence[FeatureBlock]:
        def block(name: str, source: str, width: int, identity: str) -> FeatureBlock:
            return FeatureBlock(_block_name(name, source), (width,), source, (name,), identity)

        blocks = []
        if embedder := self.embedder:
            width = embedder.width
            blocks += [block(name, SENTENCES, width, embedder.identity) for name in self.idf]
        return blocks + [
            block(name, NGRAMS, ngrams.BUCKETS, f"{NGRAMS} {config_hash(idf)}")
            for name, idf in self.idf.items()
        ]

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        features = {}
        if self.embedder:
            for name in self.idf:
                sums = self.embedder.embed(rows[name].tolist(), progress)
                features[_block_name(name, SENTENCES)] = _normalised(sums)
        for name, idf in self.idf.items():
            weighted = np.empty((len(rows), ngrams.BUCKETS), np.float32)
            for batch, counts in _ngram_counts(self._counter, rows[name].tolist()):
                weighted[batch] = _normalised(counts * np.array(idf, np.float32))
            features[_block_name(name, NGRAMS)] = weighted
        return features

    def layers(self) -> tuple[KerasTensors, KerasTensors]:
        """Each text comes as its code points, its windows of tokens, and a mask of its windows."""
        inputs: KerasTensors = {}
        blocks: KerasTensors = {}

        def new_input(name: str, dtype: str) -> keras.KerasTensor:
            inputs[name] = keras.Input((None,), dtype=dtype, name=name)
            return inputs[name]

        for index, (name, idf) in enumerate(self.idf.items()):
            counts = ngrams.counts(new_input(f"characters_{index}", "int32"))
            blocks[_block_name(name, NGRAMS)] = _normalised(keras.layers.Rescaling(idf)(counts))
            if self.embedder:
                window_sums = self.embedder.get_model()(new_input(f"tokens_{index}", "int32"))
                sums = keras.ops.matmul(new_input(f"windows_{index}", "float32"), window_sums)
                blocks[_block_name(name, SENTENCES)] = _normalised(sums)
        return inputs, blocks

    def export_adapter(
        self, schema: Schema, names: Mapping[str, str], portable: bool
    ) -> ExportAdapter:
        return TextAdapter(
            model=keras.Model(*self.layers()),
            columns=[next(c for c in schema.columns if c.name == name) for name in self.idf],
            names=names,
            tokenizer=self.embedder.tokenizer if self.embedder else None,
            portable=portable,
        )

    def synthetic_inputs(self) -> list[pd.DataFrame]:
        return [pd.DataFrame(dict.fromkeys(self.idf, np.array(4 * _SYNTHETIC_TEXTS, object)))]

    def embedding(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: features[name] for name in self._embedding_blocks}

    @property
    def subspaces(self) -> list[Subspace]:
        return [Subspace(self._embedding_blocks, cosine=True)]

    def select(self, names: Collection[str]) -> Self:
        return dataclasses.replace(self, idf={k: v for k, v in self.idf.items() if k in names})

    def get_config(self) -> dict[str, object]:
        return {"idf": self.idf} | (
            self.embedder.get_config() if self.embedder else {"source": None}
        )

    @classmethod
    def from_config(cls, config: JsonObject, layers: StoredLayers) -> Self:
        embedder = SentenceEmbedder.from_config(config, layers) if config["source"] else None
        return cls(config["idf"], embedder)

    @property
    def functions(self) -> list[Function]:
        return [self._counter, *([self.embedder.function] if self.embedder else [])]

    @functools.cached_property
    def _counter(self) -> Function:
        return _ngram_counter()

    @property
    def _embedding_blocks(self) -> list[str]:
        """Texts are compared by their sentence embeddings or, without those, their n-grams."""
        return [_block_name(name, SENTENCES if self.embedder else NGRAMS) for name in self.idf]


def _block_name(input_name: str, source: str) -> str:
    return f"{input_name}: {source}"


def _normalised(vectors: Tensor) -> Tensor:
    xp = ops_for(vectors)
    return vectors * (_NORM / xp.sqrt(xp.sum(vectors * vectors, axis=1, keepdims=True) + 1e-9))


def _ngram_counter() -> Function:
    return Function(
        lambda: Definition(
            lambda characters: {"counts": ngrams.counts(characters)},
            [tf.TensorSpec([None, None], tf.int32)],
        )
    )


def _ngram_counts(
    counter: Function, texts: Sequence[str]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yields batches of row numbers, each with the log counts of those texts' n-grams."""
    for batch in ngrams.by_length([len(text) + 64 for text in texts], _CHARACTERS_PER_BATCH):
        yield batch, counter(ngrams.code_points([texts[row] for row in batch]))["counts"]
