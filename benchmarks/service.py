"""Starts `serve`, and sends it 2,000 requests of one input each from 16 clients.

    python -m benchmarks.service RUN_DIR INPUTS

INPUTS is a folder of images or a CSV file. Every answer is compared with `predict`'s.
"""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil

import keras_ensembles

_REQUESTS, _CLIENTS, _INPUTS = 2000, 16, 100


def main(run_dir: str, inputs: Path) -> None:
    ensemble = keras_ensembles.load(run_dir)
    if inputs.is_dir():
        paths = sorted(inputs.rglob("*.*"))[:_INPUTS]
        bodies, expected = [path.read_bytes() for path in paths], ensemble.predict(paths)
    else:
        header, *lines = inputs.read_bytes().splitlines(keepends=True)
        bodies, expected = [header + line for line in lines[:_INPUTS]], ensemble.predict(inputs)
    command = [sys.executable, "-m", "keras_ensembles", "serve", f"--run_dir={run_dir}", "--port=0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address = re.findall(r"http://[\d.:]+", server.stdout.readline())[0]
        client = httpx.Client(base_url=address, timeout=120, trust_env=False)

        def ask(number: int) -> tuple[float, bool, int]:
            started, row = time.perf_counter(), expected.iloc[number % len(bodies)]
            response = client.post("/predict", content=bodies[number % len(bodies)])
            (found,) = response.raise_for_status().json()["predictions"]
            same = all(found[key] == row[key] for key in ("label", "prediction_set", "unfamiliar"))
            same &= abs(found["confidence"] - row["confidence"]) < 1e-3
            return time.perf_counter() - started, same, server.memory_info().rss

        try:
            alone = np.median([ask(number)[0] for number in range(30)])
            started = time.perf_counter()
            with ThreadPoolExecutor(_CLIENTS) as pool:
                seconds, same, memory = np.array(list(pool.map(ask, range(_REQUESTS)))).T
        finally:
            server.terminate()
        rate = _REQUESTS / (time.perf_counter() - started)
    print(
        f"One client: {1000 * alone:.0f} ms. {_CLIENTS} clients: {rate:.0f} requests a second, "
        f"median {1000 * np.median(seconds):.0f} ms, 99% within "
        f"{1000 * np.quantile(seconds, 0.99):.0f} ms. {same.sum():.0f} of {_REQUESTS} answers are "
        f"predict's. MB after 200 and at the end: {memory[200] / 1e6:.0f}, {memory[-1] / 1e6:.0f}."
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
