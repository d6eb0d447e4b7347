"""The plots of the targets' answers, for the report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import confusion_matrix

from keras_ensembles.targets.metrics import reliability
from keras_ensembles.targets.target import Evidence, Plot

BLUE, ORANGE = "#0072b2", "#d55e00"
_NAMED_CLASSES = 30  # More names than this would not be legible on the confusion matrix.


def reliability_diagram(axes: Axes, evidence: Evidence) -> None:
    correct = evidence["predicted"] == evidence["labels"]
    confidence, accuracy, counts = reliability(evidence["confidence"], correct).T
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.plot(confidence, accuracy, color=BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, 8 + 250 * counts / counts.sum(), BLUE, clip_on=False)
    axes.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1), ylim=(0, 1))
    _percent_axes(axes)


def share_answered(axes: Axes, evidence: Evidence) -> None:
    order = np.argsort(-evidence["confidence"], kind="stable")
    answered = np.arange(1, len(order) + 1)
    accuracy = np.cumsum((evidence["predicted"] == evidence["labels"])[order]) / answered
    start = len(order) // 50  # The first few answers say little.
    axes.plot(answered[start:] / len(order), accuracy[start:], color=BLUE)
    axes.set(
        xlabel="Share of inputs answered, most confident first", ylabel="Accuracy", xlim=(0, 1)
    )
    _percent_axes(axes)


def confusion(axes: Axes, evidence: Evidence, class_names: Sequence[str]) -> None:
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
        axis.set_major_formatter(PercentFormatter(1))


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
