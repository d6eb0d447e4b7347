"""How well the 90% sets cover a rare class, and how large that makes them. Ten seeds of each set.

    python -m benchmarks.rare_classes

The sets come with scikit-learn. Half of each is trained on, with its first class cut to one row in
twelve or to half its usual size if that is less. The other half is scored.
"""

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.runs.training import trained_in_memory


def figures(rows: np.ndarray, labels: np.ndarray, seed: int) -> list[float]:
    """The rare examples, the sizes of our sets and of those by one threshold, and coverages."""
    old, new, given, truths = train_test_split(
        rows, labels, test_size=0.5, stratify=labels, random_state=seed
    )
    rare = min(sum(given != 0) // 11, sum(given == 0) // 2)
    kept = (given != 0) | (np.cumsum(given == 0) <= rare)
    with trained_in_memory((old[kept], given[kept]), Settings(seed=seed)) as fitted:
        predictor = fitted.predictor()
    found = predictor.predict_inputs(next(read_chunks(new, predictor.schema)).raw)
    threshold = np.quantile(predictor.target.calibration.truths, 0.1)
    pooled = found["scores"] >= np.minimum(threshold, found["scores"].max(axis=1, keepdims=True))
    own = found["prediction_set"]
    covered = [own[truths == label, label].mean() for label in np.unique(labels)]
    return [
        rare,
        own.sum(axis=1).mean(),
        pooled.sum(axis=1).mean(),
        pooled[truths == 0, 0].mean(),
        *covered,
    ]


if __name__ == "__main__":
    diabetes, progress = datasets.load_diabetes(return_X_y=True)
    sets = {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "diabetes, worst third": (diabetes, (progress < np.quantile(progress, 2 / 3)).astype(int)),
    }
    for name, data in sets.items():
        rare, size, pooled_size, pooled, *covered = np.mean(
            [figures(*data, n) for n in range(10)], 0
        )
        print(
            f"{name}: {rare:.0f} rare examples. The classes' coverage is {np.round(covered, 3)}, "
            f"with {size:.2f} labels. One threshold gives the rare one {pooled:.3f}, with "
            f"{pooled_size:.2f}.",
            flush=True,
        )
