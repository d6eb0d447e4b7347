"""Scores multi-label and regression runs on photos, beside linear models on each backbone.

    python -m benchmarks.leaves LABELS.csv

The table has `path`, a column of 0 and 1 for each label, and `severity`. A random half is trained
on, and the other half is scored.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import average_precision_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Features
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.encoders.backbones.encoder import DEFAULT_BACKBONES
from keras_ensembles.planning.steps import no_progress
from keras_ensembles.prediction.predictor import Predictor


def _train(path: Path, **settings: object) -> Predictor:
    with trained_in_memory(path, Settings.from_keywords(settings)) as fitted:
        return fitted.predictor()


def _encode(predictor: Predictor, paths: list[Path]) -> Features:
    rows = pd.concat(chunk.all_rows() for chunk in read_chunks(paths, predictor.schema))
    return predictor.preprocessor.encode(rows, no_progress)


def main(path: Path, scratch: Path) -> None:
    table = pd.read_csv(path).sample(frac=1, random_state=0)
    table["path"] = [path.parent.absolute() / name for name in table["path"]]
    labels = list(table.columns.difference(["path", "severity"]))
    half = len(table) // 2
    train, test = table[:half], table[half:]
    train_file = scratch / "train.csv"
    train.to_csv(train_file, index=False)

    # Columns beside an image are inputs, so each run must leave out the other run's targets.
    classifier = _train(train_file, label_columns=labels, ignore_columns=["severity"])
    regressor = _train(train_file, label_column="severity", target="number", ignore_columns=labels)
    scores = classifier.predict(_encode(classifier, list(test["path"])))["scores"]
    scores = pd.DataFrame(scores, columns=classifier.target.names)[labels]
    regression = regressor.predict(_encode(regressor, list(test["path"])))
    predictions = {"ours": (scores, regression["prediction"])}

    # The default may drop backbones or add patch members, so a third run supplies every backbone.
    plain = _train(
        train_file, label_columns=labels, ignore_columns=["severity"], backbone=DEFAULT_BACKBONES
    )
    features = _encode(plain, list(table["path"]))
    last_layers = {block.source: block for block in plain.preprocessor.blocks}
    for backbone, block in last_layers.items():
        train_inputs, test_inputs = np.split(features[block.name], [half])
        logistic = LogisticRegressionCV(Cs=np.geomspace(1e-3, 1, 4), cv=3, scoring="neg_log_loss")
        one_vs_rest = make_pipeline(StandardScaler(), OneVsRestClassifier(logistic))
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1, 1e4, 9)))
        predictions[backbone] = (
            one_vs_rest.fit(train_inputs, train[labels]).predict_proba(test_inputs),
            ridge.fit(train_inputs, train["severity"]).predict(test_inputs),
        )

    for name, (scores, severities) in predictions.items():
        precision = average_precision_score(test[labels], scores)
        rmse = root_mean_squared_error(test["severity"], severities)
        print(f"{name}: {precision:.1%}, RMSE {rmse:.3f}")
    coverage = test["severity"].between(regression["lower"], regression["upper"]).mean()
    print(f"The intervals cover {coverage:.1%}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
