"""Finds the pieces of one recording, which must share a fold."""

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_ensembles.data.images.duplicates import connected_groups

# A piece's name is its recording's, and then a number, a letter or a span of time.
_PIECE = re.compile(
    r"(.+?)[-_ .]+(?:(part|piece|chunk|seg(?:ment)?|slice|win(?:dow)?)[-_ ]?\d+|\d{1,3}|[a-z])",
    re.I,
)
_MIN_RECORDINGS_OF_CLASS = 5
_LANDMARKS, _RUN = 16, 16


def piece_groups(
    recordings: Sequence[np.ndarray], names: Sequence[str], strata: np.ndarray
) -> np.ndarray:
    """Returns the first row of each row's recording, as its name or its samples show it."""
    first_rows: dict[object, int] = {}
    keys = [*_name_keys(names, strata)]
    keys += [(row, key) for row, x in enumerate(recordings) for key in _landmarks(x)]
    pairs = [(row, first_rows.setdefault(key, row)) for row, key in keys]
    return connected_groups(np.array(pairs), len(recordings))


def _name_keys(names: Sequence[str], strata: np.ndarray) -> Iterator[tuple[int, object]]:
    """Yields the recording in each name. In `dog_1` and `dog_2` it is only the class, though."""
    by_stratum = collections.defaultdict(list)
    for row, path in enumerate(map(Path, names)):
        match = _PIECE.fullmatch(path.stem) if path.suffix else None
        key = (path.parent, match[1] if match else path.stem)
        by_stratum[strata[row]].append((row, key, bool(match and match[2])))
    for pieces in by_stratum.values():
        count = len({key for _, key, _ in pieces})
        for row, key, says_so in pieces:
            if count >= (2 if says_so else _MIN_RECORDINGS_OF_CLASS):
                yield row, key


def _landmarks(recording: np.ndarray) -> Iterator[object]:
    """Yields the samples after the highest peaks, some of which overlapping pieces share."""
    yield hash(recording.tobytes())
    values = recording.reshape(len(recording), -1)
    count = min(_LANDMARKS, len(values))
    for peak in np.argpartition(-np.abs(values[:, 0]), count - 1)[:count]:
        if len(np.unique(run := values[peak : peak + _RUN])) >= _RUN - 2:  # It is no plateau.
            yield run.tobytes()
