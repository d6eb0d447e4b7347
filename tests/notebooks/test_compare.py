import json

import numpy as np
import pandas as pd
import pytest
import samples
from scipy import stats

import keras_ensembles
from keras_ensembles import InputError


@pytest.fixture(scope="module")
def weak_run(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("weak")
    table = samples.plants(30, seed=5)[["width", "label"]]
    keras_ensembles.train(table, run_dir, networks=False, folds=2)
    return run_dir


def test_the_interval_is_the_paired_one_on_examples_that_are_new_to_all(table_run, weak_run):
    new = samples.plants(27, seed=1).dropna()
    runs = [keras_ensembles.load(x) for x in (table_run, weak_run, table_run)]
    table = keras_ensembles.compare(runs, pd.concat([samples.plants()[:6], new]))
    assert table["examples"].tolist() == [len(new)] * 3

    right = [1.0 * (x.predict(new)["label"].to_numpy() == new["label"].to_numpy()) for x in runs]
    assert table["accuracy"].tolist() == pytest.approx(np.mean(right, axis=1))
    bounds = table[["accuracy_difference_low", "accuracy_difference_high"]].to_numpy()
    assert bounds[1] == pytest.approx(stats.ttest_rel(right[1], right[0]).confidence_interval())
    assert bounds[1, 1] < 0 and not bounds[2].any()
    assert (table[["calibration_error", "megabytes", "milliseconds"]] > 0).all(axis=None)


def test_the_command_prints_a_verdict_or_json(table_run, weak_run, cli, tmp_path):
    samples.plants(18, seed=1).to_csv(tmp_path / "new.csv", index=False)
    command = "compare", f"--run_dirs={weak_run},{table_run}", f"--dataset={tmp_path / 'new.csv'}"
    assert f"{table_run.name} is better than {weak_run.name}." in cli(*command)[1]
    records = json.loads(cli(*command, "--json")[1])
    assert [record["run"] for record in records] == [weak_run.name, table_run.name]


def test_what_cannot_be_compared_is_refused(table_run, table_file, image_run):
    for runs, message in (
        ([table_run], "two or more runs"),
        ([table_run, table_run], "that no run was trained on"),
        ([image_run, table_run], f"{image_run.name} cannot be scored"),
    ):
        with pytest.raises(InputError, match=message):
            keras_ensembles.compare(runs, table_file)
