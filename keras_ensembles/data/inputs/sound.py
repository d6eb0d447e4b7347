"""Sound inputs, whose values are mono samples at 16 kHz."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from keras_ensembles.data.inputs.kind import Note
from keras_ensembles.data.inputs.recording import RecordingInput
from keras_ensembles.data.recordings import sound_files
from keras_ensembles.data.recordings.pictures import spectrogram_picture
from keras_ensembles.data.schema import SOUND, Column, Schema


class SoundInput(RecordingInput[np.ndarray]):
    name, heading, encoder = SOUND, "Sounds", "sound"
    padding, strength_words = 0.0, ("quieter", "louder")

    def decode(self, source: Path | np.ndarray, schema: Schema) -> np.ndarray:
        if isinstance(source, Path):
            return sound_files.read_sound(source)
        return sound_files.checked_samples(source)

    def conformed(self, recording: np.ndarray, column: Column) -> np.ndarray:
        return recording

    def picture(self, value: np.ndarray) -> np.ndarray:
        return spectrogram_picture(value)

    def audio(self, value: np.ndarray) -> str:
        return sound_files.audio_url(value)

    def overview(self, schema: Schema) -> dict[str, str]:
        names = "" if schema.names() == ("sounds",) else f"{', '.join(schema.names())}; "
        return {self.heading: f"{names}read in mono at {sound_files.SAMPLE_RATE // 1000} kHz"}

    def notes(self, values: np.ndarray, column: Column) -> Iterator[Note]:
        are_clipped = np.array(list(map(sound_files.is_clipped, values)), bool)
        yield Note(are_clipped, lambda _: "clipped, from being recorded too loud", False)
