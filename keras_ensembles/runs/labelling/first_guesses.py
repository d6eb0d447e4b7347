"""Guesses from the class names alone, for images that the page has no other guess for."""

import functools
from collections.abc import Sequence

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.encoders.backbones.class_names import name_vectors
from keras_ensembles.encoders.backbones.encoder import Backbones, names_reader
from keras_ensembles.ensemble.preparing import silent
from keras_ensembles.runs.pool import Pool


class FirstGuesses:
    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._pool, self._reader = pool, names_reader(settings)

    @staticmethod
    def suit(pool: Pool, names: Sequence[str]) -> bool:
        """Numbers and single letters say nothing about a picture."""
        are_words = all(sum(map(str.isalpha, name)) > 1 for name in names)
        return bool(pool.paths) and len(names) > 1 and are_words

    def __call__(self, rows: list[int], names: Sequence[str]) -> dict[int, str | None]:
        (chunk,) = read_chunks([self._pool.paths[row] for row in rows], self._pool.schema)
        vectors = name_vectors(self._reader, names)
        nearness = self._encoder.encode(chunk.raw, silent)[:, -len(vectors) :] @ vectors
        best = iter(nearness.argmax(axis=1))
        pairs = zip(rows, chunk.errors, strict=True)
        return {row: None if error else names[next(best)] for row, error in pairs}

    @functools.cached_property
    def _encoder(self) -> Backbones:
        """At the pool's size, so that `train` finds these features in the cache."""
        side = (self._pool.schema.shape or ())[0]
        return Backbones((side, side, 3), [], []).joined(self._reader, self._reader.backbone.side)
