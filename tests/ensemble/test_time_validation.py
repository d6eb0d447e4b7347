"""Validation forward in time, for data that drift."""

import json

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.splitting import Folds, Splitter
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.report.summary import summary
from keras_ensembles.selection.steps import prepare

DAYS, TRAIN_DAYS = 500, 400


def sales(growth, seed=0):
    random, days = np.random.default_rng(seed), pd.date_range("2022-01-01", periods=DAYS)
    price = random.uniform(4, 8, DAYS).round(2)
    expected = 200 + growth * np.arange(DAYS) + 30 * (days.day_of_week > 4) - 12 * price
    return pd.DataFrame({"day": days, "price": price, "target": random.normal(expected, 10)})


def folds_of(table, **settings):
    return prepare(table, Settings(**settings)).folds


def test_growing_sales_get_the_error_and_the_coverage_of_the_next_period(tmp_path):
    table = sales(growth=0.5).round({"target": 1})
    ensemble = keras_ensembles.train(table[:TRAIN_DAYS], tmp_path / "run", epochs=30)
    metrics, later = ensemble.metrics, ensemble.evaluate(table[TRAIN_DAYS:])
    assert (metrics["validation"], metrics["time_column"]) == ("time", "day")
    assert later["rmse"] < 14 and 1 / 1.5 < metrics["rmse"] / later["rmse"] < 1.5
    assert later["interval_coverage"] > 0.8 and not metrics["shortcuts"]
    assert metrics["forest_rmse"] > 2 * metrics["rmse"]
    assert ensemble.predict(table[TRAIN_DAYS:])["unfamiliar"].mean() < 0.05

    periods = metrics["by_period"]
    assert [period["examples"] for period in periods] == [60] * 4  # The first only sets weights.
    assert periods[-1]["to"] == "2023-02-04" and "earlier rows by day" in summary(metrics)
    assert periods[0]["from"] in keras_ensembles.write_report(tmp_path / "run").read_text("utf-8")

    loaded = keras_ensembles.load(tmp_path / "run")
    assert loaded.export(tmp_path / "exported") < 1e-4
    found = samples.run_export(loaded, table[-3:], tmp_path / "exported", "saved_model")
    np.testing.assert_allclose(
        found["prediction"], ensemble.predict(table[-3:])["prediction"], 1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_data_that_do_not_drift_keep_shuffled_folds(seed):
    assert not folds_of(sales(growth=0, seed=seed)).is_forward


def test_the_order_of_the_rows_does_not_change_the_periods():
    table = sales(growth=0.5)
    shuffled = table.sample(frac=1, random_state=0)
    assert (folds_of(shuffled).fold_of == folds_of(table).fold_of[shuffled.index]).all()


def test_classes_that_drift_are_scored_as_the_future_will_be():
    """The rule flips every 50 days, so neighbours in time give the label away and the past not."""
    table = sales(growth=0)
    label = (table["price"] > 6) ^ (table.index // 50 % 2 == 0)
    table = table.drop(columns="target").assign(label=label.map({True: "yes", False: "no"}))
    table.loc[::40, "day"] = pd.NaT
    table.loc[:8, "label"] = "early"
    table.loc[DAYS - 8 :, "label"] = "late"
    with trained_in_memory(table, Settings(networks=False)) as fitted:
        metrics = fitted.metrics()
    assert metrics["validation"] == "time" and metrics["accuracy"] < 0.7
    with trained_in_memory(table, Settings(networks=False, time_column="none")) as fitted:
        assert fitted.metrics()["accuracy"] > 0.8


def test_no_member_is_scored_on_its_past_and_the_saved_ones_see_everything():
    table = sales(growth=0).assign(day=np.arange(DAYS) // 50 + 2010).rename(columns={"day": "Year"})
    data = prepare(table, Settings(time_column="year"))
    settings = data.settings
    for task in plan_members(settings, data):
        assert task.is_saved == (task.fold is None)
        first_year = 9999 if task.is_saved else table["Year"][data.folds.held_out(task.fold)].min()
        assert len(task.job.examples) == sum(table["Year"] < first_year)


def test_a_run_from_before_time_validation_resumes_with_its_shuffled_folds(tmp_path):
    table = sales(growth=2)[:100]
    before = keras_ensembles.train(table, tmp_path, networks=False, time_column="none").metrics
    config = json.loads((tmp_path / "config.json").read_text("utf-8"))
    del config["settings"]["time_column"]
    (tmp_path / "config.json").write_text(json.dumps(config), "utf-8")
    assert keras_ensembles.train(table, tmp_path, networks=False).metrics["rmse"] == before["rmse"]
    replaced = keras_ensembles.train(table, tmp_path, networks=False, overwrite=True)
    assert replaced.metrics["validation"] == "time"


def test_a_time_column_that_cannot_be_used_is_named():
    table = sales(growth=0)
    with pytest.raises(InputError, match=r"Those inputs are: day, price.*'date'"):
        folds_of(table, time_column="date")
    with pytest.raises(InputError, match="three different times in 'day'"):
        folds_of(table.assign(day=table["day"][0]), time_column="day")


@given(st.lists(st.integers(0, 30), min_size=4, max_size=80), st.integers(2, 8))
def test_every_period_comes_after_all_that_it_is_predicted_from(times, count):
    times, groups = np.array(times, float), np.arange(len(times))
    fold_of = Splitter(count).assign_by_time(times, groups)
    folds = Folds(fold_of.max() + 1, fold_of, groups, pd.Series(times))
    for fold in range(folds.count):
        assert times[folds.training(fold)].max() < times[folds.held_out(fold)].min()
