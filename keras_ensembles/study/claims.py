"""The index of the results: each claim of both papers, with a verdict from the stored runs."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from keras_ensembles import files
from keras_ensembles.study import gap, outputs
from keras_ensembles.study.accuracy import record_key, training_flops
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.paper_claims import Claim, all_claims
from keras_ensembles.study.results import Results
from keras_ensembles.study.runner import Cell
from keras_ensembles.study.verdicts import verdict

_RUNS = 5
_FLOPS_PER_CORE_HOUR = 150e12  # In float32.
# Each in plain words, with the table and the words of the claim that stands for it.
_HEADLINES = (
    ("20 small ResNets beat a deep one of their cost", "table2a", "resnet-8-16 beats the deep"),
    ("They beat a wide one too", "table2a", "resnet-8-16 beats the wide"),
    ("5 small VGGs beat a wide one", "table2a", "vgg-5-32 beats the wide"),
    ("On small tables, a forest is ahead of a deep network", "uci", "The forest is ahead"),
    ("A network beats its own sub-networks, as an ensemble does", "simulated", "A network beats"),
)


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    return []


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    claims = list(all_claims(results))
    tables = list(dict.fromkeys(claim.table for claim in claims))
    claims.sort(key=lambda claim: tables.index(claim.table))
    numbers = pd.DataFrame(
        [(c.table, c.text, c.cell, c.leads.mean(), len(c.leads), verdict(c.leads)) for c in claims],
        columns=["table", "claim", "cell", "lead", "runs", "verdict"],
    )
    run = collections.defaultdict(list)
    for claim in (claim for claim in claims if len(claim.leads)):
        run[claim.table, claim.text].append(claim)
    text = pd.DataFrame(
        [
            (*key, "; ".join(f"{c.cell}: {_outcome(c.leads)}" for c in own), _across(own))
            for key, own in run.items()
        ],
        columns=["Table", "Claim", "Verdict", "Across sizes"],
    )
    counts = ", ".join(f"{n} {name}" for name, n in numbers["verdict"].value_counts().items())
    notes = [
        "\n".join(_headline(claims, *each) for each in _HEADLINES),
        "A verdict is by Student's t at 5%, on the lead in points over n runs paired by subset, or "
        "over n data sets. The lead has its 95% interval. One run decides nothing. N is images per "
        "class. Across sizes, a seed's leads are averaged first, since its subsets overlap. A cell "
        f"in which the paper itself finds otherwise is no claim, and is left out. Cells: {counts}.",
        outputs.VGG_NOTE,
        f"The papers' tables: {_links(sorted({*tables, 'table3'}))}.",
        f"Our own recipes: {_links(experiment.datasets)}.",
    ]
    sections = {
        "Claims": text,
        "Not run": _not_run(claims, results),
        "Our accuracies less the published ones": gap.by_table(results),
    }
    outputs.write_tables(experiment, folder, numbers, sections, notes)
    page, index = (folder / f"{experiment.name}.md").read_text("utf-8"), folder / "README.md"
    if not index.exists() or index.read_text("utf-8", "replace").startswith(
        page.partition("\n")[0]
    ):
        files.write_text(index, page)


def _links(names: Sequence[str]) -> str:
    return ", ".join(f"[{name}]({name}.md)" for name in names)


def _outcome(leads: pd.Series) -> str:
    if leads.empty:
        return outputs.NOT_RUN
    half = f" ± {outputs.half_interval(leads.std(), len(leads)):.2f}" if len(leads) > 1 else ""
    return f"{verdict(leads)} ({outputs.signed(leads.mean())}{half}, n = {len(leads)})"


def _across(claims: Sequence[Claim]) -> str:
    if len(claims) < 2:
        return outputs.NOTHING
    return _outcome(pd.concat([claim.leads for claim in claims], axis=1).mean(axis=1))


def _headline(claims: Sequence[Claim], words: str, table: str, part: str) -> str:
    first = next(claim for claim in claims if claim.table == table and part in claim.text)
    where = f"CIFAR-10, {first.cell}" if first.needs else first.cell
    return f"- **{words}.** {where}: {_outcome(first.leads)}."


def _not_run(claims: Sequence[Claim], results: Results) -> pd.DataFrame:
    """A line per table. Tables share members, so their hours do not add up."""
    lines = []
    for table, own in itertools.groupby((c for c in claims if c.leads.empty), lambda c: c.table):
        sizes, flops = collections.defaultdict(set), dict[str, float]()
        for dataset, size, row in (need for claim in own for need in claim.needs):
            sizes[dataset].add(size)
            each = training_flops(dataset, row.settings(samples_per_class=size))
            for key in (record_key(dataset, row, size, seed) for seed in range(_RUNS)):
                missing = row.members - results.get(key).get("members", 0)
                flops[key] = max(flops.get(key, 0), missing * each)
        where = (f"{name} at N = {', '.join(map(str, sorted(at)))}" for name, at in sizes.items())
        hours = sum(flops.values()) / _FLOPS_PER_CORE_HOUR
        lines.append({
            "Table": table,
            "Sizes": "; ".join(where) or "all",
            f"Hours of one core, for {_RUNS} runs": f"{hours:,.0f}" if flops else outputs.NOTHING,
            "Command": f"./run_all.sh {table}",
        })  # fmt: skip
    return pd.DataFrame(lines)
