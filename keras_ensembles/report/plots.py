"""The report's plots, as PNG bytes."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import confusion_matrix

from keras_ensembles.uncertainty.metrics import reliability

Evidence = Mapping[str, np.ndarray]
_BLUE, _ORANGE = "#0072b2", "#d55e00"
_NAMED_CLASSES = 30  # More names than this would not be legible on the confusion matrix.
_NAMED_COLUMNS = 12


def render(draw: Callable[[Axes], None], size: tuple[float, float] = (4.8, 3.4)) -> bytes:
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes)
    png = io.BytesIO()
    # Matplotlib's font lacks many scripts. The table of classes has every name in full.
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(png, format="png")
    return png.getvalue()


def learning_curves(axes: Axes, evidence: Evidence) -> None:
    right = axes.twinx()
    for epochs, loss, accuracy in evidence["curves"].transpose(0, 2, 1):
        marker = "o" if epochs[-1] < 10 else ""
        axes.plot(epochs, loss, color=_BLUE, alpha=0.5, linewidth=0.8, marker=marker)
        right.plot(epochs, accuracy, color=_ORANGE, alpha=0.5, linewidth=0.8, marker=marker)
    axes.set(xlabel="Epoch", ylim=(0, None))
    axes.set_ylabel("Training loss", color=_BLUE)
    right.set_ylabel("Training accuracy", color=_ORANGE)
    right.set_ylim(0, 1.02)
    right.spines["top"].set_visible(False)
    right.yaxis.set_major_formatter(PercentFormatter(1))


def ensemble_size(axes: Axes, evidence: Evidence) -> None:
    accuracies = evidence["accuracy_by_size"]
    axes.plot(np.arange(1, len(accuracies) + 1), accuracies, "o-", color=_BLUE)
    axes.set(xlabel="Members answering each example", ylabel="Accuracy")
    axes.set(xlim=(0.5, len(accuracies) + 0.5))
    axes.set(ylim=(max(accuracies.min() - 0.02, 0), min(accuracies.max() + 0.02, 1.002)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def reliability_diagram(axes: Axes, evidence: Evidence) -> None:
    correct = evidence["predicted"] == evidence["labels"]
    confidence, accuracy, counts = reliability(evidence["confidence"], correct).T
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.plot(confidence, accuracy, color=_BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, 8 + 250 * counts / counts.sum(), _BLUE, clip_on=False)
    axes.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1), ylim=(0, 1))
    _percent_axes(axes)


def share_answered(axes: Axes, evidence: Evidence) -> None:
    order = np.argsort(-evidence["confidence"], kind="stable")
    answered = np.arange(1, len(order) + 1)
    accuracy = np.cumsum((evidence["predicted"] == evidence["labels"])[order]) / answered
    start = len(order) // 50  # The first few answers say little.
    axes.plot(answered[start:] / len(order), accuracy[start:], color=_BLUE)
    axes.set(
        xlabel="Share of inputs answered, most confident first", ylabel="Accuracy", xlim=(0, 1)
    )
    _percent_axes(axes)


def accuracy_by_examples(axes: Axes, evidence: Evidence) -> None:
    examples, accuracy, low, high = evidence["accuracy_by_examples"].T
    axes.fill_between(examples, low, high, color=_BLUE, alpha=0.15, linewidth=0)
    axes.plot(examples, accuracy, "o-", color=_BLUE)
    axes.set(xlabel="Training examples", ylabel="Held-out accuracy", xscale="log")
    axes.set_xticks(examples, [f"{count:,.0f}" for count in examples])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def importance(axes: Axes, evidence: Evidence) -> None:
    keys = ("column", "importance", "standard_error")
    names, values, errors = (evidence[f"importance_{key}"][:_NAMED_COLUMNS] for key in keys)
    axes.barh(range(len(names)), values, xerr=errors, color=_BLUE, ecolor="grey")
    axes.set_yticks(range(len(names)), list(map(_short, names)), parse_math=False)
    axes.set(xlabel="Log loss that shuffling it adds", ylim=(len(names) - 0.5, -0.5))


def _short(name: str) -> str:
    return name if len(name) <= 22 else f"{name[:21]}…"


def confusion(axes: Axes, evidence: Evidence, class_names: Sequence[str]) -> None:
    classes = range(len(class_names))
    counts = confusion_matrix(evidence["labels"], evidence["predicted"], labels=classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted class", ylabel="Labelled class")
    if len(class_names) > _NAMED_CLASSES:
        return
    names = list(map(_short, class_names))
    # Without `parse_math`, a name between dollar signs would be read as a formula.
    axes.set_xticks(
        classes, names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False
    )
    axes.set_yticks(classes, names, parse_math=False)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, size=8)


def _percent_axes(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
