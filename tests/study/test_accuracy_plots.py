import dataclasses

import numpy as np
import pandas as pd

from keras_ensembles.study.accuracy_plots import plot
from keras_ensembles.study.experiment import Experiment, Row

ROW = Row.parse("2 x resnet-8-16")
EXPERIMENT = Experiment("a", "A", "accuracy", ("cifar10",), (ROW,), sizes=(10,))
CELL = {"dataset": "cifar10", "row": ROW, "samples_per_class": 10, "published_std": np.nan}
TABLE = pd.DataFrame([
    CELL | {"competitor": "", "runs": 1, "mean": 30.0, "std": np.nan, "seconds": 5.0},
    CELL | {"competitor": "weak", "runs": 0, "published_mean": 20.0},
    CELL | {"competitor": "strong", "runs": 0, "published_mean": 40.0},
])  # fmt: skip


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_the_best_competitor_is_drawn_and_the_legend_names_only_what_is_there():
    (axes,) = plot(EXPERIMENT, TABLE).axes
    assert [list(line.get_ydata()) for line in axes.lines if line.get_marker() == "*"] == [[40]]
    assert legend(axes) == [str(ROW), "best other published method"]

    (axes,) = plot(dataclasses.replace(EXPERIMENT, plot="time"), TABLE).axes
    assert legend(axes) == ["paper recipe, N = 10"]
