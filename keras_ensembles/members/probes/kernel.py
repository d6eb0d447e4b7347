"""Kernel ridge regression on random Fourier features (Rahimi and Recht, 2007).

The exact kernel would need the training rows to predict, and so put them into every export.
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
from keras_ensembles.members.probes.distances import METRICS, apply_metric, kernel_matrix
from keras_ensembles.members.probes.least_squares import best_penalty, linear_solution
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import block_scales
from keras_ensembles.targets.heads import Head

# The candidate bandwidths, as multiples of the typical distance between two rows.
_BANDWIDTHS = {"laplace": (0.5, 2.0), "gaussian": (0.35, 0.7, 1.5, 3.0)}
_MAX_TUNING_ROWS = 600
_FREQUENCIES = 1024  # Each gives a sine and a cosine feature.
_MAX_FREQUENCY_WEIGHTS = 2_000_000
# The share of the spectrum that is cut off. The Laplace kernel's highest frequencies only tell
# each row from all others, and a larger penalty does the same more cheaply.
_TRUNCATED_SHARE = {"laplace": 0.08, "gaussian": 0.0}
_BATCH_SIZE = 4096


@dataclasses.dataclass(frozen=True)
class KernelRidge(Probe):
    """Kernel ridge regression, with its bandwidth and penalty chosen by leave-one-out error.

    Attributes:
        kernel: `laplace` or `gaussian`.
        metric: The name of the way to weight the features in a distance, from `METRICS`.
        resolution: A factor on the number of frequencies. The truncated share is divided by it.
        standardise: Whether to give each block the same variance first. Blocks from different
            encoders need this.
    """

    kernel: str
    metric: str
    resolution: int = 1
    standardise: bool = False

    def __str__(self) -> str:
        """The text also seeds the random frequencies."""
        width = sum(block.size for block in self.blocks)
        options = [" fine" * (self.resolution - 1), " standardised" if self.standardise else ""]
        return f"fourier {self.kernel} {self.metric} 0:{width}{''.join(options)}"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """Returns the kernels and biases of two dense layers, with sines and cosines between."""
        rows = examples.inputs
        mean = rows.mean(axis=0)
        scale = block_scales(rows, self.blocks) if self.standardise else np.ones_like(mean)
        centred = examples.with_inputs((rows - mean) * scale)
        transform = METRICS[self.metric](centred, seed)

        sample = centred.sample(_MAX_TUNING_ROWS, seed)
        points = apply_metric(sample.inputs, transform)
        trials = {}
        for bandwidth in _BANDWIDTHS[self.kernel]:
            gram = kernel_matrix(self.kernel, points / bandwidth, points / bandwidth)
            trials[bandwidth] = best_penalty(gram, sample, head)
        bandwidth, trial = min(trials.items(), key=lambda item: item[1].error)

        frequency_seed = zlib.crc32(f"{self} {seed}".encode())
        frequencies = random_frequencies(
            self.kernel, rows.shape[1], frequency_seed, self.resolution
        )
        frequencies /= bandwidth
        if transform.ndim == 1:
            frequencies = (scale * transform)[:, None] * frequencies
        else:
            frequencies = scale[:, None] * transform @ frequencies
        projection = [frequencies.astype(np.float32), (-mean @ frequencies).astype(np.float32)]

        truncated = _TRUNCATED_SHARE[self.kernel] / self.resolution
        amplitude = np.float32(np.sqrt((1 - truncated) / frequencies.shape[1]))
        weights, bias = linear_solution(
            examples,
            trial.penalty + truncated,
            lambda batch: amplitude * fourier_features(batch, *projection),
        )
        factor, offset = head.link(trial.predictions, sample.labels)
        return [*projection, factor * amplitude * weights, factor * bias + offset]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        batches = np.array_split(inputs, 1 + len(inputs) // _BATCH_SIZE)
        return np.vstack(
            [fourier_features(x, *arrays[:2]) @ arrays[2] + arrays[3] for x in batches]
        )

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        return fourier_layers(arrays, inputs)


def random_frequencies(kernel: str, features: int, seed: int, resolution: int = 1) -> np.ndarray:
    """Returns an array `[feature, frequency]`, drawn from the kernel's spectrum.

    Orthogonal directions, and lengths at evenly spaced quantiles, reduce the sampling noise.
    """
    random = np.random.RandomState(seed)
    count = max(min(resolution * _FREQUENCIES, _MAX_FREQUENCY_WEIGHTS // features), 256)
    matrices = random.normal(size=(math.ceil(count / features), features, min(features, count)))
    directions = np.hstack(list(np.linalg.qr(matrices)[0]))[:, :count]
    kept_share = 1 - _TRUNCATED_SHARE[kernel] / resolution
    quantiles = random.permutation(np.arange(count) + 0.5) / count * kept_share
    if kernel == "gaussian":
        squared_lengths = stats.chi2.ppf(quantiles, features)
    else:
        squared_lengths = features * stats.f.ppf(quantiles, features, 1)
    return np.asarray(directions * np.sqrt(squared_lengths))


def fourier_features(rows: np.ndarray, frequencies: np.ndarray, phases: np.ndarray) -> np.ndarray:
    angles = rows @ frequencies + phases
    return np.hstack([np.sin(angles), np.cos(angles)])


def fourier_layers(arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
    """Applies the weights that `KernelRidge.solve` returns, in built-in Keras layers."""
    angles = dense(inputs, *arrays[:2])
    return dense(keras.layers.Concatenate()([ops.sin(angles), ops.cos(angles)]), *arrays[2:])
