"""Measures how long the labelling page keeps its user waiting.

    python -m benchmarks.label_page CLASS_FOLDERS

It starts `label` with an empty cache, and times the first grid and its guesses. Once every image
is read, it labels ten grids by the images' folders, and times each next one with its pictures.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx


def main(inputs: Path, scratch: str) -> None:
    classes = ",".join(sorted(path.name for path in inputs.iterdir()))
    command = [sys.executable, "-m", "keras_ensembles", "label", f"--inputs={inputs}", "--port=0"]
    command += [f"--classes={classes}", f"--output={scratch}/labels.csv"]
    environment = os.environ | {"KERAS_ENSEMBLES_CACHE": scratch}
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        address = next(filter(None, (re.search(r"http://[\d.]+:\d+", x) for x in process.stdout)))
        client = httpx.Client(base_url=address[0], timeout=60, trust_env=False)

        def wait_for(what: str, condition: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
            while not condition(state := client.get("/state").json()):
                time.sleep(0.5)
            print(f"{what} after {time.perf_counter() - started:.0f} s", flush=True)
            return state

        try:
            wait_for("The first grid", lambda state: state["grid"])
            grid = wait_for("Its guesses", lambda state: not state["guessing"])["grid"]
            print(sum(x["guess"] == Path(x["name"]).parent.name for x in grid), "are right")
            state = wait_for("All read", lambda state: state["read"] == state["total"])
            latencies = []
            for _ in range(10):
                labels = {tile["id"]: Path(tile["name"]).parent.name for tile in state["grid"]}
                sent_at = time.perf_counter()
                state = client.post("/labels", json=labels).json()
                for tile in state["grid"]:
                    client.get(f"/picture/{tile['id']}").raise_for_status()
                latencies.append(f"{time.perf_counter() - sent_at:.2f}")
            print(f"The next grids of {state['total']:,} images: {', '.join(latencies)} s")
        finally:
            process.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), folder)
