"""Lists the claims of the two papers, each with its lead in the stored runs.

A lead is the accuracy of the method that the paper expects to win, less that of the other, in
percentage points.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.study.accuracy import accuracy_by_seed
from keras_ensembles.study.experiment import Row
from keras_ensembles.study.published import better_loss, published
from keras_ensembles.study.results import Results

# These are the numbers of training images per class in the paper's tables.
_SIZES = (10, 50, 100, 250)
_RESNETS = ("resnet-110-16", "resnet-8-72", "20 x resnet-8-16")
_VGGS = ("vgg-9-32", "vgg-5-76", "5 x vgg-5-32")
_SMALLER_BUDGETS = (
    ("resnet-26-16", "resnet-8-36", "5 x resnet-8-16"),
    ("resnet-50-16", "resnet-8-50", "10 x resnet-8-16"),
)
# Each entry holds a table, its data set, and the deep, wide and ensemble rows of each budget.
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
    ("table5a", "cifar10", _SMALLER_BUDGETS),
    ("table5b", "cifar100", _SMALLER_BUDGETS),
)
# These tables compare ensembles with other published methods. Each has its sizes and rows.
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
# Section 5.3 compares models with a single resnet-8-16, in a figure that prints no numbers. Each
# entry holds the data set, the winner, the loser and the sizes.
_SMALL_RESNET = "resnet-8-16"
_AGAINST_ONE_SMALL = (
    ("cifar10", "5 x resnet-8-16", _SMALL_RESNET, _SIZES),
    ("cifar100", "5 x resnet-8-16", _SMALL_RESNET, _SIZES),
    ("cifar10", _SMALL_RESNET, "resnet-110-16", _SIZES),
    ("cifar100", _SMALL_RESNET, "resnet-110-16", _SIZES[:-1]),
    ("cifar100", "resnet-8-72", _SMALL_RESNET, _SIZES),
)


class Claim(NamedTuple):
    """A claim of a paper, at one training set size or on one group of data sets."""

    text: str
    table: str
    cell: str
    leads: pd.Series  # It holds the lead of each run or data set, in percentage points.
    # These are the cells that it compares, each as (data set, size, row).
    needs: Sequence[tuple[str, int, Row]] = ()


def _claim_at_size(
    text: str, table: str, leads: pd.Series, dataset: str, size: int, *rows: Row
) -> Claim:
    return Claim(text, table, f"N = {size}", leads, [(dataset, size, row) for row in rows])


def all_claims(results: Results) -> Iterator[Claim]:
    """Yields every claim, including those that have no run yet."""
    for source in (
        _budget_claims,
        _augmentation_claims,
        _competitor_claims,
        _small_network_claims,
        _loss_claims,
        _tabular_claims,
    ):
        yield from source(results)


def _lead(results: Results, dataset: str, size: int, row: Row, rival: Row) -> pd.Series:
    """Returns the lead of `row` over `rival` for each seed that both have run."""
    ours = accuracy_by_seed(results, dataset, row, size)
    theirs = accuracy_by_seed(results, dataset, rival, size)
    return (ours - theirs).dropna()


def _claims_where_published(
    results: Results, text: str, tables: list[str], dataset: str, row: Row, rival: Row
) -> Iterator[Claim]:
    """Yields a claim for each size at which the published numbers have `row` ahead of `rival`."""
    for size in _SIZES:
        ours = published(tables, dataset, row, size)["mean"].max()
        theirs = published(tables, dataset, rival, size)["mean"].max()
        if ours > theirs:
            leads = _lead(results, dataset, size, row, rival)
            yield _claim_at_size(
                f"On {dataset}, {text}", tables[0], leads, dataset, size, row, rival
            )


def _budget_claims(results: Results) -> Iterator[Claim]:
    for table, dataset, budgets in _BUDGETS:
        for deep, wide, ensemble in (map(Row.parse, budget) for budget in budgets):
            for text, row, rival in (
                (f"{ensemble} beats the deep {deep.model}", ensemble, deep),
                (f"{ensemble} beats the wide {wide.model}", ensemble, wide),
                (f"the wide {wide.series} beats the deep {deep.model}", wide, deep),
            ):
                yield from _claims_where_published(results, text, [table], dataset, row, rival)


def _augmentation_claims(results: Results) -> Iterator[Claim]:
    for row in map(Row.parse, _RESNETS):
        text = f"aggressive augmentation helps {row}"
        stronger = row.changed({"augmentation": "aggressive"})
        yield from _claims_where_published(
            results, text, ["table4", "table2a"], "cifar10", stronger, row
        )


def _small_network_claims(results: Results) -> Iterator[Claim]:
    for dataset, *names, sizes in _AGAINST_ONE_SMALL:
        row, rival = map(Row.parse, names)
        for size in sizes:
            leads = _lead(results, dataset, size, row, rival)
            yield _claim_at_size(
                f"On {dataset}, {row} beats {rival}", "figure1", leads, dataset, size, row, rival
            )


def _competitor_claims(results: Results) -> Iterator[Claim]:
    for table, (sizes, rows) in _AGAINST_PUBLISHED.items():
        for row, size in itertools.product(map(Row.parse, rows), sizes):
            accuracies = published([table], "cifar10", row, size).set_index("competitor")["mean"]
            best = accuracies.drop("", errors="ignore").max()
            if accuracies.get("", 0) > best:
                leads = accuracy_by_seed(results, "cifar10", row, size) - best
                yield _claim_at_size(
                    f"{row} beats the best published competitor", table, leads, "cifar10", size, row
                )


def _loss_claims(results: Results) -> Iterator[Claim]:
    rows = map(Row.parse, (_RESNETS[2], "5 x resnet-20-16", _RESNETS[0]))
    for row, dataset, size in itertools.product(rows, ("cifar10", "cifar100"), _SIZES):
        cosine_row = row.changed({"loss": "cosine"})
        if better_loss(dataset, row.model, size) == "cosine":
            loss, winner, loser = "the cosine loss", cosine_row, row
        else:
            loss, winner, loser = "cross-entropy", row, cosine_row
        text = f"On {dataset}, {loss} is better for {row}"
        leads = _lead(results, dataset, size, winner, loser)
        yield _claim_at_size(text, "figure2", leads, dataset, size, winner, loser)


def _tabular_claims(results: Results) -> Iterator[Claim]:
    """Yields the claims of the second paper, which is about tabular data."""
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
    subnetwork_leads = []
    for key, record in results.records.items():
        if "subnetwork_accuracies" in record:
            lead = record["network_accuracy"] - np.mean(record["subnetwork_accuracies"])
            subnetwork_leads.append((key.split()[1], 100 * lead))
    splits = pd.DataFrame(subnetwork_leads, columns=["set", "lead"])
    simulated = splits["set"] == "disc"
    text = "A network beats its own sub-networks, as an ensemble does"
    yield Claim(text, "simulated", "The disc", splits["lead"][simulated])
    yield Claim(text, "decorrelation", "All sets", splits[~simulated].groupby("set")["lead"].mean())
