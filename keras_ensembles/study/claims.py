"""The index of the results: each claim of both papers, with a verdict from the stored runs."""

from pathlib import Path

import pandas as pd

from keras_ensembles import files
from keras_ensembles.study import gap, outputs
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.paper_claims import all_claims
from keras_ensembles.study.results import Results
from keras_ensembles.study.runner import Cell
from keras_ensembles.study.verdicts import verdict


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    return []


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    numbers = pd.DataFrame(
        [
            (table, text, cell, leads.mean(), len(leads), verdict(leads))
            for text, table, cell, leads in all_claims(results)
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

    by_table = numbers.sort_values("table", key=lambda names: pd.factorize(names)[0], kind="stable")
    groups = by_table.groupby(["table", "claim"], sort=False)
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
        + ", ".join(f"[{name}]({name}.md)" for name in sorted({*numbers["table"], "table3"}))
        + ".",
        "Our own recipes: "
        + ", ".join(f"[{name}]({name}.md)" for name in experiment.datasets)
        + ".",
    ]
    sections = {"Claims": text, "Our accuracies less the published ones": gap.by_table(results)}
    outputs.write_tables(experiment, folder, numbers, sections, notes)
    page, index = (folder / f"{experiment.name}.md").read_text("utf-8"), folder / "README.md"
    if not index.exists() or index.read_text("utf-8", "replace").startswith(
        page.partition("\n")[0]
    ):
        files.write_text(index, page)
