"""Scores `--max_size=30MB` beside the default, and measures its quantized export.

    python -m benchmarks.max_size FOLDER [FOLDER ...]

Each folder has class folders. Up to 50 images of each class are trained on, and up to 40 others
are scored.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import keras_ensembles

_TRAIN_SIZE, _TEST_SIZE = 50, 40


def measure(folder, scratch):
    by_class = [sorted(path.iterdir()) for path in sorted(folder.iterdir()) if path.is_dir()]
    train = [path for paths in by_class for path in paths[:_TRAIN_SIZE]]
    test = [path for paths in by_class for path in paths[-_TEST_SIZE:]]
    examples = [np.asarray(Image.open(x)) for x in train], [x.parent.name for x in train]
    labels = np.array([path.parent.name for path in test])

    default = keras_ensembles.train(examples, scratch / "default")
    small = keras_ensembles.train(examples, scratch / "small", max_size="30MB")
    small.export(path := scratch / "small.tflite", "tflite", quantize=True, inputs=train[::8])
    run = tf.lite.Interpreter(str(path)).get_signature_runner()
    indices = [run(images=np.asarray(Image.open(x))[None])["label_index"][0] for x in test]
    accuracies = {
        "default": np.mean(default.predict(test)["label"] == labels),
        "--max_size": np.mean(small.predict(test)["label"] == labels),
        "its export": np.mean(np.array(small.class_names)[indices] == labels),
    }
    figures = ", ".join(f"{name} {100 * value:.1f}" for name, value in accuracies.items())
    print(f"{folder.name}: {figures}; {path.stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(name), Path(scratch))
