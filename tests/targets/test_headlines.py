"""Tests the plain-language sentences that open a report."""

import numpy as np

from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.metrics import (
    classification_metrics,
    regression_metrics,
    weakest_class,
)
from keras_ensembles.targets.multi_label import MultiLabel
from keras_ensembles.targets.regression import Regression


def classification_headline(mistakes):
    """Returns the headline on 100 examples, of which `mistakes` tulips are taken for roses."""
    labels = np.repeat([0, 1], 50)
    predicted = np.repeat([0, 1], [50 + mistakes, 50 - mistakes])
    names = ["roses", "tulips", "absent"]
    metrics = classification_metrics(
        np.eye(3)[predicted], predicted, labels, names, are_probabilities=True
    )
    return Classification.report.headline(metrics | {"set_coverage": None})


def test_classification_leads_with_a_count_and_names_the_weakest_class():
    assert classification_headline(mistakes=8).startswith(
        "About 92 in 100 new examples will be labelled correctly (between 85 and 96). "
        "It is weakest on tulips."
    )


def test_no_class_is_weakest_by_chance_or_in_a_tie():
    assert "weakest" not in classification_headline(mistakes=0) + classification_headline(1)
    labels, is_found = np.repeat(range(4), 50), np.tile(np.arange(50) < 30, 4)
    masks = {name: labels == index for index, name in enumerate("abcd")}
    assert weakest_class(is_found | (labels == 3), masks, None) is None
    assert weakest_class(is_found | (labels != 2), masks, None) == "c"


def test_a_small_but_steady_gain_over_guessing_is_clear():
    values = np.random.default_rng(0).normal(size=200)
    for factor, verdict in ((0.05, "so it is clearly better"), (0.0, "not clearly better")):
        metrics = regression_metrics({"prediction": factor * values}, values, None, 0.0, 1.0)
        assert metrics["rmse_interval"][1] > metrics["mean_rmse"]
        assert verdict in Regression.report.headline(metrics)


def test_multi_label_names_the_weakest_tag():
    labels = np.float32(np.random.default_rng(0).random((90, 2)) < 0.4)
    scores = np.where([False, True] & (np.arange(90) < 40)[:, None], 0.1, 0.8 * labels + 0.1)
    target = MultiLabel(("rust", "miner"), "binary")
    metrics = target.metrics({"scores": scores, "tags": scores > 0.5}, labels, None)
    assert "It is weakest on miner." in MultiLabel.report.headline(metrics)
