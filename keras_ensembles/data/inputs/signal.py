"""Signal inputs, whose values are arrays of `[time, channel]`."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_ensembles.data.formatting import counted, listed
from keras_ensembles.data.inputs.recording import RecordingInput
from keras_ensembles.data.recordings import signal_files
from keras_ensembles.data.recordings.pictures import line_picture
from keras_ensembles.data.recordings.signal_files import Signal
from keras_ensembles.data.schema import SIGNAL, Column, Schema


class SignalInput(RecordingInput[Signal]):
    name, heading, encoder = SIGNAL, "Signals", "signal"
    padding, strength_words = math.nan, ("weaker", "stronger")

    def decode(self, source: Path | np.ndarray, schema: Schema) -> Signal:
        return signal_files.read_signal(source, schema)

    def fitted(self, column: Column, recordings: Sequence[Signal]) -> Column:
        return column if column.values else signal_files.fitted_column(column, recordings)

    def conformed(self, recording: Signal, column: Column) -> np.ndarray:
        return signal_files.as_fitted(recording, column)

    def picture(self, value: np.ndarray) -> np.ndarray:
        return line_picture(value)

    def overview(self, schema: Schema) -> dict[str, str]:
        def describe(column: Column) -> str:
            text = counted(len(column.values), "channel")
            text += "" if column.values[0].isdecimal() else f" ({listed(column.values)})"
            text += f", at a time step of {column.time_step:.3g}" if column.time_step else ""
            return text if column.name == "signals" else f"{column.name}: {text}"

        return {self.heading: "; ".join(map(describe, schema.columns))}
