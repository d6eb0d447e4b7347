"""Measures what it would cost to run the backbones in bfloat16, on a processor that has it.

    python -m benchmarks.bfloat16 RUN_DIR CLASS_FOLDERS

Exports compute in float32, so each label that changes here would differ from an export's.
"""

import sys
import time
from pathlib import Path

import keras_ensembles
from keras_ensembles.encoders.backbones import engines


def main(run_dir, folder):
    labels = {}
    for precision in ("f32", "bf16"):
        engines._PRECISION = precision
        ensemble, started = keras_ensembles.load(run_dir), time.process_time()
        table = ensemble.predict(folder)
        milliseconds = 1000 * (time.process_time() - started) / len(table)
        labels[precision] = table["label"]
        is_right = table["label"] == [Path(path).parent.name for path in table["input"]]
        print(f"{precision}: accuracy {is_right.mean():.2%}, {milliseconds:.0f} core-ms an image")
    print(f"{(labels['f32'] != labels['bf16']).sum()} of {len(table)} labels differ.")


if __name__ == "__main__":
    main(*sys.argv[1:])
