"""The loop by which a benchmark process responds to `run.py`. It needs no third-party package."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping

# A function that works for about this many seconds, or for one step, and returns its item count.
Work = Callable[[float], float]


def serve(workloads: Mapping[str, Callable[..., Iterator[Work]]]) -> None:
    """Sets the named workload up, and prints its rate for each duration that it is sent."""
    replies = sys.stdout
    sys.stdout = sys.stderr  # Anything that a library prints must stay out of the replies.
    for work in workloads[sys.argv[1]](**json.loads(sys.argv[2])):
        work(0)
        print("ready", file=replies, flush=True)
        for line in sys.stdin:
            seconds = float(line)
            items = 0.0
            started = time.perf_counter()
            while time.perf_counter() - started < 0.7 * seconds:
                items += work(seconds)
            print(items / (time.perf_counter() - started), file=replies, flush=True)
