"""Reads the published numbers of "On the Effectiveness of Deep Ensembles for Small Data Tasks"."""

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
    """Returns the published accuracies for one cell.

    The paper's own result has an empty `competitor`. The other rows are the methods that the paper
    compares it with.
    """
    all_tables = _all_tables()
    for name in set(tables) - set(all_tables["table"]):
        raise unknown_name("published table", name, set(all_tables["table"]))
    matches = all_tables[all_tables["table"].isin(tables) & (all_tables["dataset"] == dataset)]
    matches = matches[(matches["row"] == row) & (matches["samples_per_class"] == size)]
    return matches.drop_duplicates("competitor")


def paper_accuracies() -> pd.DataFrame:
    """Returns every accuracy that the paper measured itself, without its competitors."""
    all_tables = _all_tables()
    return all_tables[(all_tables["competitor"] == "") & (all_tables["samples_per_class"] > 0)]


def better_loss(dataset: str, model: str, size: int) -> str | None:
    """Returns the loss that wins in the paper's Section 5.5, which has plots and no numbers."""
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
