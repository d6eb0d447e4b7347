"""The report's plots of training and of the inputs, which every kind of target shares."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from keras_ensembles.aliases import Keywords
from keras_ensembles.data.formatting import format_number
from keras_ensembles.prediction.effects import Effect
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.reports.plots import BLUE, ORANGE, in_percent, shortened
from keras_ensembles.targets.target import Target

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.axes import Axes

    from keras_ensembles.report.notebook_figure import NotebookFigure

_MAX_COLUMNS = 12


def empty_figure(inches: tuple[float, float]) -> NotebookFigure:
    from keras_ensembles.report.notebook_figure import NotebookFigure

    return NotebookFigure(figsize=inches, dpi=130, layout="constrained")


def figure(draw: Callable[[Axes], None], size: tuple[float, float] = (4.8, 3.4)) -> NotebookFigure:
    """Returns a figure of what `draw` draws."""
    result = empty_figure(size)
    axes = result.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes)
    return result


def render(draw: Callable[[Axes], None], size: tuple[float, float] = (4.8, 3.4)) -> bytes:
    """Returns a PNG file of what `draw` draws."""
    return figure(draw, size)._repr_png_()


def run_plots(data: ReportData, target: Target) -> dict[str, functools.partial[None]]:
    """Returns a function that draws each of this module's plots for which there is data."""
    return {
        name: functools.partial(draw, data=data, target=target)
        for name, (draw, array, min_length) in _PLOTS.items()
        if len(data.get(array, ())) >= min_length
    }


def training_history(axes: Axes, data: ReportData, target: Target) -> None:
    """Draws each network's training loss and, except for regression, its training accuracy."""
    histories = data["curves"].transpose(0, 2, 1)
    for epochs, loss, _ in histories:
        marker = "o" if epochs[-1] < 10 else ""
        axes.plot(epochs, loss, color=BLUE, alpha=0.5, linewidth=0.8, marker=marker)
    axes.set(xlabel="Epoch", ylim=(0, None))
    axes.set_ylabel("Training loss", color=BLUE)
    if not target.has_probabilities:
        return
    right = axes.twinx()
    for epochs, _, accuracy in histories:
        marker = "o" if epochs[-1] < 10 else ""
        right.plot(epochs, accuracy, color=ORANGE, alpha=0.5, linewidth=0.8, marker=marker)
    right.set_ylabel("Training accuracy", color=ORANGE)
    right.set_ylim(0, 1.02)
    right.spines["top"].set_visible(False)
    in_percent(right.yaxis)


def metric_by_ensemble_size(axes: Axes, data: ReportData, target: Target) -> None:
    values = data["accuracy_by_size"]
    axes.plot(np.arange(1, len(values) + 1), values, "o-", color=BLUE)
    axes.set(xlabel="Members that predict each example")
    axes.set(xlim=(0.5, len(values) + 0.5))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    _label_metric_axis(axes, target)


def learning_curve(axes: Axes, data: ReportData, target: Target) -> None:
    examples, metric, low, high = data["accuracy_by_examples"].T
    axes.fill_between(examples, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(examples, metric, "o-", color=BLUE)
    axes.set(xlabel="Training examples", xscale="log")
    axes.set_xticks(examples, [f"{count:,.0f}" for count in examples])
    axes.set_xticks([], minor=True)
    _label_metric_axis(axes, target)


def importance(axes: Axes, data: ReportData, target: Target) -> None:
    keys = ("column", "importance", "standard_error")
    names, values, errors = (data[f"importance_{key}"][:_MAX_COLUMNS] for key in keys)
    axes.barh(range(len(names)), values, xerr=errors, color=BLUE, ecolor="grey")
    axes.set_yticks(range(len(names)), list(map(shortened, names)), parse_math=False)
    axes.set(xlabel="Loss that shuffling it adds", ylim=(len(names) - 0.5, -0.5))


def effect(axes: Axes, effect: Effect, target: Target) -> None:
    """Draws a column of numbers as a curve, and any other as a point for each value."""
    rows = effect.rows
    values, prediction = rows["value"].tolist(), rows["prediction"].to_numpy()
    if isinstance(values[0], float) and len(values) > 2:
        axes.fill_between(values, rows["low"], rows["high"], color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(values, prediction, "o-", color=BLUE, markersize=3)
    else:
        errors = prediction - rows["low"], rows["high"] - prediction
        axes.errorbar(range(len(values)), prediction, errors, fmt="o", color=BLUE)
        names = [shortened(format_number(x) if isinstance(x, float) else x) for x in values]
        slant: Keywords = {"rotation": 30, "ha": "right"} if len("".join(names)) > 30 else {}
        axes.set_xticks(range(len(values)), names, parse_math=False, **slant)
        axes.set_xlim(-0.5, len(values) - 0.5)
    axes.set_xlabel(shortened(effect.column), parse_math=False)
    axes.set_ylabel(shortened(effect.outcome), parse_math=False)
    if target.has_probabilities:
        in_percent(axes.yaxis)


def _label_metric_axis(axes: Axes, target: Target) -> None:
    axes.set_ylabel(f"Held-out {target.metric.replace('_', ' ')}")
    if target.report.format_metric(1).endswith("%"):
        low, high = axes.get_ylim()
        axes.set_ylim(max(low - 0.02, 0), min(high + 0.02, 1.005))
        in_percent(axes.yaxis)


# Each plot has a function that draws it, the array that it needs, and that array's least length.
_PLOTS = {
    "training_history": (training_history, "curves", 1),
    "ensemble_size": (metric_by_ensemble_size, "accuracy_by_size", 2),
    "learning_curve": (learning_curve, "accuracy_by_examples", 2),
    "importance": (importance, "importance_column", 1),
}
