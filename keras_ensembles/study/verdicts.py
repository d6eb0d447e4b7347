"""A verdict on each claim of the ensembles paper, from the runs at hand."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Experiment, Row
from keras_ensembles.study.published import better_loss


class _Side(NamedTuple):
    name: str
    by_seed: pd.Series | float  # A competitor has only its published figure.
    published: float


def verdicts(experiment: Experiment, table: pd.DataFrame) -> pd.DataFrame:
    """Where the paper's own figures go against its rule, the claim is theirs."""
    lines = []
    for (dataset, size), part in table.groupby(["dataset", "samples_per_class"], sort=False):
        for ahead, behind in _pairs(experiment, part, dataset, size):
            if ahead.published < behind.published:
                ahead, behind = behind, ahead
            leads = pd.Series(ahead.by_seed - behind.by_seed).dropna()
            lines.append({
                "Data": dataset,
                "N": size,
                "Claim": f"{ahead.name[0].upper()}{ahead.name[1:]} beats {behind.name}",
                "Lead": outputs.signed(leads.mean()),
                "Runs": len(leads),
                "Published lead": ahead.published - behind.published,
                "Verdict": verdict(leads),
            })  # fmt: skip
    found = pd.DataFrame(lines).dropna(axis="columns", how="all")
    if "Published lead" in found:
        found["Published lead"] = found["Published lead"].map(outputs.signed)
    return found


def verdict(leads: pd.Series) -> str:
    """By Student's t at 5%. Runs of one seed share their subset, so they are compared in pairs."""
    if leads.empty:
        return outputs.NOT_RUN
    if len(leads) < 2 or not abs(leads.mean()) > outputs.half_interval(leads.std(), len(leads)):
        return "undecided"
    return "reproduced" if leads.mean() > 0 else "contradicted"


def _pairs(
    experiment: Experiment, part: pd.DataFrame, dataset: str, size: int
) -> Iterator[tuple[_Side, _Side]]:
    """The one that the paper expects to win comes first."""
    ours = {line["row"]: line for line in part[part["competitor"] == ""].to_dict("records")}

    def side(row: Row, kind: str = "") -> _Side:
        by_seed = pd.Series(ours[row]["by_seed"], dtype=float)
        return _Side(f"{kind} ({row})" if kind else str(row), by_seed, ours[row]["published_mean"])

    for deep, wide, ensemble in experiment.budgets:
        kind = "longer" if deep.model == ensemble.model else "deep"
        yield side(ensemble, "ensemble"), side(wide, "wide")
        yield side(ensemble, "ensemble"), side(deep, kind)
        yield side(wide, "wide"), side(deep, kind)
    for row in (row for row in ours if row.option("loss") == "cosine"):
        if (rival := row.changed({"loss": "cross_entropy"})) in ours:
            losses = [("cosine", side(row)), ("cross-entropy", side(rival))]
            if better_loss(dataset, row.model, size) == "cross_entropy":
                losses.reverse()
            (better, ahead), (worse, behind) = losses
            yield ahead._replace(name=better), behind._replace(name=f"{worse} for {rival}")
    for line in part[part["competitor"] != ""].to_dict("records"):
        mean = line["published_mean"]
        yield side(line["row"]), _Side(f"the published {line['competitor']}", mean, mean)
