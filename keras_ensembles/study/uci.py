"""Compares networks with a random forest on the UCI collection, using its published folds."""

import functools
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from keras_ensembles.config.settings import Settings
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.study import outputs
from keras_ensembles.study.accuracy import ensemble_record
from keras_ensembles.study.experiment import Context, Experiment, Row
from keras_ensembles.study.leads import sign_counts
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, Plan
from keras_ensembles.study.table_sets import (
    TableSet,
    fit_forest,
    prepare_split,
    table_sets,
    training_flops,
)

_FOREST = "random forest"
# Sets of up to this many rows are summarised as a group.
_MAX_SMALL_ROWS = 5000
# The paper reports these over its 116 sets: the mean lead over the forest, how often the forest
# wins, and Wilcoxon's p-value.
_PUBLISHED = {
    Row(1, "mlp-10-100"): ("-2.4", "72 of 116", "below 0.01"),
    Row(1, "mlp-10-100", (("dropout", 0.15),)): ("-1.5", outputs.NOTHING, "below 0.01"),
}


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """Returns a cell per set, method and fold. `--runs` counts folds, and all train with seed 0."""
    all_cells = []
    for table in table_sets(experiment, context):
        folds = [fold for fold in experiment.seeds if fold < (4 if table.single_file else 1)]
        for row in (None, *experiment.rows):
            settings = row.settings(**context.machine) if row else Settings(recipe="paper", folds=0)
            flops = functools.partial(training_flops, settings, table.summary, share=0.75)
            for fold in folds:
                key = f"uci {table.summary.name} {row or _FOREST} fold={fold}"
                plan = functools.partial(_plan, table, fold, settings, row)
                all_cells.append(
                    Cell(key, row.members, flops, plan) if row else Cell(key, 1, None, plan)
                )
    return all_cells


def _plan(table: TableSet, fold: int, settings: Settings, row: Row | None) -> Plan:
    """Plans one fold. A `row` of None stands for the random forest."""
    frame, labels, folds = table.read()
    data = prepare_split(frame, labels, folds[fold], settings)
    tasks = plan_members(settings, data) if row else []

    def finish(store: MemberStore) -> Record:
        assert data.test is not None
        if row:
            accuracy = ensemble_record(data, tasks, store)["accuracies"][-1]
        else:
            accuracy = fit_forest(data.train, seed=0).score(data.test.inputs, data.test.labels)
        description = {
            "set": table.summary.name,
            "rows": len(labels),
            "single_file": table.single_file,
        }
        return {**description, "method": str(row or _FOREST), "fold": fold, "accuracy": accuracy}

    return tasks, finish


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    """Writes the comparison's tables and scatter plots from the stored results."""
    methods = [_FOREST, *map(str, experiment.rows)]
    columns = ["set", "rows", "single_file", "method", "fold", "accuracy"]
    runs = pd.DataFrame(
        [r for k, r in results.records.items() if k.startswith("uci ")], columns=columns
    )
    runs = runs[runs["set"].isin(experiment.datasets or set(runs["set"]) - {"digits"})]
    by_fold = runs.pivot(index=[*columns[:3], "fold"], columns="method", values="accuracy")
    by_fold = 100 * by_fold.reindex(columns=methods).astype(float)
    # A method that lacks one of a set's folds gets no mean there, so that means always compare.
    grouped = by_fold.groupby(columns[:3])
    means = grouped.mean().round(10).where(grouped.count().eq(grouped.size(), axis=0))
    table = means.assign(folds=grouped.size()).reset_index()
    small = table[table["single_file"].astype(bool) & (table["rows"] <= _MAX_SMALL_ROWS)]
    tuning = small["set"].isin(experiment.tuning_sets)
    groups = {
        f"One file, ≤ {_MAX_SMALL_ROWS:,} rows": small,
        "of those, the tuning sets": small[tuning],
        "of those, the others": small[~tuning & tuning.any()],
        "Every set run": table if len(table) > len(small) else table[:0],
    }
    comparison = pd.DataFrame(
        {"Sets": title, **_against_forest(group, method)}
        for title, group in groups.items()
        if len(group) or group is small
        for method in methods[1:]
    )
    published = pd.DataFrame(
        [
            (str(row), *_PUBLISHED[row])
            for row in experiment.rows
            if row in _PUBLISHED and not experiment.changes
        ],
        columns=["Method", "Lead", "Forest wins", "Wilcoxon p"],
    )
    by_set = table[["set", "rows", "folds"]].join(
        table[methods].map(lambda value: outputs.plus_minus(value, float("nan"), outputs.NOT_RUN))
    )
    sections = {"Measured": comparison, "Published, over 116 sets": published, "By set": by_set}
    notes = ["Test accuracy in percent, averaged over each set's folds and then over the sets."]
    if not table["single_file"].all():
        notes.append("The two files of a set with a given split are each standardised by itself.")
    figure = _scatter(small, methods[1:]) if len(small) else None
    outputs.write_tables(experiment, folder, table, sections, notes, figure)


def _against_forest(table: pd.DataFrame, method: str) -> Record:
    """Compares a method with the forest, on the sets where both have a result."""
    paired = table[[method, _FOREST]].dropna()
    leads = paired[method] - paired[_FOREST]
    return {
        "Method": method,
        "Count": len(paired),
        "Accuracy": outputs.plus_minus(paired[method].mean(), float("nan"), outputs.NOT_RUN),
        "Forest": outputs.plus_minus(paired[_FOREST].mean(), float("nan"), outputs.NOT_RUN),
        "Lead": outputs.signed(leads.mean()),
        **sign_counts(leads),
    }


def _scatter(table: pd.DataFrame, methods: list[str]) -> Figure:
    figure = Figure(figsize=(3.6 * len(methods), 3.9), layout="constrained")
    low = max(table[[_FOREST, *methods]].min().min() - 5, 0)
    for method, axes in zip(
        methods, figure.subplots(1, len(methods), squeeze=False)[0], strict=True
    ):
        axes.axline((50, 50), slope=1, color="grey", linewidth=0.8, linestyle="--")
        axes.scatter(table[_FOREST], table[method], 16, outputs.COLORS[0], alpha=0.7, linewidths=0)
        axes.set(xlabel="Random forest (%)", ylabel="Network (%)", aspect="equal")
        axes.set(xlim=(low, 102), ylim=(low, 102))
        axes.set_title(f"{method}\n{table[method].count()} sets", size=10)
    return figure
