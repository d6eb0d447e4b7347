"""Draws ROC and precision-recall curves, for each class or tag against the rest."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_ensembles.engine.libraries import sklearn
from keras_ensembles.targets.outputs import Plot, ReportData
from keras_ensembles.targets.reports.plots import percent_axes, shortened

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.axes import Axes

_MAX_CURVES = 6


class _Ranking(NamedTuple):
    name: str
    positives: np.ndarray
    scores: np.ndarray
    roc_auc: float


def curve_plots(scores: np.ndarray, positives: np.ndarray, names: Sequence[str]) -> list[Plot]:
    """Returns the two plots, or none if no column has both positives and negatives.

    Args:
        scores: The scores, as `[example, name]`.
        positives: Whether each name applies, in the same shape.
        names: The classes or tags.
    """
    rankings = [
        _Ranking(name, truth, values, sklearn.metrics.roc_auc_score(truth, values))
        for name, truth, values in zip(names, positives.T, scores.T, strict=True)
        if 0 < truth.sum() < len(truth)
    ]
    if not rankings:
        return []
    shown = sorted(rankings, key=lambda ranking: ranking.roc_auc)[:_MAX_CURVES]
    note = f" These are the {len(shown)} weakest." if len(shown) < len(rankings) else ""
    return [
        (
            "ROC curve",
            "Each point is one threshold. The nearer a curve comes to the top left, the better. "
            f"The area under it is in brackets.{note}",
            functools.partial(_roc, rankings=shown),
        ),
        (
            "Precision-recall curve",
            "Finding more means that fewer of the flagged examples are right. The average "
            f"precision is in brackets.{note}",
            functools.partial(_precision_recall, rankings=shown),
        ),
    ]


def _roc(axes: Axes, data: ReportData, rankings: Sequence[_Ranking]) -> None:
    for _, positives, scores, _ in rankings:
        axes.plot(*sklearn.metrics.roc_curve(positives, scores)[:2], linewidth=1.3, clip_on=False)
    _legend(axes, rankings, [ranking.roc_auc for ranking in rankings], "lower right")
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.set(xlabel="False alarms (false positive rate)", ylabel="Found (recall)")


def _precision_recall(axes: Axes, data: ReportData, rankings: Sequence[_Ranking]) -> None:
    for _, positives, scores, _ in rankings:
        precision, recall, _ = sklearn.metrics.precision_recall_curve(positives, scores)
        axes.step(recall, precision, where="post", linewidth=1.3, clip_on=False)
    areas = [sklearn.metrics.average_precision_score(x.positives, x.scores) for x in rankings]
    _legend(axes, rankings, areas, "lower left")
    axes.set(xlabel="Found (recall)", ylabel="Flagged and right (precision)")


def _legend(axes: Axes, rankings: Sequence[_Ranking], areas: Sequence[float], place: str) -> None:
    labels = [f"{shortened(x.name)} ({area:.2f})" for x, area in zip(rankings, areas, strict=True)]
    legend = axes.legend(list(axes.lines), labels, loc=place, frameon=False, fontsize=8)  # type: ignore[call-overload]
    for text in legend.get_texts():  # A name between dollar signs would be read as a formula.
        text.set_parse_math(False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    percent_axes(axes)
