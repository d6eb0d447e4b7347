"""The side of a benchmark process that answers `run.py`. It needs only the standard library."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping

# Does about this many seconds of work, or one piece of it, and returns how many items that was.
Work = Callable[[float], float]


def serve(ways: Mapping[str, Callable[..., Iterator[Work]]]) -> None:
    """Sets the named way up, then prints its rate for each number of seconds that it is sent."""
    replies, sys.stdout = sys.stdout, sys.stderr
    for work in ways[sys.argv[1]](**json.loads(sys.argv[2])):
        work(0)
        print("ready", file=replies, flush=True)
        for line in sys.stdin:
            seconds, items, started = float(line), 0.0, time.perf_counter()
            while time.perf_counter() - started < 0.7 * seconds:
                items += work(seconds)
            print(items / (time.perf_counter() - started), file=replies, flush=True)
