"""Signals as the responses of random dilated convolutions, and as statistics of their spectra.

The kernels are MiniRocket's (Dempster et al., 2021). As in MultiRocket (Tan et al., 2022), they
also run on the first differences.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback, Settings, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.schema import SIGNAL
from keras_ensembles.encoders.encoder import KerasTensors
from keras_ensembles.encoders.recordings import frames
from keras_ensembles.encoders.recordings.encoder import RecordingEncoder, layer_name, weights_hash
from keras_ensembles.encoders.text.ngrams import by_length
from keras_ensembles.engine.definition import InMemory
from keras_ensembles.engine.libraries import Tensor, keras

_TAPS = 9
_MAX_DILATIONS, _MAX_DILATION = 8, 512
_THRESHOLDS = 32  # Each kernel has this many, shared out among the dilations.
_STEEPNESS = 30.0  # A threshold is a ramp, so that rounding cannot change a feature by a step.
_MAX_POSITIONS = 2000  # The kernels step over a longer signal, to about this many positions.
_SAMPLED_SIGNALS, _SAMPLED_POSITIONS = 64, 2000
_FRAME_LIMITS = (8, 512)
_STEPS_PER_BATCH = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class SignalEncoder(RecordingEncoder):
    """Its model takes `[example, time, channel]`, padded with NaN, and gives all the blocks."""

    kind = SIGNAL

    @classmethod
    def fit(cls, recordings: pd.Series, settings: Settings) -> Self:
        random, column = np.random.default_rng(settings.seed), str(recordings.name)
        sample = list(recordings.iloc[random.permutation(len(recordings))[:_SAMPLED_SIGNALS]])
        length, channels = int(np.median(list(map(len, sample)))), sample[0].shape[1]
        inputs = keras.Input((None, channels))
        values, present = _standardised(inputs, np.vstack(sample))
        series = keras.ops.concatenate([values, _differences(values, present)], axis=-1)
        # The gaps are wide enough that no kernel sees two of the signals at once.
        dilations = _dilations(length)
        gap = np.full((_TAPS // 2 * dilations[-1], channels), np.nan, np.float32)
        joined = np.vstack([gap, *(x for signal in sample for x in (signal[: 10**5], gap))])
        places = random.choice(np.flatnonzero(~np.isnan(joined[:, 0])), _SAMPLED_POSITIONS)
        known = np.asarray(keras.Model(inputs, series)(joined[None]))[0]
        rates, peaks = _convolved(
            series, present, dilations, max(length // _MAX_POSITIONS, 1), known, places, random
        )
        spectrum = _spectrum(values, present, length)
        blocks = {"convolutions": rates, "convolutions' peaks": peaks, "spectrum": spectrum}
        outputs = keras.ops.concatenate(list(blocks.values()), axis=1)
        model = keras.Model(inputs, outputs, name=layer_name(column))
        widths = {name: x.shape[1] for name, x in blocks.items()}
        return cls(column, (length, channels), widths, weights_hash(model), InMemory(model))

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        signals, done = list(rows[self.column]), 0
        features = np.empty((len(signals), sum(self.widths.values())), np.float32)
        for batch in by_length(list(map(len, signals)), _STEPS_PER_BATCH):
            progress(done / len(signals), f"{done}/{len(signals)} signals")
            features[batch] = self._function(self.padded([signals[x] for x in batch]))["features"]
            done += len(batch)
        return self._split(features)

    def layers(self) -> tuple[KerasTensors, KerasTensors]:
        values = self.new_input()
        return {values.name: values}, self._split(self.get_model()(values))

    def _split(self, features: Tensor) -> dict[str, Tensor]:
        edges = itertools.pairwise(itertools.accumulate(self.widths.values(), initial=0))
        return self.named([features[:, start:stop] for start, stop in edges])


def _standardised(inputs: Tensor, known: np.ndarray) -> tuple[Tensor, Tensor]:
    """Returns the values with zeros for padding, and a mask that is 1 for the other steps."""
    ops, deviation = keras.ops, known.std(axis=0, dtype=float)
    mean, scale = known.mean(axis=0, dtype=float), 1 / np.where(deviation > 0, deviation, 1)
    is_padding = ops.isnan(inputs)
    present = 1.0 - ops.max(ops.cast(is_padding, "float32"), axis=-1, keepdims=True)
    centred = keras.layers.Rescaling(1.0, (-mean).tolist())(ops.where(is_padding, 0.0, inputs))
    return keras.layers.Rescaling(scale.tolist())(centred * present), present


def _differences(values: Tensor, present: Tensor) -> Tensor:
    earlier, was_present = (
        keras.layers.ZeroPadding1D((1, 0))(x)[:, :-1] for x in (values, present)
    )
    return (values - earlier) * present * was_present


def _dilations(length: int) -> list[int]:
    """Returns dilations up to that at which a kernel spans a typical signal."""
    widest = min(max((length - 1) // (_TAPS - 1), 1), _MAX_DILATION)
    return sorted(set(np.geomspace(1, widest, _MAX_DILATIONS).round().astype(int).tolist()))


def _kernels(channels: int, random: np.random.Generator) -> np.ndarray:
    """Returns `[tap × series, kernel]`. Each adds up a few channels, or their differences."""
    patterns = list(itertools.combinations(range(_TAPS), 3))
    kernels = np.zeros((_TAPS, 2, channels, 2, len(patterns)))
    for series, (number, high) in itertools.product(range(2), enumerate(patterns)):
        count = int(2 ** random.uniform(0, math.log2(min(channels, _TAPS) + 1)))
        taps = np.where(np.isin(np.arange(_TAPS), high), 2.0, -1.0)
        kernels[:, series, random.permutation(channels)[:count], series, number] = taps[:, None]
    return kernels.reshape(_TAPS * 2 * channels, -1)


def _convolved(
    series: Tensor,
    present: Tensor,
    dilations: Sequence[int],
    stride: int,
    known: np.ndarray,
    places: np.ndarray,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """Returns how often each kernel passes each of its thresholds, and its highest response.

    The thresholds are quantiles of its responses at some `places` in the `known` series.
    """
    ops, reach = keras.ops, _TAPS // 2 * dilations[-1]
    padded, present = keras.layers.ZeroPadding1D((reach, reach + 1))(series), present[:, ::stride]
    weights = ops.transpose(present / (ops.sum(present, axis=1, keepdims=True) + 1e-6), (0, 2, 1))
    shifted: dict[int, Tensor] = {}
    rates, peaks, count = [], [], _THRESHOLDS // len(dilations)
    for dilation in dilations:
        offsets = [dilation * (tap - _TAPS // 2) for tap in range(_TAPS)]
        for x in set(offsets) - set(shifted):
            shifted[x] = padded[:, reach + x : x - reach - 1 : stride]
        taps = ops.concatenate([shifted[x] for x in offsets], axis=-1)
        kernels = _kernels(known.shape[1] // 2, random)
        responses = np.sort(np.hstack([known[places + x] for x in offsets]) @ kernels, axis=0)
        scale = 1 / (responses.std(axis=0) + 1e-6)
        quantiles = (np.arange(count)[:, None] + random.random((count, len(scale)))) / count
        thresholds = np.take_along_axis(responses, (quantiles * len(places)).astype(int), axis=0)
        steep = _STEEPNESS * scale
        ramps = frames.linear_map(
            taps, np.tile(kernels * steep, count), 0.5 - (thresholds * steep).ravel()
        )
        rates.append(ops.matmul(weights, ops.relu(ops.minimum(ramps, 1.0)))[:, 0])
        peaks.append(frames.masked_max(frames.linear_map(taps, kernels * scale), present))
    return ops.concatenate(rates, axis=1), ops.log(1.0 + ops.relu(ops.concatenate(peaks, axis=1)))


def _spectrum(values: Tensor, present: Tensor, length: int) -> Tensor:
    """Returns statistics over time of each channel's log spectrum, and of its values."""
    ops, size = keras.ops, int(np.clip(2 ** int(math.log2(max(length // 4, 1))), *_FRAME_LIMITS))

    def framed(x: Tensor) -> Tensor:
        padded = ops.transpose(keras.layers.ZeroPadding1D((size // 2, size))(x), (0, 2, 1))
        return ops.extract_sequences(padded, size, size // 2)

    def summary(features: Tensor, mask: Tensor) -> Tensor:
        sums = ops.expand_dims(frames.running_sums(features, mask), -2)
        return keras.layers.Flatten()(ops.concatenate(frames.pooled(sums), axis=-1))

    levels = ops.log(frames.power_spectrum(framed(values)) / float(size) + 1e-6)
    # A frame counts if its middle is in the signal.
    is_inside = framed(ops.tile(present, (1, 1, values.shape[-1])))[..., size // 2 : size // 2 + 1]
    both_ways = ops.concatenate([values, -values], axis=-1)
    return ops.concatenate([summary(levels, is_inside), summary(both_ways, present)], axis=1)
