"""A verdict on each claim of the ensembles paper, from the runs at hand."""

from collections.abc import Iterator

import pandas as pd

from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Experiment
from keras_ensembles.study.published import better_loss

Comparison = tuple[str, pd.Series]  # A claim, and by how many points it holds for each seed.


def verdicts(experiment: Experiment, table: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for (dataset, size), part in table.groupby(["dataset", "samples_per_class"], sort=False):
        for claim, leads in _comparisons(experiment, part, dataset, size):
            leads = leads.dropna()
            lead = outputs.signed(leads.mean())
            lines.append((dataset, size, claim, lead, len(leads), verdict(leads)))
    return pd.DataFrame(lines, columns=["Data", "N", "Claim", "Lead", "Runs", "Verdict"])


def verdict(leads: pd.Series) -> str:
    """By Student's t at 5%. Runs of one seed share their subset, so they are compared in pairs."""
    if leads.empty:
        return outputs.NOT_RUN
    if len(leads) < 2 or not abs(leads.mean()) > outputs.half_interval(leads.std(), len(leads)):
        return "undecided"
    return "reproduced" if leads.mean() > 0 else "contradicted"


def _comparisons(
    experiment: Experiment, part: pd.DataFrame, dataset: str, size: int
) -> Iterator[Comparison]:
    ours = part[part["competitor"] == ""]
    runs = {
        row: pd.Series(seeds, dtype=float) for row, seeds in ours[["row", "by_seed"]].to_numpy()
    }
    for deep, wide, ensemble in experiment.budgets:
        yield f"Ensemble ({ensemble}) beats wide ({wide})", runs[ensemble] - runs[wide]
        kind = "longer" if deep.model == ensemble.model else "deep"
        yield f"Ensemble ({ensemble}) beats {kind} ({deep})", runs[ensemble] - runs[deep]
        yield f"Wide ({wide}) beats {kind} ({deep})", runs[wide] - runs[deep]
    for row in (row for row in runs if row.option("loss") == "cosine"):
        rival = row.changed({"loss": "cross_entropy"})
        if rival not in runs:
            continue
        if better_loss(dataset, row.model, size) == "cross_entropy":
            yield f"Cross-entropy beats cosine for {rival}", runs[rival] - runs[row]
        else:
            yield f"Cosine beats cross-entropy for {rival}", runs[row] - runs[rival]
    for line in part[part["competitor"] != ""].to_dict("records"):
        claim = f"{line['row']} beats the published {line['competitor']}"
        yield claim, runs[line["row"]] - line["published_mean"]
