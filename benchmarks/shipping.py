"""Times a pre-trained run's features and its export, in this checkout and in another.

    python -m benchmarks.shipping RUN_DIR IMAGES OTHER_CHECKOUT

Train the run with the older checkout, since a release refuses a newer run folder. Each checkout
gets a new process, and they take turns twice.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_IMAGES = 96


def seconds(run_dir: str, images: str) -> dict[str, float]:
    import keras_ensembles

    ensemble = keras_ensembles.load(run_dir)
    paths = sorted(Path(images).rglob("*.*"))[:_IMAGES]
    timings = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, work in {
            "export": lambda: ensemble.export(folder),
            "warm-up": lambda: ensemble.predict(paths[:9]),
            f"{_IMAGES} images": lambda: ensemble.predict(paths),
            "one image": lambda: ensemble.predict(paths[:1]),
        }.items():
            started = time.perf_counter()
            work()
            timings[name] = time.perf_counter() - started
    return timings


def main(run_dir: Path, images: Path, other: str) -> None:
    def timed(checkout: str) -> dict[str, float]:
        environment = os.environ | {"PYTHONPATH": checkout, "TF_ENABLE_ONEDNN_OPTS": "1"}
        command = [sys.executable, "-P", __file__, str(run_dir), str(images)]
        return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])

    for _ in range(2):
        ours = timed(".")
        theirs = timed(other)
        for name in (name for name in ours if name != "warm-up"):
            ratio = theirs[name] / ours[name]
            print(
                f"{name}: {ours[name]:.2f} s against {theirs[name]:.2f}, {ratio:.2f}×", flush=True
            )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(seconds(*sys.argv[1:])))
    else:
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
