"""Guesses from the class names alone, for images that the page has no other guess for."""

import functools
from collections.abc import Sequence

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.encoders.backbones.class_names import class_name_embeddings
from keras_ensembles.encoders.backbones.encoder import Backbones, zero_shot_checkpoint
from keras_ensembles.ensemble.preparing import no_progress
from keras_ensembles.runs.pool import Pool


class ZeroShotClassifier:
    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._pool, self._reader = pool, zero_shot_checkpoint(settings)

    @staticmethod
    def suit(pool: Pool, names: Sequence[str]) -> bool:
        """Numbers and single letters say nothing about a picture."""
        are_words = all(sum(map(str.isalpha, name)) > 1 for name in names)
        return bool(pool.paths) and len(names) > 1 and are_words

    def __call__(self, rows: list[int], names: Sequence[str]) -> dict[int, str | None]:
        (chunk,) = read_chunks([self._pool.paths[row] for row in rows], self._pool.schema)
        vectors = class_name_embeddings(self._reader, names)
        nearness = self._encoder.encode(chunk.raw, no_progress)[:, -len(vectors) :] @ vectors
        best = iter(nearness.argmax(axis=1))
        pairs = zip(rows, chunk.errors, strict=True)
        return {row: None if error else names[next(best)] for row, error in pairs}

    @functools.cached_property
    def _encoder(self) -> Backbones:
        """At the pool's size, so that `train` finds these features in the cache."""
        side = (self._pool.schema.shape or ())[0]
        return Backbones((side, side, 3), [], []).joined(
            self._reader, self._reader.backbone.image_size
        )
