"""Runs `aeon`'s MiniRocket on the eight sets that ship with it, and saves them as `.npz` files.

    python peer_minirocket.py FOLDER SEEDS

Shorter series are padded with NaN in the files, and with zeros for MiniRocket. It prints a line of
JSON for each set and seed. The times leave out Numba's compilation.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.datasets import load_classification

SETS = (
    "ACSF1 ArrowHead GunPoint ItalyPowerDemand OSULeaf PickupGestureWiimoteZ BasicMotions "
    "JapaneseVowels"
)


def padded(series, length):
    return np.stack(
        [np.pad(x, [(0, 0), (0, length - x.shape[1])], constant_values=np.nan) for x in series]
    )


(folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
for name in SETS.split():
    (old, old_labels), (new, new_labels) = (load_classification(name, x) for x in ("train", "test"))
    length = max(x.shape[1] for x in (*old, *new))
    old, new = padded(old, length), padded(new, length)
    arrays = {"x_train": old.swapaxes(1, 2), "x_test": new.swapaxes(1, 2)}
    np.savez(folder / f"{name}.npz", y_train=old_labels, y_test=new_labels, **arrays)
    old, new = np.nan_to_num(old), np.nan_to_num(new)
    MiniRocketClassifier(n_kernels=84).fit(old, old_labels).predict(new[:2])
    for seed in range(int(sys.argv[2])):
        started_at = time.process_time()
        classifier = MiniRocketClassifier(random_state=seed).fit(old, old_labels)
        record = {"set": name, "seed": seed, "accuracy": classifier.score(new, new_labels)}
        print(json.dumps(record | {"seconds": time.process_time() - started_at}))
