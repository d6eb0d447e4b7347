"""Plants effects in generated tables, and counts how often the intervals of `effects` hold them.

python -m benchmarks.effects
"""

import itertools
import tempfile
import time
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

import keras_ensembles
from keras_ensembles.fitting import importance

SHAPES = {
    "linear": lambda x: 0.7 * x,
    "threshold": lambda x: 1.5 * (x > 0.3),
    "U-shaped": lambda x: 0.6 * x**2,
    "none": lambda x: 0 * x,
    "treatment": lambda x: 0.8 * (x == "drug"),
}
SEEDS = range(3)


def inputs(rows, random):
    """The first two columns are correlated, and the treatment is assigned at random."""
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=list(SHAPES)[:4])
    table["threshold"] = 0.4 * table["linear"] + 0.9 * table["threshold"]
    return table.round(3).assign(treatment=random.choice(["drug", "placebo"], rows))


def mean_outcome(table, target):
    total = sum(shape(table[name]) for name, shape in SHAPES.items())
    return total if target == "number" else special.expit(total - 2)


def measure(target, rows, seed):
    random = np.random.default_rng([seed, rows])
    table, population = inputs(rows, random), inputs(20_000, random)
    mean, spent = mean_outcome(table, target), []
    labels = (
        mean + random.normal(size=rows) if target == "number" else 1 * (random.random(rows) < mean)
    )

    def timed(*arguments, function=importance.effect_arrays):
        started_at = time.perf_counter()
        arrays = function(*arguments)
        spent.append(time.perf_counter() - started_at)
        return arrays

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(importance, "effect_arrays", timed),
    ):
        started_at = time.perf_counter()
        ensemble = keras_ensembles.train(
            table.assign(label=labels), folder, target=target, seed=seed
        )
        seconds = time.perf_counter() - started_at
        effects = ensemble.effects(None if target == "number" else 1)
    pairs = zip(effects["column"], effects["value"], strict=True)
    truth = pd.Series([mean_outcome(population.assign(**{k: x}), target).mean() for k, x in pairs])
    holds = truth.between(effects["low"], effects["high"]).groupby(effects["column"]).mean()
    is_treatment = effects["column"] == "treatment"
    found, true = (x[is_treatment].diff().iloc[-1] for x in (effects["prediction"], truth))
    return {
        **holds,
        "treatment found / true": found / true,
        "added time": spent[0] / (seconds - spent[0]),
    }


def main():
    cases = list(itertools.product(("number", "class"), (200, 1500), SEEDS))
    index = pd.MultiIndex.from_tuples(cases, names=("target", "rows", "seed"))
    table = pd.DataFrame([measure(*case) for case in cases], index)
    print(table.round(2).to_string(), table.groupby("rows").mean().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
