"""Starts `serve`, and sends it requests of one input each from 16 clients.

    python -m benchmarks.service RUN_DIR INPUTS [OTHER_CHECKOUT]

INPUTS is a folder of images or a CSV file, whose rows go as CSV and as JSON. Every prediction is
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

_CLIENTS = 16
_INPUTS = 100
_ROUNDS = 3
_SECONDS = 5
_COMPARED = ("label", "prediction_set", "unfamiliar")


@contextlib.contextmanager
def server(checkout: str, run_dir: Path) -> Iterator[tuple[str, psutil.Popen]]:
    command = [sys.executable, "-m", "keras_ensembles", "serve", f"--run_dir={run_dir}", "--port=0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=checkout) as process:
        try:
            yield re.findall(r"http://([\d.:]+)", process.stdout.readline())[0], process
        finally:
            process.terminate()


def sample(address: str, kind: str, cases: list[tuple[bytes, dict]]) -> tuple[float, float, int]:
    """Returns the requests a second, the median latency in ms, and the number of mismatches."""
    turns = itertools.cycle(cases)
    started = time.perf_counter()

    def client(_: int) -> list[tuple[float, bool]]:
        connection = http.client.HTTPConnection(address)
        results = []
        while (sent_at := time.perf_counter()) < started + _SECONDS:
            body, row = next(turns)
            connection.request("POST", "/predict", body, {"Content-Type": kind})
            (prediction,) = json.load(connection.getresponse())["predictions"]
            same = all(prediction[key] == row[key] for key in _COMPARED)
            same &= abs(prediction["confidence"] - row["confidence"]) < 1e-3
            results.append((time.perf_counter() - sent_at, not same))
        return results

    with ThreadPoolExecutor(_CLIENTS) as pool:
        latencies, mismatches = zip(
            *itertools.chain(*pool.map(client, range(_CLIENTS))), strict=True
        )
    rate = len(latencies) / (time.perf_counter() - started)
    return rate, 1000 * statistics.median(latencies), sum(mismatches)


def main(run_dir: Path, inputs: Path, checkouts: list[str]) -> None:
    examples: Any = sorted(inputs.rglob("*.*"))[:_INPUTS] if inputs.is_dir() else inputs
    expected = keras_ensembles.load(run_dir).predict(examples).to_dict("records")
    if inputs.is_dir():
        kinds = {"image/*": [path.read_bytes() for path in examples]}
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
            rounds = [
                [sample(address, kind, cases) for address, _ in servers] for _ in range(_ROUNDS)
            ]
            for index, checkout in enumerate(checkouts):
                rates, latencies, mismatches = zip(*(each[index] for each in rounds), strict=True)
                ratio = statistics.median(each[0][0] / each[index][0] for each in rounds)
                print(
                    f"{kind} from {checkout}: {statistics.median(rates):.0f} a second "
                    f"({ratio:.1f}×), median latency {statistics.median(latencies):.0f} ms, "
                    f"{sum(mismatches)} predictions differ, "
                    f"{servers[index][1].memory_info().rss / 1e6:.0f} MB"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]), [".", *sys.argv[3:]])
