import json

import numpy as np
import pandas as pd
import pytest
import samples

import keras_ensembles


def recipe_of(run_dir):
    return json.loads((run_dir / "config.json").read_text())["identity"]["recipe"]


def test_it_is_the_default_and_grows_and_decomposes(cli, tmp_path):
    samples.plants(45).drop(columns="soil").to_csv(tmp_path / "a.csv", index=False)
    where = f"--dataset={tmp_path}/a.csv", f"--run_dir={tmp_path}"
    status, output, errors = cli("train", *where)
    assert status == 0 and recipe_of(tmp_path) == "tuned" and "ROC AUC" in output, errors
    assert "9 are already stored" in cli("train", *where, "--members=6")[1]
    metrics = keras_ensembles.load(tmp_path).metrics
    assert [kind["members"] for kind in metrics["member_kinds"]] == [6, 1, 1, 1, 1]
    assert len(metrics["member_accuracies"]) == 10 and metrics["accuracy"] > 0.9
    status, output, errors = cli("decompose", f"--run_dir={tmp_path}", "--subnetworks=2")
    assert status == 0 and "Sub-network 1" in output, errors


@pytest.mark.parametrize(("loss", "kinds"), [(None, [2, 1, 1, 1, 1]), ("cosine", [2])])
def test_flags_adjust_its_networks(table_file, tmp_path, loss, kinds):
    ensemble = keras_ensembles.train(table_file, tmp_path, members=2, epochs=2, folds=2, loss=loss)
    assert [kind["members"] for kind in ensemble.metrics["member_kinds"]] == kinds


def test_it_learns_from_weekdays_and_from_rare_categories(tmp_path):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1500, size=300), "D")
    weekend = pd.DataFrame({"day": days, "label": days.day_of_week > 4})
    towns = random.integers(150, size=900)
    places = pd.DataFrame(
        {"town": [f"t{n}" for n in towns], "noise": random.random(900), "label": towns % 2}
    )
    for name, table in {"weekend": weekend, "places": places}.items():
        ensemble = keras_ensembles.train(table[100:], tmp_path / name, networks=False, folds=2)
        assert keras_ensembles.load(tmp_path / name).evaluate(table[:100])["accuracy"] > 0.93
        samples.check_export(ensemble, table[:20], tmp_path / name)
