"""Measures how accurate a network's sub-networks are, and how correlated their errors are."""

import functools
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split

from keras_ensembles.config.settings import Settings
from keras_ensembles.decomposition.linear_program import NoSolutionError, NotFittedError
from keras_ensembles.decomposition.stored_member import decompose_member
from keras_ensembles.decomposition.subnetworks import error_statistics, logits_of
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, Plan
from keras_ensembles.study.table_sets import TableSet, prepare_split, table_sets, training_flops

# These values are read off the paper's figure.
_PUBLISHED_CORRELATIONS = {"tic-tac-toe": 0.25, "pima": 0.66}
DECOMPOSED = "decomposed"


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """Returns a cell for each data set and random 80/20 split."""
    all_cells = []
    for table in table_sets(experiment, context):
        for seed in experiment.seeds:
            settings = experiment.rows[0].settings(seed=seed, **context.machine)
            plan = functools.partial(_plan, table, settings, experiment.subnetworks)
            flops = functools.partial(training_flops, settings, table.summary, share=0.8)
            all_cells.append(
                Cell(f"{key_prefix(experiment, table.summary.name)}{seed}", 1, flops, plan)
            )
    return all_cells


def key_prefix(experiment: Experiment, name: str) -> str:
    """Returns the key of a data set's records, up to the seed."""
    return (
        f"{experiment.analysis} {name} {experiment.rows[0].series} K={experiment.subnetworks} seed="
    )


def _plan(table: TableSet, settings: Settings, subnetworks: int) -> Plan:
    frame, labels, _ = table.read()
    rows = train_test_split(np.arange(len(labels)), test_size=0.2, random_state=settings.seed)
    task = plan_members(settings, prepare_split(frame, labels, rows, settings))[0]
    return [task], lambda store: decomposition_record(task, store, subnetworks)[0]


def decomposition_record(
    task: Task, store: MemberStore, count: int
) -> tuple[Record, list[keras.Model]]:
    """Decomposes a trained network, and returns its record and its sub-networks.

    A network that cannot be decomposed is recorded as a result, and does not count as a failure.
    """
    try:
        subnetworks = decompose_member(task.job, store, count)
    except NotFittedError:
        return {"outcome": "not fitted"}, []
    except NoSolutionError:
        return {"outcome": "no solution"}, []
    (test,) = task.held_out
    statistics = error_statistics(logits_of(subnetworks, test.inputs), test.labels)
    del statistics["error_correlations"]
    return {"outcome": DECOMPOSED, **statistics}, subnetworks


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    """Writes the tables and the figure from the stored results."""
    columns = [
        "set",
        "seed",
        "outcome",
        "network",
        "best_subnetwork",
        "mean_subnetwork",
        "correlation",
    ]
    rows = []
    for name in experiment.datasets:
        for key, record in results.records.items():
            if key.startswith(key_prefix(experiment, name)):
                seed = int(key.rpartition("=")[2])
                rows.append((name, seed, record["outcome"], *_metrics(record)))
    runs = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[3:], float))
    text = pd.DataFrame(
        _summary_row(name, runs[runs["set"] == name]) for name in experiment.datasets
    )
    notes = [
        f"K = {experiment.subnetworks}. Test accuracy in percent, and Pearson's correlation of 0/1 "
        "test errors: mean ± standard deviation over the random 80/20 splits that were decomposed. "
        "The best sub-network is picked on the test rows, as in the paper, so it is optimistic."
    ]
    decomposed = runs[runs["outcome"] == DECOMPOSED]
    outputs.write_tables(
        experiment,
        folder,
        runs,
        {"By set": text},
        notes,
        _plot(decomposed) if len(decomposed) else None,
    )


def _metrics(record: Record) -> tuple[float, ...]:
    """Returns the network's, best and mean sub-network's accuracy, and the error correlation."""
    accuracies = 100 * np.array(record.get("subnetwork_accuracies", [np.nan]))
    network = 100 * record.get("network_accuracy", np.nan)
    return (
        network,
        accuracies.max(),
        accuracies.mean(),
        record.get("mean_error_correlation", np.nan),
    )


def _summary_row(name: str, runs: pd.DataFrame) -> Record:
    def mean_and_std(column: str, digits: int = 1) -> str:
        absent = outputs.NOTHING if len(runs) else outputs.NOT_RUN
        return outputs.plus_minus(runs[column].mean(), runs[column].std(), absent, digits)

    outcomes = runs["outcome"].value_counts().items()
    return {
        "Set": name,
        "Splits": ", ".join(f"{count} {outcome}" for outcome, count in outcomes) or outputs.NOT_RUN,
        "Network": mean_and_std("network"),
        "Best sub-network": mean_and_std("best_subnetwork"),
        "Mean sub-network": mean_and_std("mean_subnetwork"),
        "Error correlation": mean_and_std("correlation", 2),
        "Published correlation": _PUBLISHED_CORRELATIONS.get(name, outputs.NOTHING),
    }


def _plot(runs: pd.DataFrame) -> Figure:
    names = list(runs.groupby("set")["correlation"].mean().sort_values().index)
    y = runs["set"].map(names.index)
    figure = Figure(figsize=(9, 1.8 + 0.35 * len(names)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.scatter(runs["network"], y + 0.13, 18, outputs.COLORS[0], alpha=0.7, label="Whole network")
    left.scatter(
        runs["best_subnetwork"],
        y - 0.13,
        18,
        outputs.COLORS[1],
        "s",
        alpha=0.7,
        label="Best sub-network",
    )
    left.set(xlabel="Test accuracy (%)", yticks=range(len(names)), yticklabels=names)
    right.scatter(
        runs["correlation"], y, 18, outputs.COLORS[2], alpha=0.7, label="Measured correlation"
    )
    published = [_PUBLISHED_CORRELATIONS.get(name, np.nan) for name in names]
    right.plot(published, range(len(names)), "kD", mfc="none", label="Published correlation")
    right.set(xlabel="Mean correlation of sub-networks' errors", xlim=(-0.05, 1))
    for axes in (left, right):
        axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
