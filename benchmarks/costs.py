"""Compares `--costs` with scikit-learn's `TunedThresholdClassifierCV` on a random forest.

    python -m benchmarks.costs UCI_FOLDER [SET ...]

Missing the rare class costs 10, and a false alarm 1. Each of five seeds trains on a stratified
sample of up to 1,000 rows, at most half of the set, and the cost is the mean on the other rows.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

import keras_ensembles

_SETS = ("bank", "ozone", "cardiotocography-3clases")
_SEEDS = 5
_COST_OF_A_MISS = 10


def mean_cost(is_rare, is_flagged):
    is_rare, is_flagged = np.asarray(is_rare, bool), np.asarray(is_flagged, bool)
    return np.mean(_COST_OF_A_MISS * (is_rare & ~is_flagged) + (~is_rare & is_flagged))


def measure(folder, name):
    table = pd.read_csv(next(Path(folder, name).glob("*_R.dat")), sep="\t", index_col=0)
    rows, classes = table.iloc[:, :-1], table.iloc[:, -1]
    is_rare = classes == classes.value_counts().idxmin()
    for seed in range(_SEEDS):
        train, test, train_labels, test_labels = train_test_split(
            rows, is_rare, train_size=min(1000, len(rows) // 2), stratify=is_rare, random_state=seed
        )
        forest = TunedThresholdClassifierCV(
            RandomForestClassifier(random_state=seed),
            scoring=make_scorer(mean_cost, greater_is_better=False),
            random_state=seed,
        ).fit(train, train_labels)
        with tempfile.TemporaryDirectory() as run_dir:
            labelled = train.assign(label=np.where(train_labels, "rare", "common"))
            ensemble = keras_ensembles.train(labelled, run_dir, seed=seed)
            found = ensemble.predict(test, costs={("rare", "common"): _COST_OF_A_MISS})
        yield {
            "set": f"{name} ({is_rare.mean():.0%} rare)",
            "decision": mean_cost(test_labels, found["decision"] == "rare"),
            "tuned forest": mean_cost(test_labels, forest.predict(test)),
            "likeliest label": mean_cost(test_labels, found["label"] == "rare"),
        }


if __name__ == "__main__":
    names = sys.argv[2:] or _SETS
    results = pd.DataFrame(row for name in names for row in measure(sys.argv[1], name))
    print(results.round(3).to_string(index=False))
    print(results.groupby("set").mean().round(3).to_string())
