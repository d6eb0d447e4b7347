"""Regression targets with limits, piles, gross outliers and large offsets."""

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.targets.label_range import gross_outliers, limits

TRAIN_ROWS, ROWS = 200, 1200
HEAVY_TAILS = {
    "pareto": lambda random, size: random.pareto(1.2, size),
    "log-normal": lambda random, size: random.lognormal(0, 2, size),
    "claims": lambda random, size: random.lognormal(0, 1, size) * (random.random(size) < 0.2),
}
LABELS = {
    "counts": lambda x, random: random.poisson(np.exp(x.a)),
    "amounts": lambda x, random: np.where(x.a > 0.3, random.lognormal(3 + x.b, 0.3), 0),
    "percentages": lambda x, random: np.clip(random.normal(50 + 60 * x.a, 8), 0, 100),
    "heavy tail": lambda x, random: random.lognormal(x.a, 1.5),
}


def table(labels):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(ROWS, 3)).round(3), columns=["a", "b", "c"])
    return rows.assign(target=np.round(labels(rows, random), 2))


@pytest.mark.parametrize("kind", LABELS)
def test_intervals_cover_and_are_of_the_labels_own_size(kind):
    rows = table(LABELS[kind])
    train, test = rows[:TRAIN_ROWS], rows[TRAIN_ROWS:]
    with trained_in_memory(train, Settings(networks=False, target="number")) as fitted:
        outputs = fitted.predictor().predict_inputs(test.drop(columns="target"))
        assert not fitted.data.leakage
    largest = train["target"].max()
    # One run's coverage is off by up to four points by chance.
    assert 0.82 < test["target"].between(outputs["lower"], outputs["upper"]).mean() < 0.98
    assert outputs["lower"].min() >= 0
    assert outputs["upper"].max() <= (100 if kind == "percentages" else 5.01 * largest)
    assert np.mean(outputs["upper"] - outputs["lower"]) < largest
    if kind == "amounts":
        forest = RandomForestRegressor(50, random_state=0).fit(train.iloc[:, :3], train["target"])
        errors = (
            test["target"] - x for x in (outputs["prediction"], forest.predict(test.iloc[:, :3]))
        )
        assert np.less(*(np.mean(x**2) for x in errors))


def test_only_a_pile_of_labels_is_a_limit():
    values = np.random.default_rng(0).normal(size=300)
    assert limits(values) == (None, None)
    assert limits(values.clip(-1, 1.5)) == (-1, 1.5)
    assert limits(np.repeat([0.0, 1, 2], [240, 50, 10])) == (0, None)


@given(st.sampled_from(list(HEAVY_TAILS)), st.integers(30, 3000))
def test_a_heavy_tail_has_no_gross_outliers(kind, size):
    assert not gross_outliers(HEAVY_TAILS[kind](np.random.default_rng(size), size)).any()


@given(st.lists(st.sampled_from([-1e5, 5000.0, 1e9]), min_size=1, max_size=3), st.integers(0, 99))
def test_mistyped_labels_are_found_among_ordinary_ones(typos, seed):
    values = np.append(np.random.default_rng(seed).normal(50, 10, 200), typos)
    assert np.flatnonzero(gross_outliers(values)).tolist() == list(range(200, len(values)))


def test_a_mistyped_label_stops_training_with_its_line(tmp_path):
    rows = table(lambda x, random: random.normal(50 + 10 * x.a, 2))[:TRAIN_ROWS]
    rows.loc[7, "target"] = 1e9
    rows.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match=r"1000000000\.0 on line 9"):
        keras_ensembles.train(tmp_path / "rows.csv", tmp_path / "run")


def test_a_large_offset_costs_no_accuracy_in_files_or_exports(cli, tmp_path):
    rows = table(lambda x, random: random.normal(1e12 + 1000 * x.a, 200))
    ensemble = keras_ensembles.train(rows[:TRAIN_ROWS], tmp_path / "run", networks=False)
    test = rows[TRAIN_ROWS:]
    metrics = ensemble.evaluate(test)
    assert metrics["rmse"] < 250 and 0.85 < metrics["interval_coverage"] < 0.95

    test[:50].to_csv(inputs := tmp_path / "new.csv", index=False)
    output = tmp_path / "predictions.csv"
    cli("predict", f"--run_dir={tmp_path / 'run'}", f"--inputs={inputs}", f"--output={output}")
    ensemble.export(tmp_path / "exported")
    exported = samples.run_export(ensemble, inputs, tmp_path / "exported", "saved_model")
    expected = ensemble.predict(inputs)["prediction"]
    for found in (pd.read_csv(output), exported):
        np.testing.assert_allclose(found["prediction"], expected, rtol=0, atol=0.1)
    with pytest.raises(InputError, match="float64"):
        ensemble.export(tmp_path / "model.tflite", "tflite")
