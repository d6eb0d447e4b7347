"""Draws the report's plots of each target's predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from keras_ensembles.engine.libraries import sklearn
from keras_ensembles.targets.metrics import accuracy_interval
from keras_ensembles.targets.outputs import Plot, ReportData

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE = "#0072b2"
ORANGE = "#d55e00"
# More class names than this would not be legible on the confusion matrix.
_MAX_NAMED_CLASSES = 30
_MIN_BIN_SIZE, _MAX_BINS = 20, 12


def reliability_diagram(axes: Axes, data: ReportData) -> None:
    """Plots accuracy against confidence."""
    _reliability(axes, data["confidence"], data["predicted"] == data["labels"])
    axes.set(xlabel="Confidence", ylabel="Accuracy")


def tag_reliability(axes: Axes, data: ReportData) -> None:
    """Plots how often a tag is present against its predicted probability, for all tags pooled."""
    _reliability(axes, data["scores"].ravel(), data["labels"].ravel())
    axes.set(xlabel="A tag's probability", ylabel="Share that have the tag")


def predicted_against_true(axes: Axes, data: ReportData) -> None:
    axes.axline((data["labels"][0],) * 2, slope=1, color="grey", linestyle="--", linewidth=1)
    axes.scatter(data["labels"], data["predicted"], 10, BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="True value", ylabel="Prediction")
    axes.locator_params(nbins=5)


def residuals(axes: Axes, data: ReportData) -> None:
    axes.axhline(0, color="grey", linestyle="--", linewidth=1)
    errors = data["labels"] - data["predicted"]
    axes.scatter(data["predicted"], errors, 10, BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="Prediction", ylabel="True value minus prediction")
    axes.locator_params(nbins=5)


def _reliability(axes: Axes, probabilities: np.ndarray, outcomes: np.ndarray) -> None:
    """Draws a dot for each of a few bins of equal size, with its 95% interval."""
    order = np.argsort(probabilities, kind="stable")
    bins = np.array_split(order, np.clip(len(order) // _MIN_BIN_SIZE, 1, _MAX_BINS))
    claimed, found = (
        np.array([x[rows].mean() for rows in bins]) for x in (probabilities, outcomes)
    )
    intervals = np.array([accuracy_interval(outcomes[rows], None) for rows in bins])
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.vlines(claimed, *intervals.T, color=BLUE, alpha=0.5)
    axes.scatter(claimed, found, 25, BLUE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    percent_axes(axes)


def accuracy_by_acceptance(axes: Axes, data: ReportData) -> None:
    """Plots the accuracy of the most confident predictions against the fraction accepted."""
    order = np.argsort(-data["confidence"], kind="stable")
    accepted = np.arange(1, len(order) + 1)
    accuracy = np.cumsum((data["predicted"] == data["labels"])[order]) / accepted
    # The accuracy of the first few predictions is too noisy to show.
    start = len(order) // 50
    axes.plot(accepted[start:] / len(order), accuracy[start:], color=BLUE)
    axes.set_ylim(min(accuracy[start:].min() - 0.01, 0.97), 1.005)
    axes.set(
        xlabel="Share of predictions accepted, most confident first", ylabel="Accuracy", xlim=(0, 1)
    )
    percent_axes(axes)


def confusion(axes: Axes, data: ReportData, class_names: Sequence[str]) -> None:
    """Draws the confusion matrix, coloured by each cell's fraction of its true class."""
    classes = range(len(class_names))
    counts = sklearn.metrics.confusion_matrix(
        data["labels"], data.get("decided", data["predicted"]), labels=classes
    )
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    inches = min(4 + 0.25 * len(classes), 10)
    axes.figure.figure.set_size_inches(inches, inches)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted class", ylabel="Labelled class")
    if len(class_names) > _MAX_NAMED_CLASSES:
        return
    names = list(map(shortened, class_names))
    # Without `parse_math`, a name between dollar signs would be read as a formula.
    axes.set_xticks(
        classes, names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False
    )
    axes.set_yticks(classes, names, parse_math=False)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, size=8)


def shortened(name: str) -> str:
    """Truncates a name so that it fits beside an axis."""
    return name if len(name) <= 22 else f"{name[:21]}…"


def percent_axes(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        in_percent(axis)


def in_percent(axis: Axis) -> None:
    """Puts the ticks on whole percentages, so that their labels are evenly spaced."""
    low, high = axis.get_view_interval()
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, math.inf) if high - low < 7 * step)
    ticks = np.arange(0, 1.001, min(step, 0.5))
    ticks = ticks[(low - 1e-9 <= ticks) & (ticks <= high + 1e-9)]
    axis.set_ticks(ticks, [f"{tick:.0%}" for tick in ticks])


RELIABILITY: Plot = (
    "Reliability",
    "Dots on the dashed line mean that it is right as often as it claims. Each dot stands for "
    "many examples, and its bar shows how far chance may have moved it.",
    reliability_diagram,
)
ACCURACY_BY_ACCEPTANCE: Plot = (
    "Accuracy against the share accepted",
    "What you gain by passing the least confident inputs to a person.",
    accuracy_by_acceptance,
)


TAG_RELIABILITY: Plot = (
    "Reliability",
    "Dots on the dashed line mean that a tag applies as often as it claims.",
    tag_reliability,
)
PREDICTED_AGAINST_TRUE: Plot = (
    "Predicted against true",
    "A perfect prediction lies on the dashed line.",
    predicted_against_true,
)
RESIDUALS: Plot = (
    "Residuals",
    "Each dot is one prediction's error. A slope or a curve would show a systematic error.",
    residuals,
)
