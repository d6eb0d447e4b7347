"""Starts `serve`, and sends it requests of one input each from 16 clients.

    python -m benchmarks.service RUN_DIR INPUTS [OTHER_CHECKOUT]

INPUTS is a folder of images or a CSV file, whose rows go as CSV and as JSON. Every answer is
compared with `predict`'s. Another checkout serves the same run, and the two take turns.
"""

import contextlib
import csv
import http.client
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

import keras_ensembles

_CLIENTS, _INPUTS, _ROUNDS, _SECONDS = 16, 100, 3, 5


@contextlib.contextmanager
def server(checkout: str, run_dir: Path) -> Iterator[tuple[str, psutil.Popen]]:
    command = [sys.executable, "-m", "keras_ensembles", "serve", f"--run_dir={run_dir}", "--port=0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=checkout) as process:
        try:
            yield re.findall(r"http://([\d.:]+)", process.stdout.readline())[0], process
        finally:
            process.terminate()


def sample(address: str, kind: str, cases: list[tuple[bytes, dict]]) -> tuple[float, float, int]:
    """Requests a second, the median wait in ms, and how many answers were not `predict`'s."""
    turns, started = itertools.cycle(cases), time.perf_counter()

    def client(_: int) -> list[tuple[float, bool]]:
        connection, found = http.client.HTTPConnection(address), []
        while (asked := time.perf_counter()) < started + _SECONDS:
            body, row = next(turns)
            connection.request("POST", "/predict", body, {"Content-Type": kind})
            (answer,) = json.load(connection.getresponse())["predictions"]
            same = all(answer[key] == row[key] for key in ("label", "prediction_set", "unfamiliar"))
            same &= abs(answer["confidence"] - row["confidence"]) < 1e-3
            found.append((time.perf_counter() - asked, not same))
        return found

    with ThreadPoolExecutor(_CLIENTS) as pool:
        waits, wrong = zip(*itertools.chain(*pool.map(client, range(_CLIENTS))), strict=True)
    return len(waits) / (time.perf_counter() - started), 1000 * statistics.median(waits), sum(wrong)


def main(run_dir: Path, inputs: Path, checkouts: list[str]) -> None:
    given: Any = sorted(inputs.rglob("*.*"))[:_INPUTS] if inputs.is_dir() else inputs
    expected = keras_ensembles.load(run_dir).predict(given).to_dict("records")
    if inputs.is_dir():
        kinds = {"image/*": [path.read_bytes() for path in given]}
    else:
        header, *lines = inputs.read_text().splitlines(keepends=True)[: 1 + _INPUTS]
        records = csv.DictReader([header, *lines])
        kinds = {
            "text/csv": [(header + line).encode() for line in lines],
            "application/json": [json.dumps(record).encode() for record in records],
        }
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(server(checkout, run_dir)) for checkout in checkouts]
        for kind, bodies in kinds.items():
            cases = list(zip(bodies, expected, strict=False))
            rounds = [[sample(at, kind, cases) for at, _ in servers] for _ in range(_ROUNDS)]
            for place, checkout in enumerate(checkouts):
                rates, waits, wrong = zip(*(each[place] for each in rounds), strict=True)
                ratio = statistics.median(each[0][0] / each[place][0] for each in rounds)
                print(
                    f"{kind} from {checkout}: {statistics.median(rates):.0f} a second "
                    f"({ratio:.1f}×), median wait {statistics.median(waits):.0f} ms, "
                    f"{sum(wrong)} answers differ, "
                    f"{servers[place][1].memory_info().rss / 1e6:.0f} MB"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]), [".", *sys.argv[3:]])
