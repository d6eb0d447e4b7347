"""Sounds as statistics over time of a speech encoder's features and of the spectrogram."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback, Settings, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.recordings.sound_files import SAMPLE_RATE
from keras_ensembles.data.schema import SOUND
from keras_ensembles.encoders.backbones.feature_cache import FeatureCache
from keras_ensembles.encoders.encoder import KerasTensors
from keras_ensembles.encoders.recordings.encoder import RecordingEncoder, layer_name, weights_hash
from keras_ensembles.encoders.recordings.frames import pooled, running_sums
from keras_ensembles.engine.definition import InMemory
from keras_ensembles.engine.libraries import Tensor, keras, ops_for

DEFAULT_ENCODER = "openai/whisper-tiny"

_ENCODER, _PEAKS, _SPECTROGRAM = "sound encoder", "sound encoder's peaks", "spectrogram"
_MAX_WINDOW_SECONDS = 5
_SAMPLES_PER_BATCH = 20 * SAMPLE_RATE


@dataclasses.dataclass(frozen=True, eq=False)
class SoundEncoder(RecordingEncoder):
    """Reads a sound in windows of the length in `shape`.

    Its model gives each window's running sums. The maxima keep a short event from being averaged
    away in a long recording.

    Attributes:
        source: The pre-trained encoder's name or folder, or `none`.
    """

    source: str = "none"

    kind = SOUND

    @classmethod
    def fit(cls, recordings: pd.Series, settings: Settings) -> Self:
        from keras_ensembles.encoders.recordings import whisper  # It imports Keras.

        source, column = settings.sound_encoder or DEFAULT_ENCODER, str(recordings.name)
        weights = {} if source.lower() == "none" else whisper.load_weights(source)
        seconds = math.ceil(recordings.map(len).median() / SAMPLE_RATE - 0.1)
        length = SAMPLE_RATE * min(max(seconds, 1), _MAX_WINDOW_SECONDS)
        model, widths = _window_model(length, weights, layer_name(column))
        return cls(column, (length,), widths, weights_hash(model), InMemory(model), source)

    @property
    def pretrained_models(self) -> list[str]:
        return [self.source]

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        sounds, cache, (length,) = list(rows[self.column]), FeatureCache(), self.shape
        counts = [math.ceil(len(sound) / length) for sound in sounds]
        windows = (x[at : at + length] for x in sounds for at in range(0, len(x), length))

        def compute(batch: np.ndarray) -> np.ndarray:
            return self._function(batch)["features"]

        def sums_of_windows() -> Iterator[np.ndarray]:
            while part := list(itertools.islice(windows, _SAMPLES_PER_BATCH // length)):
                batch = self.padded(part, length)
                yield from (
                    cache.features(self.identity, batch, compute) if use_cache else compute(batch)
                )

        sums, parts = sums_of_windows(), []
        for done, count in enumerate(counts):
            progress(done / len(counts), f"{done}/{len(counts)} sounds")
            parts.append(self._blocks_of(np.stack(list(itertools.islice(sums, count)))[None]))
        return self.named([np.vstack(arrays) for arrays in zip(*parts, strict=True)])

    def layers(self) -> tuple[KerasTensors, KerasTensors]:
        ops, samples, (length,) = keras.ops, self.new_input(), self.shape
        padded = ops.pad(samples, [[0, 0], [0, length - 1]])
        windows = ops.extract_sequences(padded, length, length)
        sums = self.get_model()(ops.reshape(windows, (-1, length)))
        # A reshape cannot have two unknown sizes, so each sound's windows are gathered by number.
        ones = ops.ones_like(windows[:, :, 0])
        earlier = (ops.cumsum(ones, axis=0) - 1.0) * ops.sum(ones, axis=1, keepdims=True)
        numbers = ops.cast(earlier + ops.cumsum(ones, axis=1) - 1.0, "int32")
        blocks = self._blocks_of(ops.take(sums, numbers, axis=0))
        return {samples.name: samples}, self.named(blocks)

    def _blocks_of(self, sums: Tensor) -> list[Tensor]:
        statistics, join = pooled(sums), ops_for(sums).concatenate
        width = self.widths.get(_PEAKS, 0)
        spectrogram = join([x[:, width:] for x in statistics], axis=1)
        if not width:
            return [spectrogram]
        mean, deviation, peak = (x[:, :width] for x in statistics)
        return [join([mean, deviation], axis=1), peak, spectrogram]


def _window_model(
    length: int, weights: Mapping[str, np.ndarray], name: str
) -> tuple[keras.Model, dict[str, int]]:
    """Returns the model from windows to their running sums, and the widths of the blocks."""
    from keras_ensembles.encoders.recordings import whisper

    ops, windows = keras.ops, keras.Input((length,))
    spectrogram, present = whisper.log_mel(windows, weights)
    states = whisper.hidden_states(spectrogram, weights) if weights else []
    even, odd = spectrogram[:, ::2], spectrogram[:, 1::2]
    features = ops.concatenate([*states, (even + odd) / 2.0, 4.0 * ops.abs(odd - even)], axis=-1)
    width = sum(x.shape[-1] for x in states)
    widths = {_ENCODER: 2 * width, _PEAKS: width} if states else {}
    model = keras.Model(windows, running_sums(features, present[:, ::2]), name=name)
    return model, widths | {_SPECTROGRAM: 6 * spectrogram.shape[-1]}
