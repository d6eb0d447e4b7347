"""Tests that the report explains its figures, and lays out rows as a table."""

import numpy as np
import pytest

import keras_ensembles
from keras_ensembles.report.mistakes import split_rows
from keras_ensembles.report.summary import explanations, more_labels_advice, summary_rows
from keras_ensembles.targets.kinds import TARGETS


def test_every_figure_has_an_explanation(kernel_run):
    metrics = keras_ensembles.load(kernel_run).metrics
    assert set(summary_rows(metrics)) - {"Note"} <= set(explanations(metrics))
    report = TARGETS["class"].report
    assert set(report.details(metrics)[0]) - {"Class", "Examples"} == set(
        report.column_explanations
    )


def test_rows_are_split_at_their_columns_only():
    rows = split_rows(["line 2: note = a; b = c: d; age = 3", "line 9: note = ; age = 4"])
    assert rows == (["note", "age"], ["line 2", "line 9"], [["a; b = c: d", "3"], ["", "4"]])
    assert split_rows([]).columns == []


@pytest.mark.parametrize(
    ("gain", "standard_error", "verdict"),
    [
        (0.3, 0.1, "will probably help:"),
        (0.0, 0.02, "help little"),
        (0.1, 0.2, "too early to tell"),
        (-0.2, 0.25, "too early to tell"),
    ],
)
def test_the_advice_rests_on_a_paired_test(gain, standard_error, verdict):
    curve = np.array([[50, 0.8, 0, 0], [100, 0.8 + 0.2 * gain, 0, 0]])
    data = {"accuracy_by_examples": curve, "gain_from_doubling": [gain, standard_error, 100]}
    assert verdict in more_labels_advice({"target": "class"}, data)
