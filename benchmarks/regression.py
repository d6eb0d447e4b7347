"""The default for numbers against a forest and gradient boosting, on real tables.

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

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.runs.training import trained_in_memory


def answers(table: pd.DataFrame, target: str, test: np.ndarray) -> pd.DataFrame:
    """Each method's answers for the `test` rows."""
    started = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        table[~test].to_csv(old := Path(folder, "old.csv"), index=False)
        table[test].to_csv(new := Path(folder, "new.csv"), index=False)
        with trained_in_memory(old, Settings(label_column=target, target="number")) as fitted:
            predictor = fitted.predictor()
        raw = pd.concat(chunk.raw for chunk in read_chunks(new, predictor.schema))
    found = pd.DataFrame(predictor.target.columns(predictor.predict_inputs(raw)))
    found["seconds"], found["truth"] = time.process_time() - started, table[target][test].to_numpy()
    rows = pd.get_dummies(table.drop(columns=target))
    rivals = {
        "forest": RandomForestRegressor(300, random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
    }
    for name, model in rivals.items():
        found[name] = model.fit(rows[~test], table[target][~test]).predict(rows[test])
    return found


def figures(path: Path, target: str) -> dict[str, float]:
    table = pd.read_csv(path).dropna(subset=target).sample(frac=1, random_state=0)[:1250]
    fifths = (np.arange(len(table)) % 5 == at for at in range(3 if len(table) < 600 else 1))
    found = pd.concat([answers(table, target, test) for test in fifths], ignore_index=True)
    errors = found[["prediction", "forest", "boosting"]].sub(found["truth"], axis=0)
    rmse, slack = np.sqrt((errors**2).mean()), 1e-6 * found["truth"].abs()
    covered = found["truth"].between(found["lower"] - slack, found["upper"] + slack)
    return {
        "rows": len(table),
        "to the forest": rmse["prediction"] / rmse["forest"],
        "to boosting": rmse["prediction"] / rmse["boosting"],
        "coverage": covered.mean(),
        "in the top third": covered[found["prediction"].rank(pct=True) > 2 / 3].mean(),
        "core-seconds": found["seconds"].mean(),
    }


def main(folder: Path, use: str) -> None:
    index, lines = pd.read_csv(folder / "index.csv"), {}
    for name, target in index[index["use"] == use][["name", "target"]].to_numpy():
        lines[name] = figures(folder / f"{name}.csv", target)
        print(name, *(f"{figure:.3f}" for figure in lines[name].values()), flush=True)
    table = pd.DataFrame(lines).T
    print(table.agg(["median", "mean"]).round(3).to_string())
    ahead = (table[["to the forest", "to boosting"]] < 1).all(axis=1).sum()
    print(f"Ahead of both on {ahead} of {len(table)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
