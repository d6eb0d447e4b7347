"""What the two papers claim, and by how many points each claim holds in the stored runs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.study.accuracy import accuracy_by_seed
from keras_ensembles.study.experiment import Row
from keras_ensembles.study.published import better_loss, published
from keras_ensembles.study.results import Results

_SIZES = (10, 50, 100, 250)
_RESNETS = ("resnet-110-16", "resnet-8-72", "20 x resnet-8-16")
_VGGS = ("vgg-9-32", "vgg-5-76", "5 x vgg-5-32")
_SMALLER = (
    ("resnet-26-16", "resnet-8-36", "5 x resnet-8-16"),
    ("resnet-50-16", "resnet-8-50", "10 x resnet-8-16"),
)
# The table, its data, and the deep, wide and ensemble rows of each budget.
_BUDGETS = (
    ("table2a", "cifar10", (_RESNETS, _VGGS)),
    ("table2b", "cifar100", (_RESNETS, _VGGS)),
    ("table2c", "svhn", (("densenet-bc-52-12", "densenet-bc-16-30", "6 x densenet-bc-16-12"),)),
    (
        "table2d",
        "stanford_dogs",
        (("densenet-bc-121-32", "densenet-bc-62-56", "3 x densenet-bc-62-32"),),
    ),
    ("table4", "cifar10", (tuple(f"{row} augmentation=aggressive" for row in _RESNETS),)),
    ("table5a", "cifar10", _SMALLER),
    ("table5b", "cifar100", _SMALLER),
)
_AGAINST_PUBLISHED = {
    "table1a": (
        (100, 500),
        [
            f"{row} augmentation={name}"
            for row in ("10 x vgg-5-32", _RESNETS[2])
            for name in ("none", "standard")
        ],
    ),
    "table1b": ([2**power for power in range(8)], [f"{_RESNETS[2]} augmentation=none"]),
}
# Section 5.3 compares these with one resnet-8-16. Its Figure 1 prints no numbers.
_SMALL = "resnet-8-16"
_AGAINST_ONE_SMALL = (
    ("cifar10", "5 x resnet-8-16", _SMALL, _SIZES),
    ("cifar100", "5 x resnet-8-16", _SMALL, _SIZES),
    ("cifar10", _SMALL, "resnet-110-16", _SIZES),
    ("cifar100", _SMALL, "resnet-110-16", _SIZES[:-1]),
    ("cifar100", "resnet-8-72", _SMALL, _SIZES),
)


class Claim(NamedTuple):
    text: str
    table: str
    cell: str
    leads: pd.Series  # Of each run, in points.
    needs: Sequence[
        tuple[str, int, Row]
    ] = ()  # The data, the size and the row of what it compares.


def _between(text: str, table: str, leads: pd.Series, dataset: str, size: int, *rows: Row) -> Claim:
    return Claim(text, table, f"N = {size}", leads, [(dataset, size, row) for row in rows])


def all_claims(results: Results) -> Iterator[Claim]:
    for kind in (
        _of_budgets,
        _of_augmentation,
        _against_published,
        _of_one_small_network,
        _of_losses,
        _of_tables,
    ):
        yield from kind(results)


def _lead(results: Results, dataset: str, size: int, row: Row, rival: Row) -> pd.Series:
    ours, theirs = (accuracy_by_seed(results, dataset, each, size) for each in (row, rival))
    return (ours - theirs).dropna()


def _where_printed(
    results: Results, text: str, tables: list[str], dataset: str, row: Row, rival: Row
) -> Iterator[Claim]:
    """The sizes at which the paper's own figures have `row` ahead."""
    for size in _SIZES:
        ours, theirs = (published(tables, dataset, one, size)["mean"].max() for one in (row, rival))
        if ours > theirs:
            leads = _lead(results, dataset, size, row, rival)
            yield _between(f"On {dataset}, {text}", tables[0], leads, dataset, size, row, rival)


