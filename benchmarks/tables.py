"""Compares the default for tables with three usual choices, on the UCI sets' published folds."""

import functools
import itertools
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.tables.rows import read_rows_strictly
from keras_ensembles.planning.recipes.resolve import MIN_ROWS_FOR_ESTIMATOR_NETWORKS
from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.leads import rounded_leads, sign_counts
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, untrained_cell
from keras_ensembles.study.table_sets import TableSet, table_sets

OURS = "tuned"
FOREST = "random forest"
PROBES_ONLY = "tuned without networks"
_MIN_PROBABILITY = 1e-3  # A forest's zeros would decide its log loss otherwise.
# A method takes the training rows, their labels and the test rows. It returns the classes that it
# knows, its probabilities for them, and its predicted labels.
Method = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], tuple[Any, np.ndarray, Any]]


def _ours(rows: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame, **settings: Any) -> Any:
    """Trains as `train` does on a CSV file, without the baseline and the run folder."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        rows.add_prefix("x").assign(label=labels).to_csv(path, index=False)
        with trained_in_memory(path, Settings(workers=0, **settings)) as fitted:
            predictor = fitted.predictor()
    classes = np.array(predictor.target.names, int)
    inputs = read_rows_strictly(test.add_prefix("x"), predictor.schema)
    probabilities = predictor.predict_inputs(inputs)["scores"]
    return classes, probabilities, classes[probabilities.argmax(axis=1)]


def _fit_predict(model: Any, rows: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame) -> Any:
    model.fit(rows, labels)
    return model.classes_, model.predict_proba(test), model.predict(test)


def _svm(rows: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame) -> Any:
    grid = {"svc__C": [0.3, 3, 30, 300], "svc__gamma": np.array([0.03, 0.2, 1, 4]) / rows.shape[1]}
    pipeline = make_pipeline(StandardScaler(), SVC(random_state=0))
    search = GridSearchCV(pipeline, grid, cv=KFold(3, shuffle=True, random_state=0), refit=False)
    with warnings.catch_warnings(action="ignore"):
        best = search.fit(rows, labels).best_params_
        return _fit_predict(pipeline.set_params(svc__probability=True, **best), rows, labels, test)


_METHODS: dict[str, Method] = {
    OURS: _ours,
    FOREST: lambda *data: _fit_predict(RandomForestClassifier(500, random_state=0), *data),
    "gradient boosting": lambda *data: _fit_predict(
        HistGradientBoostingClassifier(random_state=0), *data
    ),
    "RBF SVM": _svm,
    PROBES_ONLY: functools.partial(_ours, networks=False),
}


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """`--runs` counts the folds. The sets that the recipe was chosen on are left out."""
    tables = table_sets(experiment, context)
    return [
        untrained_cell(
            f"tables {table.summary.name} {method} fold={fold}",
            functools.partial(_measure, table, method, fold),
        )
        for method, table, fold in itertools.product(_METHODS, tables, experiment.seeds)
        if table.single_file and fold < 4 and table.summary.name not in experiment.tuning_sets
        if method != PROBES_ONLY or table.summary.examples < MIN_ROWS_FOR_ESTIMATOR_NETWORKS
    ]


def _measure(table: TableSet, method: str, fold: int) -> Record:
    frame, labels, folds = table.read()
    train, test = folds[fold]
    started = time.process_time()
    classes, probabilities, predicted = _METHODS[method](
        frame.iloc[train], labels[train], frame.iloc[test]
    )
    true_class_probabilities = (probabilities * (classes == labels[test, None])).sum(axis=1)
    return {
        "set": table.summary.name,
        "method": method,
        "fold": fold,
        "accuracy": float(np.mean(predicted == labels[test])),
        "log_loss": float(-np.log(np.maximum(true_class_probabilities, _MIN_PROBABILITY)).mean()),
        "seconds": round(time.process_time() - started, 2),
    }


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    metrics = ["accuracy", "log_loss", "seconds"]
    records = [record for key, record in results.records.items() if key.startswith("tables ")]
    runs = pd.DataFrame(records, columns=["set", "method", "fold", *metrics])
    probes_only = _without_networks(runs)
    runs = runs[runs["method"] != PROBES_ONLY]
    methods = [method for method in _METHODS if method != PROBES_ONLY]
    # Only the folds that every method has are compared.
    runs = runs[
        runs.groupby(["set", "fold"])["method"].transform("size") == runs["method"].nunique()
    ]
    by_set = runs.groupby(["set", "method"])[metrics].mean().astype(float)
    accuracy = 100 * by_set["accuracy"].unstack().reindex(columns=methods).round(12)
    ranks = mean_ranks(accuracy)
    lines: list[Record] = []
    for method in methods:
        if accuracy[method].isna().all():
            lines.append({"Method": method, "Accuracy": outputs.NOT_RUN})
            continue
        method_rows = by_set.xs(method, level=1)
        leads = (accuracy[method] - accuracy[FOREST]).dropna()
        lines.append({
            "Method": method,
            "Accuracy": f"{accuracy[method].mean():.2f}",
            "Lead on the forest": outputs.signed(leads.mean()),
            **sign_counts(leads),
            "Mean rank": f"{ranks[method]:.2f}",
            "Log loss": f"{method_rows['log_loss'].mean():.3f}",
            "Core-seconds": f"{method_rows['seconds'].mean():.1f}",
        })  # fmt: skip
    folds = len(runs.drop_duplicates(["set", "fold"]))
    note = (
        f"{len(accuracy)} sets that the recipe was not chosen on, {folds} folds in all. "
        "Figures are means over each set's folds and then over the sets. The forest "
        "has 500 trees, the boosting scikit-learn's defaults, and the SVM a grid of 16 settings. "
        f"Log loss counts a probability below {_MIN_PROBABILITY} as that."
    )
    sections = {
        "Measured": pd.DataFrame(lines).fillna(outputs.NOTHING),
        f"Without networks, on sets of under {MIN_ROWS_FOR_ESTIMATOR_NETWORKS:,} rows": probes_only,
        "Accuracy by set": accuracy.map(
            lambda x: outputs.plus_minus(x, np.nan, outputs.NOT_RUN)
        ).reset_index(),
    }
    figure = _plot(accuracy) if accuracy[[OURS, FOREST]].notna().any().all() else None
    outputs.write_tables(experiment, folder, by_set.reset_index(), sections, [note], figure)


def _without_networks(runs: pd.DataFrame) -> pd.DataFrame:
    """Compares the estimator's default with the others, on the folds that it has run on."""
    folds = runs.loc[runs["method"] == PROBES_ONLY, ["set", "fold"]]
    shared = runs[runs["method"].isin([OURS, PROBES_ONLY, FOREST])].merge(folds)
    by_set = shared.groupby(["method", "set"])[["accuracy", "log_loss", "seconds"]].mean()
    return pd.DataFrame(
        {
            "Method": method,
            "Sets": len(method_rows),
            "Accuracy": f"{100 * method_rows['accuracy'].mean():.2f}",
            "Log loss": f"{method_rows['log_loss'].mean():.3f}",
            "Core-seconds": f"{method_rows['seconds'].mean():.1f}",
        }
        for method, method_rows in by_set.groupby("method")
    )


def _plot(accuracy: pd.DataFrame) -> Figure:
    leads = (accuracy[OURS] - accuracy[FOREST]).sort_values()
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar(range(len(leads)), leads, color=np.where(leads > 0, *outputs.COLORS[:2]))
    axes.set(xticks=[], xlabel="Data sets", ylabel=f"Points that {OURS} leads the forest by")
    axes.grid(axis="y", alpha=0.3)
    return figure


def mean_ranks(accuracy: pd.DataFrame) -> pd.Series:
    """Returns each column's mean rank. Tied methods get the average of their ranks."""
    values = accuracy.dropna(axis=1, how="all")
    table = values.to_numpy(float)
    behind = np.sign(rounded_leads(table[:, None, :] - table[:, :, None])).sum(axis=2)
    return pd.DataFrame((table.shape[1] + 1 + behind) / 2, columns=values.columns).mean()
