"""Plots an accuracy experiment. Filled markers are measured, and hollow ones are published."""

import itertools

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from keras_ensembles.aliases import Keywords
from keras_ensembles.study.experiment import Experiment, Row
from keras_ensembles.study.outputs import COLORS, NOT_RUN, half_interval, plus_minus

_MARKERS = "osD^vP"
# The paper reports its means and standard deviations over this many runs.
_PUBLISHED_RUNS = 5


def plot(experiment: Experiment, table: pd.DataFrame) -> Figure:
    """Draws a row of panels per data set. Data sets and sizes without a measurement are omitted."""
    measured = table[table["runs"] > 0]
    if experiment.plot == "rows":
        return _plot_by_row(measured)
    if experiment.plot == "bars":
        return _plot_bars(experiment, table[table["competitor"] == ""])
    datasets = measured["dataset"].unique()
    panels = _panels(experiment)
    width = 3.7 * len(panels) if len(panels) > 1 else 6.5
    figure = Figure(figsize=(width, 4.6 * len(datasets)), layout="constrained")
    grid = figure.subplots(len(datasets), len(panels), squeeze=False, sharey="row")
    for dataset, axes_row in zip(datasets, grid, strict=True):
        sizes = measured.loc[measured["dataset"] == dataset, "samples_per_class"].unique()
        cells = table[(table["dataset"] == dataset) & table["samples_per_class"].isin(sizes)]
        for (title, rows), axes in zip(panels.items(), axes_row, strict=True):
            if experiment.plot == "time":
                _plot_against_time(axes, cells[cells["runs"] > 0])
                published_markers = {}
            else:
                published_markers = _plot_against_size(
                    axes, cells[cells["row"].isin(rows)], rows, sorted(sizes)
                )
            axes.set_title(f"{dataset}: {title}" if title else dataset, size=11, parse_math=False)
            axes.grid(axis="y", alpha=0.3)
            _add_legend(axes, published_markers, columns=1 if len(panels) > 1 else 2)
        axes_row[0].set_ylabel("Test accuracy (%)")
    return figure


def _panels(experiment: Experiment) -> dict[str, list[Row]]:
    """Returns the rows that each panel shows, by the panel's title."""
    if experiment.plot == "budgets":
        compared = {row for budget in experiment.budgets for row in budget}
        baseline = [row for row in experiment.rows if row not in compared]
        return {
            title: list(dict.fromkeys(baseline + [budget[index] for budget in experiment.budgets]))
            for index, title in enumerate(("deeper", "wider", "more members"))
        }
    panels: dict[str, list[Row]] = {}
    for row in experiment.rows:
        title = f"{row.members} × {row.model}" if experiment.plot == "losses" else ""
        panels.setdefault(title, []).append(row)
    return panels


def _plot_against_size(
    axes: Axes, table: pd.DataFrame, rows: list[Row], sizes: list[int]
) -> dict[str, str]:
    """Plots accuracy against the training set size.

    Returns the marker of each kind of published number that it drew, by legend label.
    """
    ours = table[table["competitor"] == ""]
    competitors = table[table["competitor"] != ""]
    for index, row in enumerate(rows):
        cells = ours[ours["row"] == row].sort_values("samples_per_class")
        x = np.arange(len(sizes)) + 0.7 * ((index + 0.5) / len(rows) - 0.5)
        style: Keywords = {
            "color": COLORS[index % len(COLORS)],
            "marker": _MARKERS[index % len(_MARKERS)],
        }
        label = str(row) if cells["runs"].any() else f"{row} (not run)"
        axes.errorbar(x, cells["mean"], cells["std"], capsize=2, linewidth=1, label=label, **style)
        published_x = x + 0.2 / len(rows)
        mean = cells["published_mean"]
        std = cells["published_std"]
        axes.errorbar(
            published_x, mean, std, linestyle="", mfc="white", alpha=0.6, elinewidth=0.7, **style
        )
        best = (
            competitors[competitors["row"] == row]
            .groupby("samples_per_class")["published_mean"]
            .max()
        )
        axes.plot(published_x, best.reindex(sizes), "*", color=style["color"], mfc="white", ms=9)
    axes.set_xticks(range(len(sizes)), [str(size) for size in sizes])
    axes.set(xlabel="Training images per class", xlim=(-0.5, len(sizes) - 0.5))
    kinds = (("hollow: published", "o", ours), ("best other published method", "*", competitors))
    return {
        name: marker for name, marker, entries in kinds if entries["published_mean"].notna().any()
    }


