"""Decides whether the stored runs reproduce or contradict a claim of the papers."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Experiment, Row
from keras_ensembles.study.published import better_loss

REPRODUCED = "reproduced"
CONTRADICTED = "contradicted"
UNDECIDED = "undecided"
NOTE = (
    "A verdict needs at least three runs, and with fewer a claim is undecided. It is reproduced or "
    "contradicted where Student's t rejects a lead of zero at 5%."
)


class _Method(NamedTuple):
    """One of the two methods that a claim compares."""

    name: str
    by_seed: pd.Series | float  # A competitor has only its published accuracy.
    published: float


def verdicts(experiment: Experiment, table: pd.DataFrame) -> pd.DataFrame:
    """Returns an experiment's table of claims, with a verdict on each.

    Where the paper's own numbers go against its general rule, the claim follows the numbers.
    """
    claims = []
    for (dataset, size), cells in table.groupby(["dataset", "samples_per_class"], sort=False):
        for winner, loser in _pairs(experiment, cells, dataset, size):
            if winner.published < loser.published:
                winner, loser = loser, winner
            leads = pd.Series(winner.by_seed - loser.by_seed).dropna()
            claims.append({
                "Data": dataset,
                "N": size,
                "Claim": f"{winner.name[0].upper()}{winner.name[1:]} beats {loser.name}",
                "Lead": outputs.signed(leads.mean()),
                "Runs": len(leads),
                "Published lead": winner.published - loser.published,
                "Verdict": verdict(leads),
            })  # fmt: skip
    claim_table = pd.DataFrame(claims).dropna(axis="columns", how="all")
    if "Published lead" in claim_table:
        claim_table["Published lead"] = claim_table["Published lead"].map(outputs.signed)
    return claim_table


def verdict(leads: pd.Series) -> str:
    """Returns the verdict on a claim, by a two-sided Student's t-test at 5%.

    `leads` holds one accuracy difference per run. Runs with one seed share their training subset,
    so the differences are paired.
    """
    if leads.empty:
        return outputs.NOT_RUN
    if len(leads) < outputs.MIN_RUNS:
        return UNDECIDED
    if abs(leads.mean()) > outputs.half_interval(leads.std(), len(leads)):
        return REPRODUCED if leads.mean() > 0 else CONTRADICTED
    return UNDECIDED


def _pairs(
    experiment: Experiment, cells: pd.DataFrame, dataset: str, size: int
) -> Iterator[tuple[_Method, _Method]]:
    """Yields the pairs of methods to compare, with the paper's expected winner first."""
    ours = {record["row"]: record for record in cells[cells["competitor"] == ""].to_dict("records")}

    def method(row: Row, role: str = "") -> _Method:
        by_seed = pd.Series(ours[row]["by_seed"], dtype=float)
        return _Method(
            f"{role} ({row})" if role else str(row), by_seed, ours[row]["published_mean"]
        )

    for deep, wide, ensemble in experiment.budgets:
        role = "longer" if deep.model == ensemble.model else "deep"
        yield method(ensemble, "ensemble"), method(wide, "wide")
        yield method(ensemble, "ensemble"), method(deep, role)
        yield method(wide, "wide"), method(deep, role)
    for row in (row for row in ours if row.option("loss") == "cosine"):
        if (rival := row.changed({"loss": "cross_entropy"})) in ours:
            losses = [("cosine", method(row)), ("cross-entropy", method(rival))]
            if better_loss(dataset, row.model, size) == "cross_entropy":
                losses.reverse()
            (better, winner), (worse, loser) = losses
            yield winner._replace(name=better), loser._replace(name=f"{worse} for {rival}")
    for record in cells[cells["competitor"] != ""].to_dict("records"):
        mean = record["published_mean"]
        yield method(record["row"]), _Method(f"the published {record['competitor']}", mean, mean)
