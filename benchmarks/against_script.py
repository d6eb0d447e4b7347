"""Times whole commands beside `peer_script.py`, from start to exit, with an empty feature cache.

    python3 -m venv peers && peers/bin/pip install torch transformers scikit-learn pillow
    python -m benchmarks.against_script peers/bin/python FOLDER PER_CLASS [OTHER_CHECKOUT]

FOLDER has class folders of JPEG files. The first PER_CLASS of each class are trained on, and the
rest are predicted. Run it on an idle machine, once the weights have been downloaded.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from keras_ensembles.config import machine

_PEER = Path(__file__).with_name("peer_script.py")
_SINGLE_PHOTO_ROUNDS = 3


def split_folder(source, per_class, root):
    for folder in sorted(path for path in source.iterdir() if path.is_dir()):
        for index, path in enumerate(sorted(folder.glob("*.jpg"))):
            destination = root / ("train" if index < per_class else "test") / folder.name
            destination.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, destination)


def timed(command, cache=None, checkout=None):
    """Returns the seconds and the standard output."""
    # The package fetches the tokens of the class names, and the script needs no network.
    variables = {"KERAS_ENSEMBLES_CACHE": str(cache)} if cache else {"HF_HUB_OFFLINE": "1"}
    environment = os.environ | variables
    started = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, done.stdout


def main(peer_python, source, per_class, other_checkout=None):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        split_folder(Path(source), int(per_class), root)

        def peer(command, inputs):
            return timed([peer_python, _PEER, command, inputs, root / "peer.pickle"])

        def package(run_name, checkout=None, train_flags=(), predict_flags=()):
            def run(command, inputs):
                flags = [f"--dataset={inputs}", *train_flags] if command == "train" else []
                flags = flags or [f"--inputs={inputs}", *predict_flags]
                program = [sys.executable, "-m", "keras_ensembles", command]
                if not (cache := root / f"{run_name}-cache").exists():
                    cache.mkdir()
                    (cache / "weights").symlink_to(machine.cache_folder() / "weights")
                return timed([*program, f"--run_dir={root / run_name}", *flags], cache, checkout)

            return run

        ways = {"ours": package("ours"), "the script": peer}
        ways["fast"] = package("fast", train_flags=["--preset=fast"])
        if other_checkout:
            ways["the other checkout"] = package("other", other_checkout)
        results = {
            name: {"train, s": way("train", root / "train")[0]} for name, way in ways.items()
        }
        photo = next((root / "test").rglob("*.jpg"))
        ways["quantized"], results["quantized"] = package("ours", predict_flags=["--quantize"]), {}
        ways["quantized"]("predict", photo)  # The first use makes the 8-bit copies.
        for name, way in ways.items():
            seconds, output = way("predict", root / "test")
            table = pd.read_csv(io.StringIO(output))
            is_right = table["label"] == [Path(path).parent.name for path in table["input"]]
            results[name] |= {"images/s": len(table) / seconds, "accuracy": 100 * is_right.mean()}
        rounds = [
            {name: way("predict", photo)[0] for name, way in ways.items()}
            for _ in range(_SINGLE_PHOTO_ROUNDS)
        ]
    table = pd.DataFrame(results).T.assign(**{"one photo, s": pd.DataFrame(rounds).median()})
    print(table.round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
