"""Scores the default beside MiniRocket, on the eight sets of signals that ship with `aeon`.

    python3 -m venv peers && peers/bin/pip install aeon
    python -m benchmarks.signals peers/bin/python

It leaves the sets where the scorecard finds them. Times are of the processor, from fitting to the
test split's labels, once the libraries have been imported.
"""

import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import keras_ensembles
from keras_ensembles.config import machine

_PEER = Path(__file__).with_name("peer_minirocket.py")
_SEEDS = 2


def main(peer_python):
    folder = machine.cache_folder() / "scorecard" / "signals"
    command = [peer_python, _PEER, folder, str(_SEEDS)]
    output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    table = pd.read_json(io.StringIO(output), lines=True)
    keras_ensembles.DeepEnsembleClassifier().fit(np.eye(10), np.arange(10) % 2)

    def ours(run):
        arrays, started_at = np.load(Path(folder, f"{run['set']}.npz")), time.process_time()
        estimator = keras_ensembles.DeepEnsembleClassifier(
            input_kind="signal", random_state=run["seed"]
        ).fit(arrays["x_train"], arrays["y_train"])
        accuracy = estimator.score(arrays["x_test"], arrays["y_test"])
        return pd.Series({"ours": accuracy, "our seconds": time.process_time() - started_at})

    table = table.join(table.apply(ours, axis=1)).set_index(["set", "seed"])
    print(table.round(3).to_string(), table.mean().round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