def _plot_bars(experiment: Experiment, table: pd.DataFrame) -> Figure:
    """Draws our accuracy beside the published one, in a panel per data set and size."""
    rows = experiment.rows
    measured = table[table["runs"] > 0]
    datasets = measured["dataset"].unique()
    sizes = sorted(measured["samples_per_class"].unique())
    inches = max(2.6 + 2.7 * len(sizes), 7.5), 0.7 + len(datasets) * (0.6 + 0.55 * len(rows))
    figure = Figure(figsize=inches, layout="constrained")
    grid = figure.subplots(len(datasets), len(sizes), squeeze=False, sharey=True)
    cells = table.groupby(["dataset", "samples_per_class"])
    for (dataset, size), axes in zip(itertools.product(datasets, sizes), grid.flat, strict=True):
        _plot_bar_panel(axes, cells.get_group((dataset, size)), bool(experiment.published))
        axes.set_title(f"{dataset}, {size} images per class", size=10, parse_math=False)
    roles = {
        row: f"{role}: "
        for budget in experiment.budgets
        for role, row in zip(("Deep", "Wide", "Ensemble"), budget, strict=True)
    }
    names = [f"{roles.get(row, '')}{row.members} × {row.model}" for row in rows]
    grid[0, 0].set_yticks(range(len(rows)), names)
    grid[0, 0].set_ylim(len(rows) - 0.5, -0.5)
    figure.supxlabel("Test accuracy (%), with the 95% interval of the mean", size=10)
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=2, frameon=False)
    return figure


def _plot_bar_panel(axes: Axes, cells: pd.DataFrame, with_published: bool) -> None:
    """Draws one panel's bars. A mean of too few runs gets no interval."""
    y = np.arange(len(cells)) - 0.2 * with_published
    text_style: Keywords = {
        "va": "center",
        "size": 8,
        "transform": axes.get_yaxis_transform(),
    }
    half_widths = half_interval(cells["std"], cells["runs"]).fillna(0)
    axes.barh(y, cells["mean"], 0.38, xerr=half_widths, color=COLORS[0], label="Measured here")
    for position, mean, runs in zip(y, cells["mean"], cells["runs"], strict=True):
        noun = "runs" if runs > 1 else "run"
        label = f"{mean:.1f} ({runs} {noun})" if runs else NOT_RUN
        axes.text(0.02, position, label, color="white" if runs else COLORS[0], **text_style)
    if with_published:
        means = cells["published_mean"]
        half_widths = half_interval(cells["published_std"], _PUBLISHED_RUNS).fillna(0)
        axes.barh(y + 0.4, means, 0.38, xerr=half_widths, color="#b8bec6", label="Published")
        for position, mean in zip(y + 0.4, means, strict=True):
            axes.text(0.02, position, plus_minus(mean, np.nan, digits=1), **text_style)
    axes.set_xlim(left=0)


def _plot_by_row(measured: pd.DataFrame) -> Figure:
    """Draws a panel per data set and size, for rows whose names are too long for a legend."""
    groups = measured.groupby(["dataset", "samples_per_class"])
    figure = Figure(figsize=(9, 0.9 * len(groups) + 0.3 * len(measured)), layout="constrained")
    panels = figure.subplots(len(groups), squeeze=False)[:, 0]
    for ((dataset, size), cells), axes in zip(groups, panels, strict=True):
        axes.errorbar(cells["mean"], range(len(cells)), xerr=cells["std"], fmt="o", c=COLORS[0])
        axes.axvline(cells["mean"].iloc[0], color="grey", linewidth=0.8, linestyle="--")
        axes.set_yticks(range(len(cells)), cells["row"].map(str), size=8)
        axes.set(xlabel="Test accuracy (%)", ylim=(len(cells) - 0.5, -0.5))
        axes.set_title(f"{dataset}, N = {size}", size=11, parse_math=False)
        axes.grid(axis="y", alpha=0.3)
    return figure


def _plot_against_time(axes: Axes, table: pd.DataFrame) -> None:
    """Plots accuracy against training time, with a line per recipe and size."""
    recipes = table["row"].map(lambda row: row.option("recipe"))
    for index, ((recipe, size), cells) in enumerate(table.groupby([recipes, "samples_per_class"])):
        cells = cells.sort_values("seconds")
        label = f"{recipe} recipe, N = {size}"
        color = COLORS[index % len(COLORS)]
        axes.errorbar(
            cells["seconds"], cells["mean"], cells["std"], marker="o", color=color, label=label
        )
    axes.set(xlabel="Training time (core-seconds)", xscale="log")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())


def _add_legend(axes: Axes, published_markers: dict[str, str], columns: int) -> None:
    handles, labels = axes.get_legend_handles_labels()
    for label, marker in published_markers.items():
        handles.append(Line2D([], [], color="grey", marker=marker, mfc="white", linestyle=""))
        labels.append(label)
    position: Keywords = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16)}
    axes.legend(handles, labels, ncols=columns, frameon=False, fontsize=8, **position)
