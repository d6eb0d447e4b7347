"""Runs experiments like the ensembles paper's: accuracy by model and by images per class."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import KNOWN_DATASETS, DataSummary, Network, Schedule
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.errors import InputError
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.cross_validation import predict_test_split
from keras_ensembles.fitting.fitted_ensemble import healthy_members
from keras_ensembles.members.networks.flops import network_cost
from keras_ensembles.members.networks.memory import step_bytes
from keras_ensembles.planning.recipes.resolve import resolve_recipe
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.selection.steps import prepare, summarize
from keras_ensembles.study import outputs, side_by_side, verdicts
from keras_ensembles.study.accuracy_plots import plot
from keras_ensembles.study.experiment import Context, Experiment, Row, dataset_name
from keras_ensembles.study.published import published
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, Plan

# These settings decide how the data is read and prepared. The others only affect training.
_DATA_SETTINGS = (
    "samples_per_class",
    "seed",
    "data_dir",
    "image_size",
    "skip_unreadable",
    "folds",
    "label_column",
    "pixel_range",
    "encoding",
    "sheet",
    "recipe",
    "loss",
)


def record_key(dataset: str, row: Row, size: int, seed: int) -> str:
    """Returns the key of one run in `results.json`."""
    return f"{dataset_name(dataset)} N={size} {row.series} seed={seed}"


def _times_key(experiment: Experiment, dataset: str, size: int) -> str:
    return f"{dataset_name(dataset)} N={size} times of {experiment.name}"


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """Returns a cell per series and seed.

    Only the largest ensemble of a series is trained, since the smaller ones are its first members.
    """
    largest: dict[str, Row] = {}
    for row in experiment.rows:
        largest[row.series] = max(row, largest.get(row.series, row), key=lambda row: row.members)
    all_cells = []
    # The timing cells come first, while the machine is idle.
    if experiment.plot == "time":
        for dataset, size in itertools.product(experiment.datasets, experiment.sizes):
            overrides = {"samples_per_class": size, **context.machine}
            plans = {
                series: functools.partial(_plan, dataset, row.settings(**overrides))
                for series, row in largest.items()
            }
            all_cells.append(
                side_by_side.cell(_times_key(experiment, dataset, size), plans, context)
            )
    for dataset, size, seed, row in itertools.product(
        experiment.datasets, experiment.sizes, experiment.seeds, largest.values()
    ):
        settings = row.settings(samples_per_class=size, seed=seed, **context.machine)
        flops = functools.partial(training_flops, dataset, settings)
        plan = functools.partial(_plan, dataset, settings)
        memory = functools.partial(_step_bytes, dataset, settings)
        all_cells.append(
            Cell(record_key(dataset, row, size, seed), row.members, flops, plan, memory)
        )
    return all_cells


def training_flops(dataset: str, settings: Settings) -> float:
    """Returns the mean FLOPs of training one member.

    The backward pass counts as two forward passes.
    """
    costs = []
    for network, schedule in _networks(dataset, settings):
        name = ModelName.parse(network.architecture)
        forward = network_cost(name, network.input_shape, network.classes)[0]
        costs.append(forward * schedule.examples_seen)
    return 3 * float(np.mean(costs))


def _step_bytes(dataset: str, settings: Settings) -> int:
    """Returns the memory that the largest network needs for one training step."""
    return max(
        step_bytes(network, schedule.batch_size)
        for network, schedule in _networks(dataset, settings)
    )


def _networks(dataset: str, settings: Settings) -> Iterator[tuple[Network, Schedule]]:
    """Yields each network with its training schedule. A named data set is not loaded for this."""
    data = _summary(dataset, _data_settings(settings, seed=0, loss=None))
    for model in map(str, settings.models):
        recipe = resolve_recipe(settings, model, data)
        network = Network(model, recipe.input_shape(data.shape), data.classes)
        yield network, recipe.schedule(data.examples)


def ensemble_record(data: TrainingData, tasks: Sequence[Task], store: MemberStore) -> Record:
    """Returns the record of a trained ensemble.

    `accuracies[m - 1]` is the accuracy of the first m members, without any that diverged.
    """
    healthy = healthy_members(tasks, store)
    held_out = predict_test_split(data, healthy, store)
    counts = np.cumsum([task in healthy for task in tasks])
    return {
        "accuracies": [held_out.metrics_by_size[count - 1] if count else None for count in counts],
        "member_accuracies": held_out.member_metrics,
        "diverged_members": [task.job.index for task in tasks if task not in healthy],
        "seconds": [round(store.member(task.job).seconds, 1) for task in tasks],
    }


def _plan(dataset: str, settings: Settings) -> Plan:
    data = _prepared(dataset, _data_settings(settings))
    tasks = plan_members(settings, data)
    return tasks, functools.partial(ensemble_record, data, tasks)


def _data_settings(settings: Settings, **changes: Any) -> Settings:
    """Keeps only the settings that affect the data, so that cells can share cached data."""
    values = {name: getattr(settings, name) for name in _DATA_SETTINGS}
    return Settings(**values | changes)


@functools.cache
def _summary(dataset: str, settings: Settings) -> DataSummary:
    if dataset in KNOWN_DATASETS:
        return summarize(dataset, settings)
    return _prepared(dataset, settings).summary


@functools.lru_cache(maxsize=1)
def _prepared(dataset: str, settings: Settings) -> TrainingData:
    opened = _opened(
        dataset, _data_settings(settings, seed=0, samples_per_class=None, recipe=None, loss=None)
    )
    if isinstance(opened, str):
        raise InputError(opened)
    return prepare(opened, settings)


@functools.lru_cache(maxsize=1)
def _opened(dataset: str, settings: Settings) -> Dataset | str:
    """Returns the data set, or the message of the error that opening it raised.

    Caching the failure keeps every cell from trying the download again.
    """
    try:
        return with_test_halves(open_dataset(dataset, settings))
    except InputError as error:
        return str(error)


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    """Writes the experiment's tables and figure from the stored results."""
    records = []
    for dataset, row, size in itertools.product(
        experiment.datasets, experiment.rows, experiment.sizes
    ):
        records += _table_rows(experiment, results, dataset_name(dataset), row, size)
    table = pd.DataFrame(records)
    table["difference"] = table["mean"] - table["published_mean"]
    ours = table[table["competitor"] == ""]
    text = pd.DataFrame({
        "Data": table["dataset"],
        "Model": table["competitor"].where(table["competitor"] != "", table["row"].map(str)),
        "N": table["samples_per_class"],
        "Measured": _format_mean_std(table["mean"], table["std"], outputs.NOT_RUN),
        "Runs": table["runs"],
        "Published": _format_mean_std(
            table["published_mean"], table["published_std"], outputs.NOTHING
        ),
        "Difference": table["difference"].map(outputs.signed),
    })  # fmt: skip
    if experiment.plot == "time":
        text["Core-seconds"] = table["seconds"].map(
            lambda x: outputs.plus_minus(x, np.nan, digits=0)
        )
    if not experiment.published:
        text = text.drop(columns=["Published", "Difference"])
    notes = [
        "Test accuracy in percent: mean ± standard deviation over runs. N is images per class."
    ]
    if experiment.plot == "time":
        notes.append(side_by_side.NOTE)
    if any(deep.model == "vgg-9-32" for deep, *_ in experiment.budgets):
        notes.append(outputs.VGG_NOTE)
    if diverged := int(ours["diverged_members"].sum()):
        notes.append(f"{diverged} members diverged and are left out of their ensembles.")
    numbers = table.drop(columns="by_seed").assign(
        row=table["row"].map(str), status=np.where(table["runs"] > 0, "measured", outputs.NOT_RUN)
    )
    claims = verdicts.verdicts(experiment, table)
    if not claims.empty:
        notes.append(verdicts.NOTE)
    sections = {"Accuracy": text, "Claims": claims}
    figure = plot(experiment, table) if ours["runs"].any() else None
    outputs.write_tables(experiment, folder, numbers, sections, notes, figure)


