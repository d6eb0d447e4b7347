"""Opens the CSV output of `predict` and `suggest`."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from keras_ensembles.ownership import head, table_with

# This matches the header of earlier predictions, without any columns that were carried through.
_COLUMNS = (
    "input,(label,confidence,disagreement(,prediction_set)?|prediction(,lower,upper)?|labels"
    "|anomaly_score,anomalous)"
    "(,(unfamiliarity|unfamiliar|error|decision|accept|flagged|note|regions|mask|probability_[^,]*))+"
)


@contextlib.contextmanager
def opened(name: str | None, kept: Sequence[str]) -> Iterator[IO[str]]:
    """Yields a stream to the named file, or to standard output if there is no name.

    The file is replaced only when the block succeeds, and only if it is empty or holds earlier
    predictions with no other columns than the `kept` ones.
    """
    from keras_ensembles import files

    if not name:
        yield sys.stdout
        return
    path = Path(name).expanduser()
    is_earlier = table_with(_COLUMNS, [*kept, *(f"{column}_given" for column in kept)])
    files.clear_leftovers(path.parent)
    with (
        files.staged(path, lambda x: x.is_file() and (is_earlier(x) or not head(x))) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        yield file
