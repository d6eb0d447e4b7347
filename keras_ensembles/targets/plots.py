"""The plots of the targets' answers, for the report."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, PercentFormatter
from sklearn.metrics import confusion_matrix

from keras_ensembles.targets.metrics import reliability
from keras_ensembles.targets.target import Plot, ReportData

BLUE, ORANGE = "#0072b2", "#d55e00"
_NAMED_CLASSES = 30  # More names than this would not be legible on the confusion matrix.


def reliability_diagram(axes: Axes, evidence: ReportData) -> None:
    _reliability(axes, evidence["confidence"], evidence["predicted"] == evidence["labels"])
    axes.set(xlabel="Confidence", ylabel="Accuracy")


def tag_reliability(axes: Axes, evidence: ReportData) -> None:
    _reliability(axes, evidence["scores"].ravel(), evidence["labels"].ravel())
    axes.set(xlabel="A tag's probability", ylabel="Share that have the tag")


def predicted_against_true(axes: Axes, evidence: ReportData) -> None:
    axes.axline((evidence["labels"][0],) * 2, slope=1, color="grey", linestyle="--", linewidth=1)
    axes.scatter(evidence["labels"], evidence["predicted"], 10, BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="True value", ylabel="Prediction")
    axes.locator_params(nbins=5)


def residuals(axes: Axes, evidence: ReportData) -> None:
    axes.axhline(0, color="grey", linestyle="--", linewidth=1)
    errors = evidence["labels"] - evidence["predicted"]
    axes.scatter(evidence["predicted"], errors, 10, BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="Prediction", ylabel="True value less prediction")
    axes.locator_params(nbins=5)


def _reliability(axes: Axes, chances: np.ndarray, truths: np.ndarray) -> None:
    confidence, accuracy, counts = reliability(chances, truths).T
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.plot(confidence, accuracy, color=BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, 8 + 250 * counts / counts.sum(), BLUE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    _percent_axes(axes)


def share_answered(axes: Axes, evidence: ReportData) -> None:
    order = np.argsort(-evidence["confidence"], kind="stable")
    answered = np.arange(1, len(order) + 1)
    accuracy = np.cumsum((evidence["predicted"] == evidence["labels"])[order]) / answered
    start = len(order) // 50  # The first few answers say little.
    axes.plot(answered[start:] / len(order), accuracy[start:], color=BLUE)
    axes.set_ylim(min(accuracy[start:].min() - 0.01, 0.97), 1.005)
    axes.set(
        xlabel="Share of inputs answered, most confident first", ylabel="Accuracy", xlim=(0, 1)
    )
    _percent_axes(axes)


def confusion(axes: Axes, evidence: ReportData, class_names: Sequence[str]) -> None:
    classes = range(len(class_names))
    counts = confusion_matrix(evidence["labels"], evidence["predicted"], labels=classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side, figure = min(4 + 0.25 * len(classes), 10), axes.figure
    assert isinstance(figure, Figure)
    figure.set_size_inches(side, side)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted class", ylabel="Labelled class")
    if len(class_names) > _NAMED_CLASSES:
        return
    names = list(map(shortened, class_names))
    # Without `parse_math`, a name between dollar signs would be read as a formula.
    axes.set_xticks(
        classes, names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False
    )
    axes.set_yticks(classes, names, parse_math=False)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, size=8)


def shortened(name: str) -> str:
    return name if len(name) <= 22 else f"{name[:21]}…"


def _percent_axes(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        in_percent(axis)


def in_percent(axis: Axis) -> None:
    """Ticks on whole percents, so that their labels are evenly spaced."""
    low, high = axis.get_view_interval()
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, math.inf) if high - low < 7 * step)
    axis.set(major_locator=MultipleLocator(min(step, 0.5)), major_formatter=PercentFormatter(1, 0))


RELIABILITY: Plot = (
    "Reliability",
    "On the dashed line, confidence equals accuracy. Larger dots hold more examples.",
    reliability_diagram,
)
SHARE_ANSWERED: Plot = (
    "Accuracy against the share answered",
    "What you gain by passing the least confident inputs to a person.",
    share_answered,
)


TAG_RELIABILITY: Plot = (
    "Reliability",
    "On the dashed line, the probabilities are true.",
    tag_reliability,
)
PREDICTED_AGAINST_TRUE: Plot = (
    "Predicted against true",
    "A perfect answer lies on the dashed line.",
    predicted_against_true,
)
RESIDUALS: Plot = (
    "Residuals",
    "A slope or a bend would show an error that is not by chance.",
    residuals,
)
