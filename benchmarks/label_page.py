"""Measures how long the labelling page keeps its user waiting.

    python -m benchmarks.label_page CLASS_FOLDERS

It starts `label` with an empty cache, and times the first batch and its guesses. Once every image
is read, it labels ten batches by the images' folders. It times each save, and each next batch with
its pictures.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import httpx

Fetch = Callable[[], dict[str, Any]]


def _label(item: dict[str, Any]) -> list[str]:
    return [Path(item["name"]).parent.name]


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

        def wait_for(what: str, fetch: Fetch, is_waiting: str) -> dict[str, Any]:
            while (result := fetch())[is_waiting]:
                time.sleep(0.5)
            print(f"{what} after {time.perf_counter() - started:.0f} s", flush=True)
            return result

        def state() -> dict[str, Any]:
            return dict(client.get("/state").json())

        def batch(keep: Sequence[str] = ()) -> dict[str, Any]:
            return dict(client.post("/batch", json={"keep": keep}).json())

        try:
            ids = [item["id"] for item in wait_for("The first batch", batch, "is_waiting")["items"]]
            wait_for("Its guesses", state, "is_guessing")
            items = batch(ids)["items"]
            print(sum(item["guess"] == _label(item) for item in items), "are right")
            last = wait_for("All read", state, "is_reading")
            saves, batches = [], []
            for number in range(10):
                changes = [{"id": x["id"], "before": None, "after": _label(x)} for x in items]
                action = {"type": "label", "id": str(number), "file": last["file"], "text": ""}
                action |= {"changes": changes, "multi_label": False}
                sent_at = time.perf_counter()
                client.post("/actions", json=action).raise_for_status()
                saves.append(f"{(saved_at := time.perf_counter()) - sent_at:.3f}")
                for item in (items := batch()["items"]):
                    client.get(f"/picture/{item['id']}").raise_for_status()
                batches.append(f"{time.perf_counter() - saved_at:.2f}")
            print(f"The saves: {', '.join(saves)} s")
            print(f"The next batches of {last['total']:,} images: {', '.join(batches)} s")
        finally:
            process.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), folder)
