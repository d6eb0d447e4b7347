"""Compares the default for regression with a forest and gradient boosting, on real tables.

    python -m benchmarks.regression FOLDER tuning|final

FOLDER has a CSV file for each table, and `index.csv` with the columns `name`, `target` and `use`.
Each table is cut to 1,250 rows at most, and trained on four fifths of them. Tables of under 600
rows are scored on three different fifths, and the others on one.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks


def predict(table: pd.DataFrame, target: str, is_test: np.ndarray) -> pd.DataFrame:
    """Returns each method's predictions for the test rows, after training on the others."""
    started = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        train_file = Path(folder, "train.csv")
        test_file = Path(folder, "test.csv")
        table[~is_test].to_csv(train_file, index=False)
        table[is_test].to_csv(test_file, index=False)
        settings = Settings(label_column=target, target="number")
        with trained_in_memory(train_file, settings) as fitted:
            predictor = fitted.predictor()
        rows = pd.concat(chunk.all_rows() for chunk in read_chunks(test_file, predictor.schema))
    predictions = pd.DataFrame(predictor.target.columns(predictor.predict_inputs(rows)))
    predictions["seconds"] = time.process_time() - started
    predictions["truth"] = table[target][is_test].to_numpy()
    features = pd.get_dummies(table.drop(columns=target))
    baselines = {
        "forest": RandomForestRegressor(300, random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
    }
    for name, model in baselines.items():
        model.fit(features[~is_test], table[target][~is_test])
        predictions[name] = model.predict(features[is_test])
    return predictions


def measure(path: Path, target: str) -> dict[str, float]:
    table = pd.read_csv(path).dropna(subset=target).sample(frac=1, random_state=0)[:1250]
    fold_of = np.arange(len(table)) % 5
    folds = range(3 if len(table) < 600 else 1)
    results = pd.concat([predict(table, target, fold_of == x) for x in folds], ignore_index=True)
    errors = results[["prediction", "forest", "boosting"]].sub(results["truth"], axis=0)
    rmse = np.sqrt((errors**2).mean())
    tolerance = 1e-6 * results["truth"].abs()
    covered = results["truth"].between(results["lower"] - tolerance, results["upper"] + tolerance)
    return {
        "rows": len(table),
        "to the forest": rmse["prediction"] / rmse["forest"],
        "to boosting": rmse["prediction"] / rmse["boosting"],
        "coverage": covered.mean(),
        "in the top third": covered[results["prediction"].rank(pct=True) > 2 / 3].mean(),
        "core-seconds": results["seconds"].mean(),
    }


def main(folder: Path, use: str) -> None:
    index = pd.read_csv(folder / "index.csv")
    lines = {}
    for name, target in index[index["use"] == use][["name", "target"]].to_numpy():
        lines[name] = measure(folder / f"{name}.csv", target)
        print(name, *(f"{value:.3f}" for value in lines[name].values()), flush=True)
    table = pd.DataFrame(lines).T
    print(table.agg(["median", "mean"]).round(3).to_string())
    ahead = (table[["to the forest", "to boosting"]] < 1).all(axis=1).sum()
    print(f"Ahead of both on {ahead} of {len(table)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
