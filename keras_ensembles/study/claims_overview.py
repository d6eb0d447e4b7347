"""Sums up the whole reproduction in the paragraph and the figure that open the index."""

import collections
import itertools
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from keras_ensembles.study import outputs
from keras_ensembles.study.paper_claims import Claim
from keras_ensembles.study.verdicts import CONTRADICTED, REPRODUCED, UNDECIDED, verdict

_VERDICT_COLORS = {
    REPRODUCED: outputs.COLORS[0],
    CONTRADICTED: outputs.COLORS[1],
    UNDECIDED: "#808080",
}
# Data sets get other colours than verdicts, so that the two panels cannot be confused.
_DATASET_STYLES = tuple(zip(outputs.COLORS[2:6], "osD^", strict=True))
# This many empty rows lie between two tables in the panel of leads.
_TABLE_SPACING = 2
_BAND_PADDING = (_TABLE_SPACING + 1) / 2


def paragraph(claims: Sequence[Claim], accuracies: pd.DataFrame) -> str:
    """Says how the measured claims came out, and how far our accuracies are from the paper's.

    `accuracies` holds the published cells, as `gap.distinct_cells` returns them.
    """
    return f"{_describe_claims(claims)} {_describe_accuracies(accuracies['gap'])}".strip()


def plot(measured: Sequence[Claim], accuracies: pd.DataFrame) -> Figure:
    """Draws the lead of each measured claim, and our accuracies against the published ones.

    The claims of one table must be adjacent in `measured`.
    """
    accuracies = accuracies.dropna(subset="measured")
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(1, 1 if accuracies.empty else 2, squeeze=False)[0]
    _plot_leads(panels[0], measured)
    if not accuracies.empty:
        _plot_accuracies(panels[1], accuracies)
    return figure


def _describe_claims(claims: Sequence[Claim]) -> str:
    measured = [claim.leads for claim in claims if len(claim.leads)]
    if not measured:
        return f"None of the papers' {len(claims)} claims has been measured yet."
    agreeing = sum(leads.mean() > 0 for leads in measured)
    too_few_runs = sum(len(leads) < outputs.MIN_RUNS for leads in measured)
    counts = collections.Counter(map(verdict, measured))
    return (
        f"The runs here measure {len(measured)} of the papers' {len(claims)} claims, counting each "
        f"training set size as a claim. **The result points the paper's way in {agreeing} of "
        f"them. The verdicts are {counts[REPRODUCED]} reproduced, {counts[CONTRADICTED]} "
        f"contradicted and {counts[UNDECIDED]} undecided.** Of the undecided, {too_few_runs} have "
        f"fewer than {outputs.MIN_RUNS} runs."
    )


def _describe_accuracies(gaps: pd.Series) -> str:
    if not gaps.count():
        return ""
    direction = "below" if gaps.mean() < 0 else "above"
    return (
        f"The runs also measure {gaps.count()} of the ensembles paper's {len(gaps)} accuracies. "
        f"**Ours lie {abs(gaps.mean()):.1f} points {direction} the published ones on "
        f"average**. The mean absolute difference is {gaps.abs().mean():.1f} points, the range is "
        f"{gaps.min():+z.1f} to {gaps.max():+z.1f}, and ours is the lower in {(gaps < 0).sum()}."
    )


def _plot_leads(axes: Axes, measured: Sequence[Claim]) -> None:
    """Draws a forest plot, with a band per table and the largest lead of each at the top."""
    first_row = 0
    table_centres: dict[str, float] = {}
    for table, claims in itertools.groupby(measured, lambda claim: claim.table):
        all_leads = sorted((claim.leads for claim in claims), key=lambda leads: -leads.mean())
        for row, leads in enumerate(all_leads, start=first_row):
            color = _VERDICT_COLORS[verdict(leads)]
            has_interval = len(leads) >= outputs.MIN_RUNS
            axes.errorbar(
                leads.mean(),
                row,
                xerr=outputs.half_interval(leads.std(), len(leads)) if has_interval else None,
                fmt="o",
                color=color,
                markerfacecolor=color if has_interval else "white",
                markersize=4,
                linewidth=1,
            )
        last_row = first_row + len(all_leads) - 1
        if len(table_centres) % 2 == 0:
            band = (first_row - _BAND_PADDING, last_row + _BAND_PADDING)
            axes.axhspan(*band, color="#f2f2f2", linewidth=0)
        table_centres[table] = (first_row + last_row) / 2
        first_row = last_row + 1 + _TABLE_SPACING
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(list(table_centres.values()), list(table_centres))
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(last_row + _BAND_PADDING, -_BAND_PADDING)
    axes.set_title("Each measured claim: right of zero agrees with the paper", size=11)
    axes.set_xlabel("Lead of the paper's winner (points), with its 95% interval")

    handles = [
        Line2D([], [], color=color, marker="o", markersize=4, linewidth=1, label=name)
        for name, color in _VERDICT_COLORS.items()
    ]
    label = f"undecided: fewer than {outputs.MIN_RUNS} runs"
    color = _VERDICT_COLORS[UNDECIDED]
    handles.append(Line2D([], [], color=color, marker="o", ms=4, mfc="white", ls="", label=label))
    _add_legend(axes, handles)


def _plot_accuracies(axes: Axes, accuracies: pd.DataFrame) -> None:
    """Draws our mean accuracy against the published one, with a marker style per data set."""
    limits = (0, accuracies[["mean", "measured"]].to_numpy().max() + 5)
    handles = axes.plot(limits, limits, "--", color="grey", linewidth=0.8, label="equal accuracy")
    styles = itertools.cycle(_DATASET_STYLES)
    for dataset, cells in accuracies.groupby("dataset"):
        color, marker = next(styles)
        handles += axes.plot(
            cells["mean"], cells["measured"], marker, color=color, ms=5, alpha=0.75, label=dataset
        )
    axes.set(xlim=limits, ylim=limits)
    axes.set(xlabel="Published test accuracy (%)", ylabel="Our test accuracy (%)")
    axes.set_title("Each measured accuracy against the published one", size=11)
    axes.grid(alpha=0.3)
    _add_legend(axes, handles)


def _add_legend(axes: Axes, handles: list[Line2D]) -> None:
    axes.legend(
        handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False
    )
