import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from keras_ensembles import DeepEnsembleClassifier, DeepEnsembleRegressor

SMALL = {"model": "mlp-1-16", "members": 1, "folds": 2, "epochs": 10, "learning_rate": 0.05}


@pytest.mark.parametrize(
    "estimator",
    [
        DeepEnsembleClassifier(folds=2),
        DeepEnsembleRegressor(folds=2),
    ],
    ids=["classifier", "regressor"],
)
def test_check_estimator_passes(estimator, monkeypatch):
    monkeypatch.setattr(
        "keras_ensembles.members.probes.kernel._FREQUENCIES", 128
    )  # It fits 100 times.
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failures and sum(r["status"] == "passed" for r in results) > 40


@pytest.mark.parametrize("names", [[3, 1, 0, 2], ["x", "X", " x", "self"]])
def test_any_data_frame_gives_the_result_of_its_array(names):
    rows, labels = load_iris(return_X_y=True)
    frame = pd.DataFrame(rows, columns=names)
    first, second = (
        DeepEnsembleClassifier().fit(x, labels).predict_proba(x) for x in (rows, frame)
    )
    np.testing.assert_array_equal(first, second)


def test_a_row_has_one_prediction_whatever_its_batch_and_the_seed_is_random_state():
    rows, labels = load_iris(return_X_y=True)
    estimator = DeepEnsembleClassifier(random_state=3).fit(rows, labels)
    alone = np.vstack([estimator.predict_proba(row[None]) for row in rows[::7]])
    np.testing.assert_array_equal(estimator.predict_proba(rows)[::7], alone)
    same, other = (
        DeepEnsembleClassifier(seed=s).fit(rows, labels).predict_proba(rows[::7]) for s in (3, 4)
    )
    assert (same == alone).all() and (other != alone).any()


@pytest.mark.parametrize("settings", [{}, SMALL])
def test_fractional_weights_move_the_boundary(settings):
    rows, labels = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    for favoured in (0, 1):
        weights = np.where(labels == favoured, 0.95, 0.05)
        estimator = DeepEnsembleClassifier(**settings).fit(rows, labels, weights)
        assert np.mean(estimator.predict(rows + 0.1) == favoured) > 0.85


def test_it_exports_with_its_own_names_and_dates(tmp_path):
    table = samples.plants().assign(sown=pd.date_range("2024-01-01", periods=90))
    DeepEnsembleClassifier().fit(table.drop(columns="label"), table["label"]).export(tmp_path / "m")
    serve = tf.saved_model.load(str(tmp_path / "m")).signatures["serving_default"]
    assert serve(height_cm=[1500.0], width=[0.0], soil=["clay"], sown=[19760.0])["label"] == b"fern"


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), DeepEnsembleClassifier(recipe="paper", **SMALL))
    grid = {"deepensembleclassifier__learning_rate": [1e-9, 0.05]}
    search = GridSearchCV(pipeline, grid, cv=2, refit=False).fit(*load_iris(return_X_y=True))
    assert search.best_index_ == 1 and search.best_score_ > 0.75


def test_a_data_frame_with_text_and_gaps():
    table = samples.plants()
    features, labels = table.drop(columns="label"), table["label"]
    assert DeepEnsembleClassifier(**SMALL).fit(features, labels).score(features, labels) > 0.85


def test_image_arrays():
    (images, labels), (new, truth) = samples.pictures(12), samples.pictures(10, first_seed=500)
    names = np.array(["checks", "bars", "rings"])
    settings = SMALL | {"model": "compact-7-4", "epochs": 80, "workers": 0, "augmentation": "shift"}
    estimator = DeepEnsembleClassifier(**settings).fit(images, names[labels])
    assert estimator.score(new, names[truth]) > 0.8
    assert np.allclose(estimator.predict_proba(new).sum(axis=1), 1)


def test_the_regressors_intervals_hold_new_values():
    random = np.random.default_rng(0)
    rows = random.normal(size=(700, 2))
    values = rows[:, 0] + random.normal(0, 0.3, 700)
    model = DeepEnsembleRegressor(random_state=0).fit(rows[:300], values[:300])
    lower, upper = model.predict_interval(rows[300:]).T
    assert 0.84 < np.mean((lower <= values[300:]) & (values[300:] <= upper)) < 0.96


@pytest.mark.parametrize("kind", [DeepEnsembleClassifier, DeepEnsembleRegressor])
def test_a_constant_target_is_predicted_and_a_failed_fit_leaves_it_unfitted(kind, tmp_path):
    rows, estimator = np.arange(12.0).reshape(6, 2), kind()
    with pytest.raises(NotFittedError):
        estimator.predict(rows)
    assert estimator.fit(rows, [7] * 6).predict(rows[:2]).tolist() == [7, 7]
    with pytest.raises(ValueError, match="y was constant"):
        estimator.export(tmp_path / "model")
    with pytest.raises(ValueError, match="inconsistent numbers"):
        estimator.fit(rows, [1, 2])
    with pytest.raises(NotFittedError):
        estimator.predict(rows)


@pytest.mark.parametrize("column", ["name", 0])
def test_text_columns_are_given_by_name_or_position(column):
    names = [f"{stem}{number}" for number in range(12) for stem in ("apple", "stone")]
    rows = pd.DataFrame({"name": names}) if column else np.array(names, object)[:, None]
    estimator = DeepEnsembleClassifier(text_columns=[column], text_encoder="none", folds=2)
    assert estimator.fit(rows[:20], [0, 1] * 10).predict(rows[20:]).tolist() == [0, 1, 0, 1]