def _of_budgets(results: Results) -> Iterator[Claim]:
    for table, dataset, budgets in _BUDGETS:
        for deep, wide, ensemble in (map(Row.parse, budget) for budget in budgets):
            for text, row, rival in (
                (f"{ensemble} beats the deep {deep.model}", ensemble, deep),
                (f"{ensemble} beats the wide {wide.model}", ensemble, wide),
                (f"the wide {wide.series} beats the deep {deep.model}", wide, deep),
            ):
                yield from _where_printed(results, text, [table], dataset, row, rival)


def _of_augmentation(results: Results) -> Iterator[Claim]:
    for row in map(Row.parse, _RESNETS):
        text = f"aggressive augmentation helps {row}"
        stronger = row.changed({"augmentation": "aggressive"})
        yield from _where_printed(results, text, ["table4", "table2a"], "cifar10", stronger, row)


def _of_one_small_network(results: Results) -> Iterator[Claim]:
    for dataset, *names, sizes in _AGAINST_ONE_SMALL:
        row, rival = map(Row.parse, names)
        for size in sizes:
            leads = _lead(results, dataset, size, row, rival)
            yield _between(
                f"On {dataset}, {row} beats {rival}", "figure1", leads, dataset, size, row, rival
            )


def _against_published(results: Results) -> Iterator[Claim]:
    for table, (sizes, rows) in _AGAINST_PUBLISHED.items():
        for row, size in ((row, size) for row in map(Row.parse, rows) for size in sizes):
            printed = published([table], "cifar10", row, size).set_index("competitor")["mean"]
            if printed.get("", 0) > (best := printed.drop("", errors="ignore").max()):
                leads = accuracy_by_seed(results, "cifar10", row, size) - best
                yield _between(
                    f"{row} beats the best published competitor", table, leads, "cifar10", size, row
                )


def _of_losses(results: Results) -> Iterator[Claim]:
    rows = map(Row.parse, (_RESNETS[2], "5 x resnet-20-16", _RESNETS[0]))
    for row, dataset, size in itertools.product(rows, ("cifar10", "cifar100"), _SIZES):
        cosine = better_loss(dataset, row.model, size) == "cosine"
        text = f"On {dataset}, {'the cosine loss' if cosine else 'cross-entropy'} is better"
        both = (row.changed({"loss": "cosine"}), row)[:: 1 if cosine else -1]
        yield _between(
            f"{text} for {row}",
            "figure2",
            _lead(results, dataset, size, *both),
            dataset,
            size,
            *both,
        )


def _of_tables(results: Results) -> Iterator[Claim]:
    records = [r for key, r in results.records.items() if key.startswith("uci ")]
    runs = pd.DataFrame(records, columns=["set", "method", "accuracy"]).astype({"accuracy": float})
    methods = ["random forest", "1 × mlp-10-100", "1 × mlp-10-100 dropout=0.15"]
    by_set = 100 * runs.groupby(["set", "method"])["accuracy"].mean().unstack().reindex(
        columns=methods
    )
    forest, plain, dropout = (by_set[method] for method in methods)
    yield Claim(
        "The forest is ahead of the deep network", "uci", "All sets", (forest - plain).dropna()
    )
    yield Claim("Dropout narrows that gap", "uci", "All sets", (dropout - plain).dropna())
    splits = pd.DataFrame(
        [
            (key.split()[1], 100 * (r["network_accuracy"] - np.mean(r["subnetwork_accuracies"])))
            for key, r in results.records.items()
            if "subnetwork_accuracies" in r
        ],
        columns=["set", "lead"],
    )
    text, simulated = (
        "A network beats its own sub-networks, as an ensemble does",
        splits["set"] == "disc",
    )
    yield Claim(text, "simulated", "The disc", splits["lead"][simulated])
    yield Claim(text, "decorrelation", "All sets", splits[~simulated].groupby("set")["lead"].mean())
