"""Draws the page of `monitor`."""

from __future__ import annotations

import base64
import functools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.inputs.kinds import read_shown
from keras_ensembles.data.schema import Schema
from keras_ensembles.report import plots
from keras_ensembles.report.page import data_url
from keras_ensembles.report.templates import template_environment
from keras_ensembles.targets.reports.plots import BLUE, ORANGE, in_percent, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_PER_CLUSTER = 12
_MAX_CLASSES = 8
_VOLUME_BINS = 24
_THUMBNAIL_SHAPE = (144, 144, 3)
_MAX_TEXT = 160
_HEADINGS = {
    "mean_confidence": "Mean confidence",
    "mean_prediction": "Mean prediction",
    "anomalous_share": "Anomalous inputs",
    "unfamiliar_share": "Unfamiliar inputs",
    "accuracy": "Accuracy",
    "mae": "Mean absolute error",
}
_AMOUNTS = ("mean_prediction", "mae")  # The other figures are shares.


def render_page(
    title: str,
    summary: JsonObject,
    times: pd.Series,
    inputs: Mapping[str, JsonObject],
    schema: Schema,
) -> str:
    """Returns the page. `inputs` has the raw inputs to show, by the ID of their prediction."""
    periods, headings = summary["periods"], {k: x for k, x in _HEADINGS.items() if k in summary}
    drawings = {"Volume": functools.partial(_volume, times=times)}
    if summary.get("class_shares"):
        names = list(summary["class_shares"])[:_MAX_CLASSES]
        drawings["Predicted classes"] = functools.partial(_shares, periods=periods, names=names)
    for key, heading in headings.items():
        drawings[heading] = functools.partial(_trend, periods=periods, key=key)
    environment = template_environment(str(__package__))
    environment.filters["moment"] = lambda time: time[:19].replace("T", " ")
    return environment.get_template("monitor.html").render(
        title=title,
        summary=summary,
        headings=headings,
        figure=_formatted,
        plots={heading: data_url(plots.render(draw)) for heading, draw in drawings.items()},
        previews={key: _preview(cells, schema) for key, cells in inputs.items()},
        shown=SHOWN_PER_CLUSTER,
    )


def _formatted(figures: JsonObject, key: str) -> str:
    if key not in figures:
        return "–"
    return f"{figures[key]:,.4g}" if key in _AMOUNTS else f"{figures[key]:.0%}"


def _preview(cells: JsonObject, schema: Schema) -> dict[str, str]:
    """Returns the first file's picture as a data URL, and the other cells as text."""
    images = schema.files
    text = "; ".join(f"{name} = {cell}" for name, cell in cells.items() if name not in images)
    preview = {"text": text[:_MAX_TEXT], "picture": ""}
    if not images:
        return preview
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "image")).write_bytes(base64.b64decode(cells[images[0]]["base64"]))
        try:
            pixels = resize_images(read_shown(path, schema)[0], _THUMBNAIL_SHAPE)
        except UnreadableFileError:
            return preview
    return preview | {"picture": data_url(pixels)}


def _volume(axes: Axes, times: pd.Series) -> None:
    from matplotlib import dates, ticker

    moments = pd.to_datetime(times, format="ISO8601").dt.tz_localize(None)
    margin = pd.Timedelta(seconds=3)
    edges = pd.date_range(moments.min() - margin, moments.max() + margin, _VOLUME_BINS + 1)
    axes.hist(dates.date2num(moments), dates.date2num(edges).tolist(), color=BLUE)
    axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.set(xlabel="Time (UTC)", ylabel="Predictions")


def _shares(axes: Axes, periods: Sequence[JsonObject], names: Sequence[str]) -> None:
    bottom, bars = np.zeros(len(periods)), []
    for name in names:
        shares = [period["class_shares"].get(name, 0) for period in periods]
        bars.append(axes.bar(np.arange(len(periods)) + 1, shares, bottom=bottom))
        bottom = bottom + shares
    labels = list(map(shortened, names))
    legend = axes.legend(bars[::-1], labels[::-1], loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)
    in_percent(axes.yaxis)
    axes.set(xlabel="Period", xticks=np.arange(len(periods)) + 1)


def _trend(axes: Axes, periods: Sequence[JsonObject], key: str) -> None:
    numbers, values = np.arange(len(periods)) + 1, [x.get(key, np.nan) for x in periods]
    axes.plot(numbers, values, color=BLUE, zorder=1)
    axes.scatter(
        numbers, values, c=[ORANGE if x["drift"] else BLUE for x in periods], clip_on=False
    )
    axes.set(xlabel="Period", xticks=numbers, xlim=(0.5, len(periods) + 0.5))
    if key not in _AMOUNTS:
        axes.set_ylim(0, 1)
        in_percent(axes.yaxis)
