"""Counts how often drift is reported for 100 rows, with and without a column in another unit.

    python -m benchmarks.shifted_tables

The tables come with scikit-learn. Half of each is trained on, and 20 batches are drawn from the
rest. The column is the one that a forest finds most important.
"""

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.prediction.drift import DriftDetector


def report(name: str, rows: np.ndarray, labels: np.ndarray) -> None:
    random = np.random.RandomState(0)
    train, test = np.array_split(random.permutation(len(rows))[:1000], 2)
    with trained_in_memory((rows[train], labels[train]), Settings(networks=False)) as fitted:
        predictor = fitted.predictor()
    forest = RandomForestRegressor(20, random_state=0).fit(rows, labels)
    column = forest.feature_importances_.argmax()

    def reported(factor: float, skew: float = 1.0) -> int:
        """Counts the reports when the column is scaled, and high labels are reweighted."""
        weights = np.where(labels[test] > np.median(labels[test]) - 0.5, skew, 1.0)
        count = 0
        for _ in range(20):
            batch = rows[random.choice(test, 100, replace=False, p=weights / weights.sum())]
            batch[:, column] *= factor
            inputs = next(read_chunks(batch, predictor.schema)).all_rows()
            features = predictor.preprocessor.encode(inputs)
            detector = DriftDetector(predictor)
            detector.add(inputs, features, predictor.predict(features))
            count += bool(detector.differences())
        return count

    print(
        f"{name}: as it is {reported(1)}, skewed {reported(1, 0.1)}, times 2.54 {reported(2.54)}, "
        f"times 0.45 {reported(0.45)}, of 20."
    )


if __name__ == "__main__":
    report("breast cancer", *datasets.load_breast_cancer(return_X_y=True))
    report("digits", *datasets.load_digits(return_X_y=True))
    report("diabetes", *datasets.load_diabetes(return_X_y=True, scaled=False))
