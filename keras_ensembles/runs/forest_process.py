"""The baseline's own process: it shares no interpreter lock with training, and ends at once."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from keras_ensembles.errors import TrainingError

_MOST_ROWS_PER_TREE = 20_000
_PROGRAM = "from keras_ensembles.runs.forest_process import main; main()"


def forest_hits(
    rows: np.ndarray, labels: np.ndarray, masks: list[np.ndarray], trees: int, seed: int
) -> list[np.ndarray]:
    """For each mask, which of its rows a forest on the other rows gets right."""
    hits = []
    for mask in masks:
        drawn = _MOST_ROWS_PER_TREE if sum(~mask) > _MOST_ROWS_PER_TREE else None
        forest = RandomForestClassifier(trees, random_state=seed, max_samples=drawn)
        hits.append(forest.fit(rows[~mask], labels[~mask]).predict(rows[mask]) == labels[mask])
    return hits


@contextlib.contextmanager
def in_child(*arguments: Any) -> Iterator[Callable[[], list[np.ndarray]]]:
    """Starts `forest_hits`, and yields a function that waits for it."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    child = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM], stdin=pipe, stdout=pipe, env=environment
    )

    def send() -> None:
        assert child.stdin
        with contextlib.suppress(OSError, ValueError):  # It was stopped first.
            pickle.dump(arguments, child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()

    def result() -> list[np.ndarray]:
        assert child.stdout
        try:
            return pickle.load(child.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            raise TrainingError("The baseline's process died. The same command resumes.") from error

    (sending := threading.Thread(target=send, daemon=True)).start()
    try:
        yield result
    finally:
        child.kill()
        sending.join()
        with contextlib.suppress(OSError), child:  # Closes its pipes, and waits.
            pass


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent stops it.
    arguments = pickle.load(sys.stdin.buffer)
    # The input ends only when the parent has died.
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
    pickle.dump(forest_hits(*arguments), sys.stdout.buffer)
    sys.stdout.flush()
