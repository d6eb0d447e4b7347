"""The numbers of "On the Effectiveness of Deep Ensembles for Small Data Tasks", and records."""

import functools
from collections.abc import Sequence
from importlib import resources

import pandas as pd

from keras_ensembles.errors import unknown_name
from keras_ensembles.study.experiment import Row


@functools.cache
def _all_tables() -> pd.DataFrame:
    with resources.files("keras_ensembles.study").joinpath("published.csv").open() as file:
        table = pd.read_csv(file).fillna({"competitor": ""})
    return table.assign(row=table["row"].map(Row.parse))


def published(tables: Sequence[str], dataset: str, row: Row, size: int = 0) -> pd.DataFrame:
    """The paper's figure for a cell, with an empty `competitor`, and those it is compared with."""
    known = _all_tables()
    for name in set(tables) - set(known["table"]):
        raise unknown_name("published table", name, set(known["table"]))
    found = known[known["table"].isin(tables) & (known["dataset"] == dataset)]
    found = found[(found["row"] == row) & (found["samples_per_class"] == size)]
    return found.drop_duplicates("competitor")


def own_accuracies() -> pd.DataFrame:
    """Every accuracy that the paper measured itself."""
    known = _all_tables()
    return known[(known["competitor"] == "") & (known["samples_per_class"] > 0)]


def better_loss(dataset: str, model: str, size: int) -> str | None:
    """The loss that wins in the paper's Section 5.5, which gives plots and no numbers."""
    if dataset not in ("cifar10", "cifar100"):
        return None
    cosine_wins = {
        "resnet-8-16": False,
        "resnet-20-16": dataset == "cifar10",
        "resnet-110-16": dataset == "cifar10" or size <= 100,
    }
    if model not in cosine_wins:
        return None
    return "cosine" if cosine_wins[model] else "cross_entropy"
