"""How often a table's batch of 100 rows is reported, with and without a column in another unit.

    python -m benchmarks.shifted_tables

The sets come with scikit-learn. Half of each is trained on, and batches are drawn 20 times from the
rest. The column is the one that a forest finds most important.
"""

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.inspection.drift import DriftDetector
from keras_ensembles.runs.training import trained_in_memory


def report(name: str, rows: np.ndarray, labels: np.ndarray) -> None:
    random = np.random.RandomState(0)
    old, new = np.array_split(random.permutation(len(rows))[:1000], 2)
    with trained_in_memory((rows[old], labels[old]), Settings(networks=False)) as fitted:
        predictor = fitted.predictor()
    column = (
        RandomForestRegressor(20, random_state=0).fit(rows, labels).feature_importances_.argmax()
    )

    def reported(factor: float, skew: float = 1.0) -> int:
        chances, count = np.where(labels[new] > np.median(labels[new]) - 0.5, skew, 1.0), 0
        for _ in range(20):
            drawn = rows[random.choice(new, 100, replace=False, p=chances / chances.sum())]
            drawn[:, column] *= factor
            raw, batch = next(read_chunks(drawn, predictor.schema)).raw, DriftDetector(predictor)
            batch.add(
                raw, encoded := predictor.preprocessor.encode(raw), predictor.predict(encoded)
            )
            count += bool(batch.differences())
        return count

    print(
        f"{name}: as it is {reported(1)}, skewed {reported(1, 0.1)}, times 2.54 {reported(2.54)}, "
        f"times 0.45 {reported(0.45)}, of 20."
    )


if __name__ == "__main__":
    report("breast cancer", *datasets.load_breast_cancer(return_X_y=True))
    report("digits", *datasets.load_digits(return_X_y=True))
    report("diabetes", *datasets.load_diabetes(return_X_y=True, scaled=False))
