"""Runs one export on saved inputs, with that format's runtime and nothing of this package.

It prints the labels, sets and flags as JSON, with the median seconds for one input.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np


def runner(format: str, path: str) -> Callable[..., dict[str, Any]]:
    if format == "tflite":
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(path, num_threads=2).get_signature_runner()
    if format == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        return lambda **given: dict(zip(names, session.run(None, given), strict=True))
    import tensorflow as tf

    return tf.saved_model.load(path).signatures["serving_default"]


if __name__ == "__main__":
    run, inputs = runner(*sys.argv[1:3]), dict(np.load(sys.argv[3]))
    answers, seconds = [], []
    for row in range(len(next(iter(inputs.values())))):
        started = time.perf_counter()
        found = run(**{name: values[row : row + 1] for name, values in inputs.items()})
        seconds.append(time.perf_counter() - started)
        keys = ("label_index", "prediction_set", "unfamiliar")
        answers.append([np.asarray(found[key])[0].tolist() for key in keys])
    print(json.dumps({"answers": answers, "seconds": statistics.median(seconds)}))
