"""`train` on 10 labels per class, then `distill`, scored on 40 images per class that neither saw.

    python -m benchmarks.distill CLASS_FOLDERS SEED [--nouse_names]

The folder's other images are the unlabelled inputs.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import keras_ensembles

_LABELLED, _SCORED = 10, 40


def split(source: Path, folder: Path, seed: int) -> None:
    for own in sorted(path for path in source.iterdir() if path.is_dir()):
        paths = np.random.RandomState(seed).permutation(sorted(own.iterdir()))
        parts = np.split(paths, [_LABELLED, _LABELLED + _SCORED])
        for name, part in zip(("labelled", "scored", "unlabelled"), parts, strict=True):
            (place := folder / name / own.name).mkdir(parents=True)
            for path in part:
                (place / path.name).write_bytes(path.read_bytes())


def measure(folder: Path, use_names: bool | None) -> str:
    teacher = keras_ensembles.train(folder / "labelled", folder / "teacher", use_names=use_names)
    started = time.perf_counter()
    student = teacher.distill(folder / "unlabelled", folder / "student")
    seconds, compared = time.perf_counter() - started, student.metrics["distillation"]
    student.export(
        small := folder / "small.tflite", "tflite", quantize=True, inputs=folder / "scored"
    )
    theirs, ours = (run.evaluate(folder / "scored") for run in (teacher, student))
    flagged = student.predict(folder / "scored")["unfamiliar"].mean()
    return (
        f"teacher {theirs['accuracy']:.1%}, student {ours['accuracy']:.1%} with an estimate of "
        f"{student.metrics['accuracy']:.1%}, sets cover {ours['set_coverage']:.1%} with "
        f"{ours['mean_set_size']:.2f} labels, calibration error {ours['calibration_error']:.3f}, "
        f"unfamiliar {flagged:.1%}; {small.stat().st_size / 1e6:.1f} MB quantized; "
        f"{seconds:.0f} s; {compared}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        split(Path(sys.argv[1]), Path(scratch), int(sys.argv[2]))
        print(measure(Path(scratch), False if "--nouse_names" in sys.argv else None))
