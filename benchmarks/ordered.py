"""Scores real ordered targets with and without their order, beside a rounded linear regression.

    python -m benchmarks.ordered FOLDER

FOLDER holds the scorecard's archives. Each seed trains on up to 200 rows, and scores the others.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import keras_ensembles
from benchmarks.scorecard.__main__ import unpacked
from benchmarks.scorecard.catalogue import CATALOGUE
from keras_ensembles.planning.recipes.tuned_tables import TunedTables
from keras_ensembles.targets.orders import find_order

SEEDS = range(3)


def measure(old, new):
    names = sorted(set(old["label"].astype(str)) | set(new["label"].astype(str)))
    rank_of = dict(zip(names, find_order(names).ranks, strict=True))
    old_ranks, new_ranks = (x["label"].astype(str).map(rank_of).to_numpy() for x in (old, new))
    inputs = pd.get_dummies(pd.concat([old, new]).drop(columns="label"), dtype=float)
    inputs = inputs.fillna(inputs.mean()).to_numpy()
    linear = LinearRegression().fit(inputs[: len(old)], old_ranks).predict(inputs[len(old) :])
    found = {"rounded linear": linear.round().clip(0, len(names) - 1)}
    for name, uses_order in (("default", True), ("without the order", False)):
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(TunedTables, "uses_order", uses_order),
        ):
            labels = keras_ensembles.train(old, folder, target="class").predict(new)["label"]
        found[name] = labels.map(rank_of).to_numpy()
    steps = {name: np.abs(ranks - new_ranks) for name, ranks in found.items()}
    return {("steps", k): x.mean() for k, x in steps.items()} | {
        ("right", k): np.mean(x == 0) for k, x in steps.items()
    }


def main(archives):
    root = unpacked(Path(archives))
    results = {
        (name, seed): measure(*entry.draw(root, entry.sizes[0], seed))
        for name, entry in CATALOGUE.items()
        if entry.family == "Ordered classes"
        for seed in SEEDS
    }
    table = pd.DataFrame(results).T
    print(table.round(3).to_string(), table.groupby(level=0).mean().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
