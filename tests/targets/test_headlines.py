"""Tests the plain-language sentences that open a report."""

import numpy as np

from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.metrics import classification_metrics
from keras_ensembles.targets.multi_label import MultiLabel
from keras_ensembles.targets.regression import Regression


def classification_headline(mistakes):
    """Returns the headline on 100 examples, of which `mistakes` tulips are taken for roses."""
    labels = np.repeat([0, 1], 50)
    predicted = np.repeat([0, 1], [50 + mistakes, 50 - mistakes])
    names = ["roses", "tulips", "absent"]
    metrics = classification_metrics(np.eye(3)[predicted], labels, names, are_probabilities=True)
    return Classification.report.headline(metrics | {"set_coverage": None})


def test_classification_leads_with_a_count_and_names_the_weakest_class():
    assert classification_headline(mistakes=2).startswith(
        "About 98 in 100 new examples will be labelled correctly (between 93 and 99). "
        "It is weakest on tulips."
    )


def test_no_class_is_weakest_if_all_have_the_same_recall():
    assert "weakest" not in classification_headline(mistakes=0)


def test_regression_leads_with_the_typical_error():
    metrics = {"rmse": 5.0, "rmse_interval": [4, 7], "mean_rmse": 6.0, "interval_coverage": None}
    headline = Regression.report.headline(metrics)
    assert "off by about 5 (between 4 and 7)" in headline and "not clearly better" in headline


def test_multi_label_names_the_weakest_tag():
    headline = MultiLabel.report.headline({
        "mean_average_precision": 0.8,
        "mean_average_precision_interval": [0.7, 0.9],
        "mean_tag_share": 0.3,
        "per_tag": {
            "rust": {"average_precision": 0.9, "examples": 30},
            "miner": {"average_precision": 0.7, "examples": 30},
        },
    })  # fmt: skip
    assert "about 80 out of 100" in headline and "It is weakest on miner." in headline
