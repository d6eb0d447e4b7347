"""Trains on 10 labels per class, distills that run, and scores both on 40 other images per class.

    python -m benchmarks.distill CLASS_FOLDERS SEED [--nouse_names]

The folder's other images are the unlabelled inputs.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import keras_ensembles

_LABELLED_PER_CLASS = 10
_TEST_PER_CLASS = 40


def split(source: Path, folder: Path, seed: int) -> None:
    """Copies the images into the folders `labelled`, `test` and `unlabelled`."""
    for class_folder in sorted(path for path in source.iterdir() if path.is_dir()):
        paths = np.random.RandomState(seed).permutation(np.array(sorted(class_folder.iterdir())))
        parts = np.split(paths, [_LABELLED_PER_CLASS, _LABELLED_PER_CLASS + _TEST_PER_CLASS])
        for name, part in zip(("labelled", "test", "unlabelled"), parts, strict=True):
            destination = folder / name / class_folder.name
            destination.mkdir(parents=True)
            for path in part:
                (destination / path.name).write_bytes(path.read_bytes())


def measure(folder: Path, use_names: bool | None) -> str:
    teacher = keras_ensembles.train(folder / "labelled", folder / "teacher", use_names=use_names)
    started = time.perf_counter()
    student = teacher.distill(folder / "unlabelled", folder / "student")
    seconds = time.perf_counter() - started
    test = folder / "test"
    export = folder / "small.tflite"
    student.export(export, "tflite", quantize=True, inputs=test)
    teacher_accuracy = teacher.evaluate(test)["accuracy"]
    metrics = student.evaluate(test)
    flagged = student.predict(test)["unfamiliar"].mean()
    return (
        f"teacher {teacher_accuracy:.1%}, student {metrics['accuracy']:.1%} with an estimate of "
        f"{student.metrics['accuracy']:.1%}, sets cover {metrics['set_coverage']:.1%} with "
        f"{metrics['mean_set_size']:.2f} labels, "
        f"calibration error {metrics['calibration_error']:.3f}, unfamiliar {flagged:.1%}; "
        f"{export.stat().st_size / 1e6:.1f} MB quantized; "
        f"{seconds:.0f} s; {student.metrics['distillation']}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        split(Path(sys.argv[1]), Path(scratch), int(sys.argv[2]))
        print(measure(Path(scratch), False if "--nouse_names" in sys.argv else None))
