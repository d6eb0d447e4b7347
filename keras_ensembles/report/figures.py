"""Draws any one of the report's figures by its name, for `Ensemble.plot`."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from keras_ensembles.errors import InputError
from keras_ensembles.prediction.heat_maps import overlay
from keras_ensembles.report import plots
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.reports.plots import shortened
from keras_ensembles.targets.target import Target

if TYPE_CHECKING:  # Matplotlib is slow to import, and predicting does not need it.
    from matplotlib.figure import Figure

_GALLERY_COLUMNS = 6
_MAX_GALLERY_IMAGES = 24


def available_figures(data: ReportData, target: Target) -> dict[str, Callable[[], Figure]]:
    """Returns a function that draws each figure for which the run has the data, by name."""
    drawers = {
        re.sub(r"\W+", "_", heading.lower()): functools.partial(draw, data=data)
        for heading, _, draw in target.report.plots(target.names, data)
    }
    figures: dict[str, Callable[[], Figure]] = {
        name: functools.partial(plots.figure, draw)
        for name, draw in (drawers | plots.run_plots(data, target)).items()
    }
    galleries = {
        "heat_maps": ("heat_images", _heat_maps),
        "mistakes": ("mistake_images", _mistakes),
        "augmentation": ("augmented_images", lambda x: _gallery(x["augmented_images"], ())),
    }
    return figures | {
        name: functools.partial(draw, data)
        for name, (array, draw) in galleries.items()
        if len(data.get(array, ()))
    }


def draw_figure(name: str, data: ReportData, target: Target) -> Figure:
    figures = available_figures(data, target)
    if name not in figures:
        raise InputError(f"This run has no plot {name!r}. Choose from: {', '.join(figures)}.")
    return figures[name]()


def _heat_maps(data: ReportData) -> Figure:
    images = list(map(overlay, data["heat_images"][:_MAX_GALLERY_IMAGES], data["heat_maps"]))
    return _gallery(images, list(map(shortened, data["heat_predicted"])))


def _mistakes(data: ReportData) -> Figure:
    pairs = zip(data["mistake_labels"], data["mistake_predicted"], strict=True)
    captions = [f"labelled {shortened(a)}\npredicted {shortened(b)}" for a, b in pairs]
    return _gallery(data["mistake_images"], captions)


def _gallery(images: Sequence[np.ndarray] | np.ndarray, captions: Sequence[str]) -> Figure:
    columns = min(len(images), _GALLERY_COLUMNS)
    rows = math.ceil(len(images) / columns)
    figure = plots.empty_figure((1.5 * columns, 1.7 * rows))
    for index, image in enumerate(images):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.imshow(image, cmap="grey", vmin=0, vmax=255)
        axes.set_title(captions[index] if captions else "", size=7, parse_math=False)
        axes.set_axis_off()
    return figure
