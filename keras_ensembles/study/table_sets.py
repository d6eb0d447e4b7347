"""The tables that the second paper's experiments run on, and how a split of one is prepared."""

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
from keras_ensembles.data.examples import Dataset, Examples, Split
from keras_ensembles.data.schema import NUMBER, Column, Schema
from keras_ensembles.ensemble.preparing import TrainingData, prepare
from keras_ensembles.ensemble.recipes.resolve import resolve_recipe
from keras_ensembles.errors import unknown_name
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.uci_archive import Folds, open_collection

Table = tuple[pd.DataFrame, np.ndarray, Folds]
_DIGITS_ROWS = 300


@dataclasses.dataclass(frozen=True)
class TableSet:
    summary: DataSummary
    single_file: bool
    read: Callable[[], Table]


def table_sets(experiment: Experiment, context: Context) -> list[TableSet]:
    """The UCI sets that the experiment names, or all. `digits` stands in for them offline."""
    if experiment.datasets == ("digits",):
        return [TableSet(DataSummary("digits", 10, _DIGITS_ROWS, (64,)), True, _digits)]
    collection = open_collection(context.machine.get("data_dir"), context.run_dir, context.download)
    for name in set(experiment.datasets) - collection.keys():
        raise unknown_name("UCI set", name, collection)
    last_read = functools.lru_cache(maxsize=1)(lambda name: collection[name].read())
    return [
        TableSet(
            DataSummary(name, found.classes, found.rows, (found.features,)),
            len(found.data_files) == 1,
            functools.partial(last_read, name),
        )
        for name, found in collection.items()
        if name in (experiment.datasets or collection)
        and found.rows <= (experiment.max_rows or found.rows)
    ]


def prepare_split(
    frame: pd.DataFrame, labels: np.ndarray, rows: tuple[np.ndarray, np.ndarray], settings: Settings
) -> TrainingData:
    """`rows` are the training and the test rows. Preprocessing sees the former only."""
    train, test = (Split(labels[part], frame.iloc[part].iloc.__getitem__) for part in rows)
    names = tuple(map(str, range(labels.max() + 1)))
    schema = Schema(columns=tuple(Column(name, NUMBER) for name in frame))
    return prepare(Dataset("table", names, train, test, schema, published=True), settings)


def training_flops(settings: Settings, data: DataSummary, share: float = 1.0) -> float:
    """Of one dense member on `share` of the rows. Profiling hundreds of shapes takes minutes."""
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
    """The forest of the second paper."""
    # Threads cost more than they save on a small table.
    threads = machine.core_count() if len(examples) > 2000 else 1
    forest = RandomForestClassifier(500, max_features="sqrt", random_state=seed, n_jobs=threads)
    return forest.fit(examples.inputs, examples.labels)
