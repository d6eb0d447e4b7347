"""What the run folder keeps of the training examples, and no export does."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils.extmath import randomized_svd

from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.schema import CATEGORY, NUMBER, TEXT, Column, Schema
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.preparing import TrainingData

_MOST_ROWS, _MOST_COMPARED = 2000, 600
_DIRECTIONS = 128


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingReference:
    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    places: np.ndarray  # Of up to 2,000, along the directions.
    digests: Any = ()  # Of all. Without them, examples are known by their places.
    # Whether equal inputs are one example. Rows of a few categories repeat by chance.
    are_distinct: bool = True
    # Of up to 600, to tell whether a batch differs from them: statistics, strata and traits.
    statistics: Any = ()
    strata: Any = ()
    traits: Any = ()

    @classmethod
    def fit(
        cls, data: TrainingData, rows: np.ndarray, statistics: np.ndarray
    ) -> "TrainingReference":
        """`statistics` are those of the sampled `rows`."""
        centre, scale = statistics.mean(axis=0), np.maximum(statistics.std(axis=0), 0.05)
        standard, train = (statistics - centre) / scale, data.train
        directions = randomized_svd(standard, _DIRECTIONS, random_state=0)[2]
        digests = np.unique(
            content_hashes(train.inputs) if train.content_hashes is None else train.content_hashes
        )
        # One of each group, since copies would pass for evidence.
        firsts = np.sort(np.unique(data.folds.groups[rows], return_index=True)[1])[:_MOST_COMPARED]
        firsts = firsts[np.argsort(rows[firsts])]
        return cls(
            centre,
            scale,
            directions,
            standard @ directions.T,
            digests,
            len(digests) >= 0.9 * len(np.unique(data.folds.groups)),
            standard[firsts].astype(np.float16),
            data.target.strata(train.labels)[rows[firsts]],
            traits(data.source.train.read(rows[firsts]), data.source.schema, data.encoder),
        )

    def standardised(self, statistics: np.ndarray) -> np.ndarray:
        return np.asarray((statistics - self.centre) / self.scale, np.float32)

    def place(self, statistics: np.ndarray) -> np.ndarray:
        return np.asarray(self.standardised(statistics) @ self.directions.T, np.float32)

    def includes(self, raw: Any, encoded: np.ndarray, encoder: Encoder) -> np.ndarray:
        if len(self.digests):
            return np.isin(encoder.digests(raw, encoded), self.digests)
        places = self.place(encoder.statistics(encoded)).astype(np.float64)
        return np.asarray(pairwise_distances_argmin_min(places, self.places)[1] < 1e-3)


def sampled_rows(count: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(count)[:_MOST_ROWS]


# What can be said of an image in a word: the words for less of it, and for more.
LOOKS = [
    ("darker", "brighter"),
    ("lower in contrast", "higher in contrast"),
    ("blurrier", "sharper or noisier"),
    ("less colourful", "more colourful"),
    ("bluer", "redder"),
]


def traits(raw: Any, schema: Schema, encoder: Encoder) -> np.ndarray:
    """A number for each of a table's columns, or for each of an image's looks."""
    if (pictures := encoder.pictures(raw)) is None:
        return np.column_stack([_as_numbers(raw[column.name], column) for column in schema.columns])
    return np.array([_looks(picture.astype(np.float32)) for picture in pictures])


def _as_numbers(values: pd.Series, column: Column) -> np.ndarray:
    if column.kind == TEXT:
        return np.array(list(map(len, values)), float)
    if column.kind == CATEGORY:
        return np.asarray(pd.Index(column.values).get_indexer(values), float)
    return np.asarray(values if column.kind == NUMBER else as_days(values), float)


def _looks(pixels: np.ndarray) -> list[float]:
    grey = pixels.mean(axis=-1)
    detail = np.abs(ndimage.laplace(grey)).mean() / (np.abs(ndimage.sobel(grey)).mean() + 1)
    colour, warmth = np.ptp(pixels, axis=-1).mean(), np.mean(pixels[..., 0] - pixels[..., -1])
    return [grey.mean(), grey.std(), detail, colour / (grey.mean() + 1), warmth / (grey.mean() + 1)]
