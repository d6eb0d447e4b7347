"""Kernel ridge regression on random Fourier features (Rahimi and Recht, 2007).

The exact kernel would need the training rows at prediction, and so put them into every export.
"""

import dataclasses
import math
import zlib

import keras
import numpy as np
from keras import KerasTensor, ops
from scipy import stats

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import dense
from keras_ensembles.members.probes.distances import METRICS, moved, similarities
from keras_ensembles.members.probes.least_squares import best_penalty, linear_solution
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head

# Of the typical distance between two rows.
_WIDTHS = {"laplace": (0.5, 2.0), "gaussian": (0.35, 0.7, 1.5, 3.0)}
_TRIAL_ROWS = 600
_WAVES = 1024  # Each gives a sine and a cosine.
_MOST_WAVE_WEIGHTS = 2_000_000
# Laplace's quickest waves only tell each row from all others, which the penalty does for less.
_LOST_SHARE = {"laplace": 0.08, "gaussian": 0.0}
_CHUNK = 4096


@dataclasses.dataclass(frozen=True)
class Kernel(Probe):
    shape: str
    metric: str
    stop: int  # It sees the features from `start` up to here.
    start: int = 0
    fineness: int = 1  # Times the waves. As many times fewer of the quickest are left out.

    def __str__(self) -> str:
        return f"fourier {self.shape} {self.metric} {self.start}:{self.stop}" + " fine" * (
            self.fineness - 1
        )

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """The kernels and the biases of two dense layers, with waves between them."""
        shape, rows = self.shape, examples.inputs[:, self.start : self.stop]
        centre = rows.mean(axis=0)
        examples = dataclasses.replace(examples, inputs=rows - centre)
        transform, sample = METRICS[self.metric](examples, seed), examples.sample(_TRIAL_ROWS, seed)
        points = moved(sample.inputs, transform)
        trials = {
            w: best_penalty(similarities(shape, points / w, points / w), sample, head)
            for w in _WIDTHS[shape]
        }
        width = min(trials, key=lambda w: trials[w].error)
        waves = (
            random_waves(shape, rows.shape[1], zlib.crc32(f"{self} {seed}".encode()), self.fineness)
            / width
        )
        waves = transform[:, None] * waves if transform.ndim == 1 else transform @ waves
        front = [waves.astype(np.float32), (-centre @ waves).astype(np.float32)]
        lost = _LOST_SHARE[shape] / self.fineness
        scale, trial = np.float32(np.sqrt((1 - lost) / waves.shape[1])), trials[width]
        kernel, bias = linear_solution(
            dataclasses.replace(examples, inputs=rows),
            trial.penalty + lost,
            lambda part: scale * _features(part, *front),
        )
        factor, offset = head.link(trial.answers, sample.labels)
        return [*front, factor * scale * kernel, factor * bias + offset]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        chunks = np.array_split(inputs[:, self.start : self.stop], 1 + len(inputs) // _CHUNK)
        return np.vstack([_features(rows, *arrays[:2]) @ arrays[2] + arrays[3] for rows in chunks])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        phases = dense(inputs[:, self.start : self.stop], *arrays[:2])
        return dense(keras.layers.Concatenate()([ops.sin(phases), ops.cos(phases)]), *arrays[2:])


def random_waves(shape: str, columns: int, seed: int, fineness: int = 1) -> np.ndarray:
    """`[column, wave]`. Lengths at even quantiles and orthogonal directions lessen the noise."""
    random, count = (
        np.random.RandomState(seed),
        max(min(fineness * _WAVES, _MOST_WAVE_WEIGHTS // columns), 256),
    )
    blocks = random.normal(size=(math.ceil(count / columns), columns, min(columns, count)))
    directions = np.hstack(list(np.linalg.qr(blocks)[0]))[:, :count]
    shares = (
        random.permutation(np.arange(count) + 0.5) / count * (1 - _LOST_SHARE[shape] / fineness)
    )
    squares = (
        stats.chi2.ppf(shares, columns)
        if shape == "gaussian"
        else columns * stats.f.ppf(shares, columns, 1)
    )
    return np.asarray(directions * np.sqrt(squares))


def _features(rows: np.ndarray, waves: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    phases = rows @ waves + offsets
    return np.hstack([np.sin(phases), np.cos(phases)])
