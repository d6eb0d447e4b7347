"""Measures how well the 90% prediction sets cover a rare class, and how large that makes them.

    python -m benchmarks.rare_classes

The data sets come with scikit-learn. Half of each is trained on, with its first class cut to one
row in twelve or to half its usual size if that is less. The other half is scored. The results are
means of ten seeds.
"""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.targets.classification import Classification

_SEEDS = 10


def measure(rows: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
    """Compares the class-conditional sets with marginal ones, which have a single threshold."""
    train_rows, test_rows, train_labels, test_labels = train_test_split(
        rows, labels, test_size=0.5, stratify=labels, random_state=seed
    )
    is_rare = train_labels == 0
    rare_examples = min(sum(~is_rare) // 11, sum(is_rare) // 2)
    kept = ~is_rare | (np.cumsum(is_rare) <= rare_examples)
    with trained_in_memory((train_rows[kept], train_labels[kept]), Settings(seed=seed)) as fitted:
        predictor = fitted.predictor()
    outputs = predictor.predict_inputs(next(read_chunks(test_rows, predictor.schema)).all_rows())
    scores = outputs["scores"]
    sets = outputs["prediction_set"]
    assert isinstance(predictor.target, Classification) and predictor.target.calibration
    threshold = np.quantile(predictor.target.calibration.true_class_probabilities, 0.1)
    marginal_sets = scores >= np.minimum(threshold, scores.max(axis=1, keepdims=True))
    return {
        "rare examples": rare_examples,
        "size": sets.sum(axis=1).mean(),
        "marginal size": marginal_sets.sum(axis=1).mean(),
        "marginal coverage": marginal_sets[test_labels == 0, 0].mean(),
        **{f"class {x}": sets[test_labels == x, x].mean() for x in np.unique(labels)},
    }


def main() -> None:
    diabetes, progression = datasets.load_diabetes(return_X_y=True)
    is_mild = progression < np.quantile(progression, 2 / 3)
    tables = {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "diabetes, worst third": (diabetes, is_mild.astype(int)),
    }
    for name, (rows, labels) in tables.items():
        means = pd.DataFrame(measure(rows, labels, seed) for seed in range(_SEEDS)).mean()
        coverages = means.filter(like="class ").to_numpy().round(3)
        print(
            f"{name}: {means['rare examples']:.0f} rare examples. The classes' coverage is "
            f"{coverages}, with {means['size']:.2f} labels. One threshold gives the rare one "
            f"{means['marginal coverage']:.3f}, with {means['marginal size']:.2f}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
