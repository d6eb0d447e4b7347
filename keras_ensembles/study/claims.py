"""The index of the results: each claim of both papers, with a verdict from the stored runs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles import files
from keras_ensembles.study import outputs
from keras_ensembles.study.accuracy import accuracy_by_seed
from keras_ensembles.study.experiment import Context, Experiment, Row
from keras_ensembles.study.published import better_loss, published
from keras_ensembles.study.results import Results
from keras_ensembles.study.runner import Cell
from keras_ensembles.study.verdicts import verdict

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
Claim = tuple[str, str, str, pd.Series]  # Its text, table and cell, and each run's lead in points.


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    return []


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    claims = [
        *_of_budgets(results),
        *_against_published(results),
        *_of_losses(results),
        *_of_tables(results),
    ]
    numbers = pd.DataFrame(
        [
            (table, text, cell, leads.mean(), len(leads), verdict(leads))
            for text, table, cell, leads in claims
        ],
        columns=["table", "claim", "cell", "lead", "runs", "verdict"],
    )

    def outcome(cells: pd.DataFrame) -> str:
        run = cells[cells["runs"] > 0].itertuples()
        found = [f"{c.cell}: {c.verdict} ({outputs.signed(c.lead)}, n = {c.runs})" for c in run]
        rest = [f"the rest {outputs.NOT_RUN}" if found else outputs.NOT_RUN] * (
            len(found) < len(cells)
        )
        return "; ".join(found + rest)

    groups = numbers.groupby(["table", "claim"], sort=False)
    text = pd.DataFrame(
        [(*key, outcome(own)) for key, own in groups], columns=["Table", "Claim", "Verdict"]
    )
    counts = ", ".join(f"{n} {name}" for name, n in numbers["verdict"].value_counts().items())
    notes = [
        "A verdict is by Student's t at 5%, on the lead in points over n runs paired by subset, or "
        "over n data sets. One run decides nothing. N is images per class. A cell in which the "
        f"paper itself finds otherwise is no claim, and is left out. Cells: {counts}.",
        outputs.VGG_NOTE,
        "The papers' tables: "
        + ", ".join(
            f"[{name}]({name}.md)" for name in sorted({*numbers["table"], "table3", "figure1"})
        )
        + ".",
        "Our own recipes: "
        + ", ".join(f"[{name}]({name}.md)" for name in experiment.datasets)
        + ".",
    ]
    outputs.write_tables(experiment, folder, numbers, {"Claims": text}, notes)
    page, index = (folder / f"{experiment.name}.md").read_text("utf-8"), folder / "README.md"
    if not index.exists() or index.read_text("utf-8", "replace").startswith(
        page.partition("\n")[0]
    ):
        files.write_text(index, page)


def _lead(results: Results, dataset: str, size: int, row: Row, rival: Row) -> pd.Series:
    ours, theirs = (accuracy_by_seed(results, dataset, each, size) for each in (row, rival))
    return (ours - theirs).dropna()


def _of_budgets(results: Results) -> Iterator[Claim]:
    for table, dataset, budgets in _BUDGETS:
        for *rivals, ensemble in (map(Row.parse, budget) for budget in budgets):
            for kind, rival in zip(("deep", "wide"), rivals, strict=True):
                for size in _SIZES:
                    printed = [
                        published([table], dataset, row, size)["mean"].max()
                        for row in (ensemble, rival)
                    ]
                    if printed[0] > printed[1]:
                        text = f"On {dataset}, {ensemble} beats the {kind} {rival.model}"
                        yield (
                            text,
                            table,
                            f"N = {size}",
                            _lead(results, dataset, size, ensemble, rival),
                        )


def _against_published(results: Results) -> Iterator[Claim]:
    for table, (sizes, rows) in _AGAINST_PUBLISHED.items():
        for row, size in ((row, size) for row in map(Row.parse, rows) for size in sizes):
            printed = published([table], "cifar10", row, size).set_index("competitor")["mean"]
            if printed.get("", 0) > (best := printed.drop("", errors="ignore").max()):
                leads = accuracy_by_seed(results, "cifar10", row, size) - best
                yield f"{row} beats the best published competitor", table, f"N = {size}", leads


def _of_losses(results: Results) -> Iterator[Claim]:
    rows = map(Row.parse, (_RESNETS[2], "5 x resnet-20-16", _RESNETS[0]))
    for row, dataset in ((row, name) for row in rows for name in ("cifar10", "cifar100")):
        for size in _SIZES:
            leads = _lead(results, dataset, size, row.changed({"loss": "cosine"}), row)
            if better_loss(dataset, row.model, size) == "cosine":
                yield (
                    f"On {dataset}, the cosine loss is better for {row}",
                    "figure2",
                    f"N = {size}",
                    leads,
                )
            else:
                yield (
                    f"On {dataset}, cross-entropy is better for {row}",
                    "figure2",
                    f"N = {size}",
                    -leads,
                )


def _of_tables(results: Results) -> Iterator[Claim]:
    records = [r for key, r in results.records.items() if key.startswith("uci ")]
    runs = pd.DataFrame(records, columns=["set", "method", "accuracy"]).astype({"accuracy": float})
    methods = ["random forest", "1 × mlp-10-100", "1 × mlp-10-100 dropout=0.15"]
    by_set = 100 * runs.groupby(["set", "method"])["accuracy"].mean().unstack().reindex(
        columns=methods
    )
    forest, plain, dropout = (by_set[method] for method in methods)
    yield "The forest is ahead of the deep network", "uci", "All sets", (forest - plain).dropna()
    yield "Dropout narrows that gap", "uci", "All sets", (dropout - plain).dropna()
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
    yield text, "simulated", "The disc", splits["lead"][simulated]
    yield text, "decorrelation", "All sets", splits[~simulated].groupby("set")["lead"].mean()
