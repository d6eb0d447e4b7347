"""Writes the index of the results: each claim of both papers, with a verdict from the runs."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from keras_ensembles import files
from keras_ensembles.ownership import head
from keras_ensembles.study import claims_overview, gap, outputs, verdicts
from keras_ensembles.study.accuracy import record_key, training_flops
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.paper_claims import Claim, all_claims
from keras_ensembles.study.results import Results
from keras_ensembles.study.runner import Cell
from keras_ensembles.study.verdicts import verdict

# The cost of the cells that were not run is estimated for this many runs, as in the paper.
_RUNS = 5
# One CPU core does this many FLOPs an hour in float32.
_FLOPS_PER_CORE_HOUR = 150e12
# Each headline has its plain wording, its table, and a phrase that identifies its claim.
_HEADLINES = (
    ("20 small ResNets beat a deep one of their cost", "table2a", "resnet-8-16 beats the deep"),
    ("They beat a wide one too", "table2a", "resnet-8-16 beats the wide"),
    ("5 small VGGs beat a wide one", "table2a", "vgg-5-32 beats the wide"),
    ("On small tables, a forest is ahead of a deep network", "uci", "The forest is ahead"),
    ("A network beats its own sub-networks, as an ensemble does", "simulated", "A network beats"),
)


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """Returns no cells, since the index only reads what other experiments have measured."""
    return []


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    """Writes the index, and copies it to `README.md` unless that file is someone else's."""
    claims = list(all_claims(results))
    tables = list(dict.fromkeys(claim.table for claim in claims))
    claims.sort(key=lambda claim: tables.index(claim.table))
    numbers = pd.DataFrame(
        [(c.table, c.text, c.cell, c.leads.mean(), len(c.leads), verdict(c.leads)) for c in claims],
        columns=["table", "claim", "cell", "lead", "runs", "verdict"],
    )
    measured = [claim for claim in claims if len(claim.leads)]
    accuracies = gap.distinct_cells(results)
    notes = [claims_overview.paragraph(claims, accuracies)]
    figure = None
    if measured:
        figure = claims_overview.plot(measured, accuracies)
        notes.append(outputs.figure_link(experiment))
    notes += [
        "\n".join(_headline(claims, *headline) for headline in _HEADLINES),
        f"{verdicts.NOTE} A lead is in percentage points, over n runs paired by subset or over n "
        "data sets, and from three runs on it has its 95% interval. N is images per class. Across "
        "sizes, a seed's leads are averaged first, since its subsets overlap. A cell in which the "
        "paper itself finds otherwise is no claim, and is left out.",
        outputs.VGG_NOTE,
        f"The papers' tables: {_links(sorted({*tables, 'table3'}))}.",
        f"Our own recipes: {_links(experiment.datasets)}.",
    ]
    sections = {
        "Claims": _claim_table(measured),
        "Not run": _not_run_table(claims, results),
        "Our accuracies less the published ones": gap.by_table(results),
    }
    outputs.write_tables(experiment, folder, numbers, sections, notes, figure)

    page = (folder / f"{experiment.name}.md").read_text("utf-8")
    title = page.partition("\n")[0]
    readme = folder / "README.md"
    if not readme.exists() or head(readme).startswith(title.encode()):
        files.write_text(readme, page, Path.is_file)


def _claim_table(measured: Sequence[Claim]) -> pd.DataFrame:
    """Returns a row per claim, with its outcome at each training set size and across them."""
    by_text = collections.defaultdict(list)
    for claim in measured:
        by_text[claim.table, claim.text].append(claim)
    rows = []
    for (table, text), claims in by_text.items():
        outcomes = "; ".join(f"{claim.cell}: {_outcome(claim.leads)}" for claim in claims)
        rows.append((table, text, outcomes, _outcome_across_sizes(claims)))
    return pd.DataFrame(rows, columns=["Table", "Claim", "Verdict", "Across sizes"])


def _links(names: Sequence[str]) -> str:
    return ", ".join(f"[{name}]({name}.md)" for name in names)


def _outcome(leads: pd.Series) -> str:
    """Formats the verdict with the mean lead and, given enough runs, its 95% interval."""
    if leads.empty:
        return outputs.NOT_RUN
    lead = outputs.signed(leads.mean())
    if len(leads) >= outputs.MIN_RUNS:
        lead += f" ± {outputs.half_interval(leads.std(), len(leads)):.2f}"
    return f"{verdict(leads)} ({lead}, n = {len(leads)})"


def _outcome_across_sizes(claims: Sequence[Claim]) -> str:
    """Averages each seed's leads over the sizes first, because a seed's subsets overlap."""
    if len(claims) < 2:
        return outputs.NOTHING
    return _outcome(pd.concat([claim.leads for claim in claims], axis=1).mean(axis=1))


def _headline(claims: Sequence[Claim], wording: str, table: str, phrase: str) -> str:
    """Returns a list item for the first claim of `table` that contains `phrase`."""
    first = next(claim for claim in claims if claim.table == table and phrase in claim.text)
    where = f"CIFAR-10, {first.cell}" if first.needs else first.cell
    return f"- **{wording}.** {where}: {_outcome(first.leads)}."


def _not_run_table(claims: Sequence[Claim], results: Results) -> pd.DataFrame:
    """Returns a row per table, with the cost of the claims that have no run yet.

    Tables share members, so their hours do not add up.
    """
    rows = []
    not_run = (claim for claim in claims if claim.leads.empty)
    for table, table_claims in itertools.groupby(not_run, lambda claim: claim.table):
        sizes = collections.defaultdict(set)
        flops: dict[str, float] = {}
        for claim in table_claims:
            for dataset, size, row in claim.needs:
                sizes[dataset].add(size)
                member_flops = training_flops(dataset, row.settings(samples_per_class=size))
                for seed in range(_RUNS):
                    key = record_key(dataset, row, size, seed)
                    missing = row.members - results.get(key).get("members", 0)
                    flops[key] = max(flops.get(key, 0), missing * member_flops)
        descriptions = [
            f"{dataset} at N = {', '.join(map(str, sorted(sizes[dataset])))}" for dataset in sizes
        ]
        hours = sum(flops.values()) / _FLOPS_PER_CORE_HOUR
        rows.append({
            "Table": table,
            "Sizes": "; ".join(descriptions) or "all",
            f"Hours of one core, for {_RUNS} runs": f"{hours:,.0f}" if flops else outputs.NOTHING,
            "Command": f"./run_all.sh {table}",
        })  # fmt: skip
    return pd.DataFrame(rows)