def _format_mean_std(means: pd.Series, stds: pd.Series, absent: str) -> list[str]:
    return [outputs.plus_minus(mean, std, absent) for mean, std in zip(means, stds, strict=True)]


def accuracy_by_seed(results: Results, dataset: str, row: Row, size: int) -> pd.Series:
    """Returns the test accuracy of each stored run of a cell, in percent."""
    records = _records(results, dataset, row, size)
    accuracies = {seed: record["accuracies"][row.members - 1] for seed, record in records.items()}
    return 100 * pd.Series(accuracies, dtype=float).dropna()


def _records(results: Results, dataset: str, row: Row, size: int) -> dict[int, Record]:
    """Returns the stored runs that have at least the row's number of members, by seed."""
    stored = results.by_seed(record_key(dataset, row, size, 0).removesuffix("0"))
    return {seed: record for seed, record in stored.items() if record["members"] >= row.members}


def _table_rows(
    experiment: Experiment, results: Results, dataset: str, row: Row, size: int
) -> list[Record]:
    """Returns the table row of our result for a cell, then one for each published competitor."""
    records = _records(results, dataset, row, size)
    by_seed = accuracy_by_seed(results, dataset, row, size)
    times = results.get(_times_key(experiment, dataset, size))
    diverged = (index for record in records.values() for index in record["diverged_members"])
    cell = {"dataset": dataset, "row": row, "samples_per_class": size}
    ours = cell | {
        "competitor": "",
        "mean": by_seed.mean(),
        "std": by_seed.std(),
        "runs": by_seed.count(),
        "seconds": side_by_side.core_seconds(times, row, records.values()),
        "diverged_members": sum(index < row.members for index in diverged),
        "published_mean": np.nan,
        "published_std": np.nan,
        "by_seed": by_seed.dropna().to_dict(),
    }
    table_rows = [ours]
    for entry in published(experiment.published, dataset, row, size).to_dict("records"):
        numbers = {"published_mean": entry["mean"], "published_std": entry["std"]}
        if entry["competitor"]:
            table_rows.append(cell | numbers | {"competitor": entry["competitor"], "runs": 0})
        else:
            ours |= numbers
    return table_rows


def with_test_halves(dataset: Dataset) -> Dataset:
    """Gives a data set without a test split one: the second half of each class."""
    if dataset.test:
        return dataset
    labels = dataset.train.labels
    halves = zip(
        *(np.array_split(np.flatnonzero(labels == x), 2) for x in np.unique(labels)), strict=True
    )
    pool, test = (dataset.train[np.sort(np.concatenate(half))] for half in halves)
    return dataclasses.replace(dataset, train=pool, test=test)
