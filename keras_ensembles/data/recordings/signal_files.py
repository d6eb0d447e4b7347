"""Reads a signal from a CSV or `.npy` file or an array, which has a row for each time step."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import listed
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.schema import Column, Schema
from keras_ensembles.data.tables.number_parsing import is_blank
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.data.tables.table_formats import text_readers
from keras_ensembles.errors import InputError

_MAX_STEPS, _MAX_CHANNELS = 2_000_000, 256
_TIME_NAME = re.compile(r"(^|[\W_])(t|time\w*|date\w*|sec(ond)?s?|ms|millis\w*|elapsed)($|[\W_])")
_SAME_RATE = 0.1  # Time steps that differ by under this share are left as they are.
_MAX_RATE_RATIO = 50  # Beyond this, the times are more likely in another unit.


class Signal(NamedTuple):
    """A signal as its file has it. Channels without names are numbered from 1."""

    values: np.ndarray  # The shape is `[time, channel]`.
    channels: Sequence[str]
    time_step: float | None = None

    @property
    def has_names(self) -> bool:
        return not all(map(str.isdecimal, self.channels))


def read_signal(source: Path | np.ndarray, schema: Schema) -> Signal:
    """Returns all the channels. A column of times or of row numbers is none."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    try:
        with source.open("rb") as file:
            is_array = file.read(6) == b"\x93NUMPY"
        if not is_array:
            return _without_times(*_read_table(source, schema))
        array = _from_array(np.load(source, "r")).values
    except OSError as error:
        raise UnreadableFileError(str(error.strerror).lower()) from error
    except (InputError, ValueError) as error:
        raise UnreadableFileError(str(error).replace(str(source), "it").rstrip(".")) from error
    return _without_times(pd.DataFrame(array), None)


