"""Compares each export format with `predict` on real inputs, in a Python without this package.

    python3 -m venv runtimes && runtimes/bin/pip install tensorflow ai-edge-litert onnxruntime
    python -m benchmarks.exports runtimes/bin/python RUN_DIR INPUTS

INPUTS is a folder of images of one size, or a CSV file of numbers and categories. The first 500
are used.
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
from keras_ensembles.encoders.export_adapter import signature_names

_MAX_INPUTS = 500
# Each pair is a format, and whether it is quantized.
_VARIANTS = (("saved_model", False), ("onnx", False), ("tflite", False), ("tflite", True))


def read_inputs(
    run_dir: Path, inputs: Path
) -> tuple[list[Path] | pd.DataFrame, dict[str, np.ndarray]]:
    """Returns the inputs of `predict`, and the export's arguments as a client would make them."""
    if inputs.is_dir():
        paths = sorted(inputs.rglob("*.*"))[:_MAX_INPUTS]
        images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
        return paths, {"images": np.stack(images)}
    preprocessing = json.loads((run_dir / "config.json").read_text("utf-8"))["preprocessing"]
    cells = pd.read_csv(inputs, dtype=str, keep_default_na=False, nrows=_MAX_INPUTS)
    columns = [*preprocessing["numbers"], *preprocessing["categories"]]
    arguments = {}
    for column, name in zip(columns, signature_names(columns), strict=True):
        if column in preprocessing["numbers"]:
            arguments[name] = pd.to_numeric(cells[column], errors="coerce").to_numpy(np.float32)
        else:
            arguments[name] = cells[column].to_numpy(str)
    return cells, arguments


def main(python: str, run_dir: Path, inputs: Path, folder: Path) -> None:
    ensemble = keras_ensembles.load(run_dir)
    examples, arguments = read_inputs(run_dir, inputs)
    arguments_file = folder / "inputs.npz"
    np.savez(arguments_file, allow_pickle=False, **arguments)
    names = ensemble.class_names
    expected = [
        [names.index(row.label), [name in row.prediction_set for name in names], row.unfamiliar]
        for row in ensemble.predict(examples).itertuples()
    ]
    client = Path(__file__).with_name("export_client.py")
    for format, quantize in _VARIANTS:
        title = f"{format} --quantize" if quantize else format
        path = folder / f"{format}{quantize}"
        try:
            ensemble.export(path, format, quantize=quantize, inputs=examples[:32])
        except keras_ensembles.InputError as error:
            print(f"{title:<18} refused: {error}")
            continue
        output = subprocess.check_output([python, "-I", client, format, path, arguments_file])
        result = json.loads(output)
        pairs = zip(result["predictions"], expected, strict=True)
        matches = [[a == b for a, b in zip(*pair, strict=True)] for pair in pairs]
        labels, sets, flags = np.mean(matches, axis=0)
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        print(
            f"{title:<18} of {len(expected)}: labels {labels:.1%}, sets {sets:.1%}, unfamiliar "
            f"{flags:.1%}; {size / 1e6:.1f} MB; {1000 * result['seconds']:.1f} ms for one",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), Path(scratch))
