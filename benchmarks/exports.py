"""Each format against `predict` on real inputs, in a Python that lacks this package.

    python3 -m venv runtimes && runtimes/bin/pip install tensorflow ai-edge-litert onnxruntime
    python -m benchmarks.exports runtimes/bin/python RUN_DIR INPUTS

INPUTS is a folder of images of one size, or a CSV file. The first 500 are used.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import keras_ensembles
from keras_ensembles.encoders.column_signatures import input_names

_COUNT = 500
_WAYS = (("saved_model", False), ("onnx", False), ("tflite", False), ("tflite", True))


def as_a_client_has_them(run_dir: Path, inputs: Path) -> tuple[object, dict[str, np.ndarray]]:
    """What `predict` is given, and the export's arguments."""
    if inputs.is_dir():
        paths = sorted(inputs.rglob("*.*"))[:_COUNT]
        return paths, {"images": np.stack([Image.open(path).convert("RGB") for path in paths])}
    fitted = json.loads((run_dir / "config.json").read_text("utf-8"))["preprocessing"]
    cells = pd.read_csv(inputs, dtype=str, keep_default_na=False, nrows=_COUNT)
    return cells, {
        name: pd.to_numeric(cells[column], errors="coerce").to_numpy(np.float32)
        if column in fitted["numbers"]
        else cells[column].to_numpy(str)
        for column, name in input_names([*fitted["numbers"], *fitted["categories"]]).items()
    }


def main(python: str, run_dir: Path, inputs: Path, folder: Path) -> None:
    ensemble, (given, arrays) = keras_ensembles.load(run_dir), as_a_client_has_them(run_dir, inputs)
    np.savez(folder / "inputs.npz", **arrays)
    names, rows = ensemble.class_names, ensemble.predict(given).itertuples()
    expected = [
        [names.index(row.label), [name in row.prediction_set for name in names], row.unfamiliar]
        for row in rows
    ]
    for format, quantize in _WAYS:
        title, path = format + " --quantize" * quantize, folder / f"{format}{quantize}"
        try:
            ensemble.export(path, format, quantize=quantize, inputs=given[:32])
        except keras_ensembles.InputError as error:
            print(f"{title:<18} refused: {error}")
            continue
        client = [python, "-I", Path(__file__).with_name("export_client.py")]
        done = subprocess.run(
            [*client, format, path, folder / "inputs.npz"], stdout=subprocess.PIPE, check=True
        )
        found = json.loads(done.stdout)
        pairs = zip(found["answers"], expected, strict=True)
        labels, sets, flags = np.mean(
            [[a == b for a, b in zip(*pair, strict=True)] for pair in pairs], 0
        )
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        print(
            f"{title:<18} of {len(expected)}: labels {labels:.1%}, sets {sets:.1%}, unfamiliar "
            f"{flags:.1%}; {size / 1e6:.1f} MB; {1000 * found['seconds']:.1f} ms for one",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), Path(scratch))
