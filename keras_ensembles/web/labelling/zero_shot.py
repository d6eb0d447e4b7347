"""Zero-shot predictions from the class names, for images that the page has no other guess for."""

import functools
from collections.abc import Sequence

import numpy as np

from keras_ensembles.api.pool import Pool
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import IMAGE
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.encoders.backbones.class_names import are_words, class_name_embeddings
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.loading import load_backbone, zero_shot_checkpoint


class ZeroShotClassifier:
    """Its backbone is too slow for a whole pool, so it sees only the images that are asked for.

    Attributes:
        embeddings: The embedding of each of those, by row.
    """

    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._pool = pool
        self.embeddings: dict[int, np.ndarray] = {}
        self._checkpoint = zero_shot_checkpoint(settings)

    @staticmethod
    def applies(pool: Pool, names: Sequence[str]) -> bool:
        return bool(pool.schema.names(IMAGE)) and len(names) > 1 and are_words(names)

    def predict(self, rows: list[int], names: Sequence[str]) -> dict[int, str | None]:
        """Returns the most similar name for each row, or None if the row cannot be read."""
        (chunk,) = read_chunks(self._pool.cells.iloc[rows], self._pool.schema)
        embeddings = self._encoder.encode(chunk.rows, use_cache=True)[self._encoder.blocks[-1].name]
        readable = [row for row, error in zip(rows, chunk.errors, strict=True) if not error]
        self.embeddings.update(zip(readable, embeddings, strict=True))
        best = (embeddings @ class_name_embeddings(self._checkpoint, names)).argmax(axis=1)
        return dict.fromkeys(rows) | {row: names[x] for row, x in zip(readable, best, strict=True)}

    @functools.cached_property
    def _encoder(self) -> BackboneEncoder:
        """It reads images at the pool's size, so that `train` finds their features in the cache."""
        schema = self._pool.schema
        assert schema.shape
        size, checkpoint = schema.shape[0], self._checkpoint
        backbone = load_backbone(checkpoint, size, checkpoint.backbone.image_size, 0)
        return BackboneEncoder(schema.names(IMAGE)[:1], (size, size, 3), (backbone,))
