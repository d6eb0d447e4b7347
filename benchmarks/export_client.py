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
        return lambda **arguments: dict(zip(names, session.run(None, arguments), strict=True))
    import tensorflow as tf

    return tf.saved_model.load(path).signatures["serving_default"]


if __name__ == "__main__":
    run = runner(*sys.argv[1:3])
    inputs = dict(np.load(sys.argv[3]))
    predictions = []
    seconds = []
    for row in range(len(next(iter(inputs.values())))):
        started = time.perf_counter()
        outputs = run(**{name: values[row : row + 1] for name, values in inputs.items()})
        seconds.append(time.perf_counter() - started)
        keys = ("label_index", "prediction_set", "unfamiliar")
        predictions.append([np.asarray(outputs[key])[0].tolist() for key in keys])
    print(json.dumps({"predictions": predictions, "seconds": statistics.median(seconds)}))
