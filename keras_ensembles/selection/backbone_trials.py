"""Loads candidate backbones, and scores sets of them on a sample of the training images."""

import dataclasses
import functools
import time
from collections.abc import Iterable

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Features, take_rows
from keras_ensembles.data.schema import Shape
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.loading import Size, load_backbone, named_checkpoint
from keras_ensembles.errors import get_logger
from keras_ensembles.planning.draft import Draft
from keras_ensembles.selection.comparison import SAMPLE_SIZE, Comparison, sampled_rows

_log = get_logger(__name__)

_TIMED_IMAGES = 16


class BackboneTrials:
    """Computes each backbone's features once, and for all images only if it is chosen.

    Attributes:
        draft: The run before its backbones were chosen.
        sample: The rows on which candidates are compared.
        comparison: The comparison on those rows.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.sample = sampled_rows(draft.strata, SAMPLE_SIZE, draft.settings.seed)
        self.comparison = Comparison(draft.labels[self.sample], draft.target, draft.settings.seed)
        self._numbers: dict[str, int] = {}
        self._sampled: dict[FrozenBackbone, Features] = {}
        self._complete: dict[FrozenBackbone, Features] = {}
        self.rows_at = functools.lru_cache(1)(self._rows_at)

    def number(self, name: str) -> int:
        """Returns the backbone's place among those that have been named."""
        return self._numbers.setdefault(name, len(self._numbers))

    def load(self, name: str, size: Size, input_size: Size) -> FrozenBackbone:
        """Returns the named backbone, which sees the images at `size`."""
        checkpoint = named_checkpoint(name, self.draft.settings)
        backbone = load_backbone(checkpoint, input_size, size, self.number(name))
        if compiled := self.draft.compiled.get(backbone.identity):
            backbone.function.adopt(compiled)
        return backbone

    def losses(self, encoder: BackboneEncoder) -> np.ndarray:
        """Scores an encoder in the comparison."""
        return self.comparison.of_blocks(encoder.blocks, self.sample_features(encoder))

    def sample_features(self, encoder: BackboneEncoder) -> Features:
        if missing := [x for x in encoder.backbones if x not in self._sampled]:
            self._sampled |= self._encode(encoder, missing, self.sample)
        return _merged(self._sampled[x] for x in encoder.backbones)

    def all_features(self, encoder: BackboneEncoder) -> Features:
        """Returns the features of every training image."""
        if len(self.sample) == len(self.draft.rows):
            return self.sample_features(encoder)
        if missing := [x for x in encoder.backbones if x not in self._complete]:
            self._announce_duration(encoder, missing)
            self._complete |= self._encode(encoder, missing, slice(None))
        return _merged(self._complete[x] for x in encoder.backbones)

    def set_features(self, backbone: FrozenBackbone, features: Features) -> None:
        """Records features of every training image that were computed out of fold."""
        self._complete[backbone] = features
        self._sampled[backbone] = take_rows(features, self.sample)

    def _announce_duration(self, encoder: BackboneEncoder, backbones: list[FrozenBackbone]) -> None:
        """Times a few of the remaining images, whose features the cache then keeps."""
        rest = np.setdiff1d(np.arange(len(self.draft.rows)), self.sample)
        for rows in np.array_split(rest[: 2 * _TIMED_IMAGES], 2):  # The first part warms up.
            started_at = time.monotonic()
            self._encode(encoder, backbones, rows if len(rows) else rest)
        minutes = (time.monotonic() - started_at) * len(rest) / _TIMED_IMAGES / 60
        if minutes >= 1:
            advice = "" if self.draft.settings.preset else " --preset=fast is quicker."
            _log.info("The other %d images will take about %.0f min.%s", len(rest), minutes, advice)

    def _encode(
        self, encoder: BackboneEncoder, backbones: list[FrozenBackbone], rows: np.ndarray | slice
    ) -> dict[FrozenBackbone, Features]:
        part = dataclasses.replace(encoder, backbones=tuple(backbones), fine_tuned_input=None)
        features = part.encode(self.rows_at(encoder.shape).iloc[rows], self.draft.progress, True)
        return {
            x: {block.name: features[block.name] for block in part.with_backbones([x]).blocks}
            for x in backbones
        }

    def _rows_at(self, shape: Shape) -> pd.DataFrame:
        if shape == self.draft.dataset.schema.shape:
            return self.draft.rows
        return self.draft.dataset.train.with_image_shape(shape).read_all()


def _merged(parts: Iterable[Features]) -> Features:
    return {name: values for part in parts for name, values in part.items()}
