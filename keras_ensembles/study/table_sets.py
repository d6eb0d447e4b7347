"""Loads and prepares the tabular data sets of the second paper's experiments."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold

from keras_ensembles.config import machine
from keras_ensembles.config.recipe import DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.schema import NUMBER, Column, Schema
from keras_ensembles.errors import unknown_name
from keras_ensembles.planning.recipes.resolve import resolve_recipe
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.selection.steps import prepare
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.uci_archive import Folds, open_collection

# A table consists of its features, its labels and its folds.
Table = tuple[pd.DataFrame, np.ndarray, Folds]
_DIGITS_ROWS = 300


@dataclasses.dataclass(frozen=True)
class TableSet:
    """A tabular data set, whose rows are only loaded by `read`."""

    summary: DataSummary
    single_file: bool  # If so, it has four folds. A set in two files has one given split.
    read: Callable[[], Table]


def table_sets(experiment: Experiment, context: Context) -> list[TableSet]:
    """Returns the UCI sets that the experiment names, or all. Offline, `digits` stands in."""
    if experiment.datasets == ("digits",):
        return [TableSet(DataSummary("digits", 10, _DIGITS_ROWS, (64,)), True, _digits)]
    collection = open_collection(context.machine.get("data_dir"), context.run_dir, context.download)
    for name in set(experiment.datasets) - collection.keys():
        raise unknown_name("UCI set", name, collection)
    read_cached = functools.lru_cache(maxsize=1)(lambda name: collection[name].read())
    return [
        TableSet(
            DataSummary(name, uci_set.classes, uci_set.rows, (uci_set.features,)),
            len(uci_set.data_files) == 1,
            functools.partial(read_cached, name),
        )
        for name, uci_set in collection.items()
        if name in (experiment.datasets or collection)
        and uci_set.rows <= (experiment.max_rows or uci_set.rows)
    ]


def prepare_split(
    frame: pd.DataFrame, labels: np.ndarray, rows: tuple[np.ndarray, np.ndarray], settings: Settings
) -> TrainingData:
    """Prepares one split. `rows` holds the training and test indices.

    The preprocessing is fitted on the training rows only.
    """
    train, test = (Split(labels[part], frame.iloc[part].iloc.__getitem__) for part in rows)
    names = tuple(map(str, range(labels.max() + 1)))
    schema = Schema(columns=tuple(Column(name, NUMBER) for name in frame))
    return prepare(Dataset("table", names, train, test, schema, published=True), settings)


def training_flops(settings: Settings, data: DataSummary, share: float = 1.0) -> float:
    """Estimates the FLOPs of training one MLP on the fraction `share` of the rows.

    It uses a formula, because profiling hundreds of input shapes would take minutes.
    """
    data = dataclasses.replace(data, examples=round(share * data.examples))
    model = str(settings.models[0])
    examples_seen = resolve_recipe(settings, model, data).schedule(data.examples).examples_seen
    depth, width = map(int, model.split("-")[-2:])
    return 6.0 * width * (data.shape[0] + (depth - 1) * width + data.classes) * examples_seen


def _digits() -> Table:
    inputs, labels = (part[:_DIGITS_ROWS] for part in load_digits(return_X_y=True))
    return (
        pd.DataFrame(inputs).rename(columns=str),
        labels,
        list(StratifiedKFold(4).split(inputs, labels)),
    )


def fit_forest(examples: Examples, seed: int) -> RandomForestClassifier:
    """Fits the random forest of the second paper."""
    # Threads cost more than they save on a small table.
    threads = machine.core_count() if len(examples) > 2000 else 1
    forest = RandomForestClassifier(500, max_features="sqrt", random_state=seed, n_jobs=threads)
    return forest.fit(examples.inputs, examples.labels)
