"""Ratings and grades use their order, and the codes of unordered classes get none."""

import numpy as np
import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles.report.summary import summary
from keras_ensembles.targets.orders import find_order


@pytest.mark.parametrize(
    "names",
    [
        "low,medium,high",
        "LOW RISK,Moderate risk,very-high risk",
        "Strongly disagree,Disagree,Neutral,Agree",
        "Too Little,About Right,Too Much",
        "none,mild,severe",
        "1 star,2 stars,10 stars",
        "-2,0,1.5",
        "stage I,stage II,stage IV",
        "18-24,25-34,65+",
    ],
)
def test_the_order_is_read_from_the_names(names):
    ascending = names.split(",")
    assert find_order(sorted(ascending)).ranks == tuple(map(ascending.index, sorted(ascending)))


@pytest.mark.parametrize(
    "names", ["cat,dog,owl", "low,high", "low,high,broken", "1a,1b,2", "low,lo,high"]
)
def test_other_names_have_no_order(names):
    assert find_order(names.split(",")) is None


def ratings(rows, seed, names):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)).round(3), columns=list("abcd"))
    quality = table["a"] + table["b"] + random.logistic(size=rows)
    return table.assign(label=np.take(names, np.digitize(quality, [-2, -0.5, 0.5, 2])))


def test_ratings_get_the_median_class_and_their_error_in_steps(tmp_path):
    names = ["very low", "low", "medium", "high", "very high"]
    ensemble = keras_ensembles.train(ratings(80, 0, names), tmp_path / "run", networks=False)
    assert ensemble.plan.order.value == tuple(names) and "mean_step_error" in repr(ensemble)
    assert summary(ensemble.metrics).startswith("The classes are ordered, and it is off by")
    assert (
        sum(x["weight"] for x in ensemble.metrics["member_kinds"] if "ordinal" in x["kind"]) > 0.4
    )

    new = ratings(500, 1, names)
    found = ensemble.predict(new, probabilities=True)
    probabilities = found[[f"probability_{name}" for name in names]].to_numpy()
    ranks, true_ranks = (x["label"].map(names.index) for x in (found, new))
    assert (ranks == (probabilities.cumsum(axis=1) < 0.5).sum(axis=1)).all()
    np.testing.assert_allclose(found["confidence"], probabilities[range(500), ranks])
    assert all(x in names for x, names in zip(found["label"], found["prediction_set"], strict=True))
    steps = ensemble.evaluate(new)["mean_step_error"]
    assert steps == pytest.approx((ranks - true_ranks).abs().mean())
    assert steps < np.abs(probabilities.argmax(axis=1) - true_ranks).mean()
    for format in ("onnx", "tflite"):
        samples.check_export(ensemble, new, tmp_path / format, format)


@pytest.mark.parametrize(
    ("names", "is_ordered"), [([1, 2, 3, 4, 5], True), ([2, 5, 3, 1, 4], False)]
)
def test_numbers_are_ordered_unless_they_are_codes(names, is_ordered, tmp_path):
    table = ratings(150, 0, names)
    if not is_ordered:
        table[list("abcd")] += 2 * np.eye(5)[table["label"] - 1][:, :4]
    ensemble = keras_ensembles.train(table, tmp_path, networks=False, folds=2)
    assert bool(ensemble.plan.order.value) == ("mean_step_error" in ensemble.metrics) == is_ordered


def test_a_weak_signal_and_unequal_classes_do_not_make_a_scale_into_codes(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 4)).round(3), columns=list("abcd"))
    sureness = 0.7 * table["a"] + random.logistic(size=200)
    table["label"] = 1 + np.digitize(sureness, [-2, -1.2, -0.9, -0.6, 0])
    plan = keras_ensembles.train(table, tmp_path, networks=False, folds=2).plan
    assert plan.order.value == tuple("123456")


@pytest.mark.parametrize(
    ("names", "ranks"),
    [
        (["none", "mild", "moderate", "severe", "fatal"], (4, 1, 2, 0, 3)),
        (["ant", "bee", "cat", "dog", "elk"], ()),
        (["Ant", "ant", "ANT", "ant ", "elk"], ()),
    ],
)
def test_the_estimator_reads_the_order_from_the_classes_and_not_their_indices(names, ranks):
    table = ratings(80, 0, names)
    estimator = keras_ensembles.DeepEnsembleClassifier().fit(table[list("abcd")], table["label"])
    assert tuple(estimator._predictor.target.ranks) == ranks
    assert estimator.predict_proba(table[list("abcd")]).shape == (80, 5)