def fitted_column(column: Column, signals: Sequence[Signal]) -> Column:
    """Returns the column with the channels that most signals have, and their time step.

    A named column that never varies within a file, such as a label or a subject, is no channel.
    """
    layouts = pd.Series([frozenset(map(column_key, x.channels)) for x in signals])
    usual = [x for x, y in zip(signals, layouts == layouts.mode()[0], strict=True) if y]
    varying = {
        column_key(x.channels[int(i)]) for x in usual for i in np.flatnonzero(np.ptp(x.values, 0))
    }
    channels = [x for x in usual[0].channels if column_key(x) in varying or not usual[0].has_names]
    steps = sorted(x.time_step for x in signals if x.time_step)
    return column._replace(
        values=channels or list(usual[0].channels),
        time_step=steps[len(steps) // 2] if steps else None,
    )


def as_fitted(signal: Signal, column: Column) -> np.ndarray:
    """Returns the column's channels in their order, at its time step."""
    wanted, own = (list(map(column_key, x)) for x in (column.values, signal.channels))
    have_names = signal.has_names and not all(map(str.isdecimal, wanted))
    if have_names and (absent := [x for x in column.values if column_key(x) not in own]):
        raise UnreadableFileError(f"it lacks the channels {listed(absent)}")
    if not have_names and len(own) != len(wanted):
        raise UnreadableFileError(
            f"it has {len(own)} channels and the others have {len(wanted)}. A row is a time step"
        )
    values = signal.values[:, list(map(own.index, wanted))] if have_names else signal.values
    ratio = column.time_step / signal.time_step if column.time_step and signal.time_step else 1.0
    if abs(ratio - 1) <= _SAME_RATE:
        return values
    if not 1 / _MAX_RATE_RATIO < ratio < _MAX_RATE_RATIO:
        raise UnreadableFileError(
            f"its times are {signal.time_step:g} apart, and those of the others "
            f"{column.time_step:g}. Write them in the same unit"
        )
    steps = np.arange(len(values))
    resampled = [np.interp(np.arange(0, steps[-1] + 1e-6, ratio), steps, x) for x in values.T]
    return np.column_stack(resampled).astype(np.float32)


def _from_array(array: np.ndarray) -> Signal:
    """Drops the rows of NaN that pad the array, and interpolates any other gaps."""
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise UnreadableFileError(
            f"a signal is numbers, as [time] or [time, channel], and this is {list(array.shape)}"
        )
    if not array.size:
        raise UnreadableFileError("it holds no values")
    if len(array) > _MAX_STEPS or array.size > _MAX_CHANNELS * len(array):
        raise UnreadableFileError(
            f"it is over the limit of {_MAX_STEPS:,} rows and {_MAX_CHANNELS} channels. A row is "
            "a time step"
        )
    values = np.array(array, np.float32).reshape(len(array), -1)
    if not (is_known := np.isfinite(values)).any(axis=0).all():
        raise UnreadableFileError("one of its channels has no values")
    values = values[: np.flatnonzero(is_known.any(axis=1))[-1] + 1]
    if len(values) < 2:
        raise UnreadableFileError("it has one row. A row is a time step, and a column a channel")
    for channel in values.T:
        known = np.flatnonzero(np.isfinite(channel))
        if len(known) < len(channel):
            channel[:] = np.interp(np.arange(len(channel)), known, channel[known])
    return Signal(values, [str(number + 1) for number in range(values.shape[1])])


def _read_table(path: Path, schema: Schema) -> tuple[pd.DataFrame, list[str] | None]:
    """Returns the columns of numbers and of dates, in seconds, with any names."""
    readers = text_readers(path, schema)
    # A comma comes late, since it may be a decimal mark.
    for separator in (";", "\t", "|", *[","] * (schema.decimal != "comma"), " ", ";"):
        rows = [(line, x) for line, x in readers[separator]() if any(map(str.strip, x))]
        has_one_name = separator == "," and all(len(x) == 1 for _, x in rows if _is_heading(x))
        if len(rows) > 1 and has_one_name and _is_heading(rows[0][1]) and _are_halves(rows[1:]):
            continue
        if rows and len(rows[len(rows) // 2][1]) > 1:
            break
    if (start := next((i for i, (_, x) in enumerate(rows) if not _is_heading(x)), None)) is None:
        raise UnreadableFileError("it holds no values")
    width = len(rows[(start + len(rows)) // 2][1])
    while len(rows[start][1]) < width:  # These are notes with numbers, above the header.
        start = next(i for i, (_, x) in enumerate(rows) if i > start and not _is_heading(x))
    headers = [x for _, x in rows[:start] if len(x) == width and sum(map(bool, x)) >= width - 1]
    header = (headers[0] if width > 1 else headers[-1]) if headers else None
    cells = pd.DataFrame(
        [x[:width] for _, x in rows[start:]], [x for x, _ in rows[start:]], None, object
    )
    columns = {x: _as_numbers(cells[x].fillna("").astype(str)) for x in cells}
    table = pd.DataFrame({place: x for place, x in columns.items() if x is not None})
    return table, header and [header[place].strip() for place in table]


def _is_heading(cells: Sequence[str]) -> bool:
    """pandas numbers the columns of an array from 0."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if filled == list(map(str, range(len(filled)))) and len(cells) > 1:
        return True
    return not any(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell, re.I) for cell in filled)


def _are_halves(rows: Sequence[tuple[int, list[str]]]) -> bool:
    """Returns whether the rows are single numbers that were split at their decimal comma."""
    return all(re.fullmatch(r"-?\d+(,\d+(e-?\d+)?)?", ",".join(x), re.I) for _, x in rows)


def _as_numbers(cells: pd.Series) -> pd.Series | None:
    """Returns None for a column of words. Dates and times become seconds."""
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if numbers.isna().all() or numbers.isna().mean() > 0.5 < (cells != "").mean():
        if not cells.iloc[0][:1].isdecimal():
            return None
        times = pd.to_datetime(cells, errors="coerce", format="mixed", utc=True)
        return (times - times.iloc[0]).dt.total_seconds() if times.notna().all() else None
    for line, cell in cells[numbers.isna()].items():
        if not is_blank(cell.strip()):
            raise UnreadableFileError(f"line {line} has {cell[:30]!r} in place of a number")
    return numbers


def _without_times(table: pd.DataFrame, names: list[str] | None) -> Signal:
    """A column holds times if it is named so and never falls, or comes first and rises evenly."""
    kept, time_step = [], None
    for place, (_, column) in enumerate(table.items()):
        rises = np.diff(column.dropna().to_numpy(float))
        step = float(rises.mean()) if len(rises) else 0.0
        is_named = bool(names and _TIME_NAME.search(column_key(names[place])))
        is_even = step > 0 and place == 0 and np.allclose(rises, step, rtol=0.2, atol=0)
        if is_named and step > 0 and rises.min() >= 0:
            time_step = time_step or step
        elif not is_even or table.shape[1] == 1:
            kept.append(place)
    signal = _from_array(table.iloc[:, kept].to_numpy(float))
    channels = [names[x] or str(x + 1) for x in kept] if names else signal.channels
    return Signal(signal.values, channels, time_step)
