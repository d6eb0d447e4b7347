import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError, files
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.prediction.active_learning import select_by_margin
from keras_ensembles.prediction.tables import PredictionTables
from keras_ensembles.storage import folder, layout
from keras_ensembles.targets.calibration import Calibration
from keras_ensembles.targets.rules import RuleOptions, Rules


def survey(count, seed):
    """Only `depth` decides the label."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 3)).round(3), columns=["pH", "depth", "=cost"])
    soil = random.choice(["clay", "sand"], count)
    return rows.assign(soil=soil, label=np.where(rows["depth"] > 0, "deep", "flat"))


@pytest.fixture(scope="module")
def survey_run(tmp_path_factory):
    place, table = tmp_path_factory.mktemp("survey"), survey(400, 0)
    wrong = table.index[table["depth"].abs() > 1][:8]
    table.loc[wrong, "label"] = np.where(table["depth"][wrong] > 0, "flat", "deep")
    table.loc[0, "label"] = ""
    table.to_csv(place / "survey.csv", index=False)
    keras_ensembles.train(place / "survey.csv", place, networks=False)
    return place, set(wrong) - {0}


def test_wrong_labels_come_first(survey_run):
    run_dir, wrong = survey_run
    table = pd.read_csv(run_dir / "held_out.csv")
    assert list(table) == ["input", "label", "label_probability", "predicted", "confidence", "line"]
    assert set(table["input"][: len(wrong)]) == wrong and len(table) == 399
    assert table["label_probability"].is_monotonic_increasing
    report = keras_ensembles.write_report(run_dir).read_text("utf-8")
    assert all(f"<td>line {row + 2}</td>" in report for row in wrong)
    assert "Importance of the columns" in report and "against the number of examples" in report


def test_the_curve_rises_with_the_examples_and_ends_at_those_that_a_fold_has(survey_run):
    examples, accuracy, low, high = np.load(survey_run[0] / "evidence.npz")[
        "accuracy_by_examples"
    ].T
    assert examples == pytest.approx([40, 80, 160, 319], abs=2) and accuracy[0] < accuracy[-1]
    assert (low < accuracy).all() and (accuracy < high).all()


@pytest.mark.parametrize("inputs", [None, "labelled", "unlabelled"])
def test_the_column_that_decides_ranks_first(cli, survey_run, tmp_path, inputs):
    table = survey(100, 1).drop(columns=["label"] * (inputs == "unlabelled"))
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = [f"--inputs={tmp_path}/a.csv"] * bool(inputs)
    assert cli("explain", f"--run_dir={survey_run[0]}", f"--output={tmp_path}/why", *flags)[0] == 0
    found = pd.read_csv(tmp_path / "why" / "importance.csv")
    assert found["column"][0] == "depth" and found["importance"][0] > 10 * found["importance"][1]
    assert set(found["column"]) == {"pH", "depth", "'=cost", "soil"}
    assert cli("explain", f"--run_dir={survey_run[0]}", f"--output={tmp_path}")[0] == 2


def test_the_patch_that_decides_draws_the_heat(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(50) % 2
    images = random.integers(90, 160, (50, 16, 16, 3), np.uint8)
    images[:, 10:14, 2:6] = np.array([[255, 0, 0], [0, 0, 255]])[labels, None, None]
    small = {"model": "mlp-1-16", "members": 2, "folds": 2, "workers": 0, "augmentation": "none"}
    ensemble = keras_ensembles.train((images[4:], labels[4:]), tmp_path, epochs=40, **small)
    table = ensemble.explain(tmp_path / "why", images[:4])
    assert table["label"].tolist() == ["0", "1", "0", "1"]
    for name in table["heat_map"]:
        red, _, blue = np.asarray(Image.open(tmp_path / "why" / name), float).transpose(2, 0, 1)
        y, x = np.divmod((red - blue).argmax(), len(red))
        assert 10 <= y * 16 / len(red) <= 14 and 2 <= x * 16 / len(red) <= 6
    assert len(ensemble.explain(tmp_path / "why")) == len(list(tmp_path.glob("why/*.png"))) >= 2


def test_suggestions_are_doubtful_new_and_distinct(cli, survey_run, tmp_path):
    new = survey(200, 2)
    pool = pd.concat([survey(400, 0)[1:], new, new.assign(pH=new["pH"] + 0.001)], ignore_index=True)
    pool.drop(columns="label").to_csv(tmp_path / "pool.csv", index_label="id")
    flags = f"--inputs={tmp_path}/pool.csv", f"--output={tmp_path}/next.csv", "--keep_columns=ID"
    assert cli("suggest", f"--run_dir={survey_run[0]}", *flags, "--count=10")[0] == 0
    found = pd.read_csv(tmp_path / "next.csv")
    assert (found["input"] == found["ID"]).all() and found["input"].min() >= 399
    assert sum(pool["depth"][found["input"]].abs() < 0.1) >= 3  # By chance, fewer than one.
    assert ((found["input"] - 399) % 200).nunique() == 10


def test_suggest_passes_over_training_images_and_unreadable_files(pretrained_run, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "old")
    samples.write_class_folders(tmp_path / "new", 2, first_seed=500)
    (tmp_path / "broken.png").touch()
    found = keras_ensembles.load(pretrained_run).suggest(tmp_path, 50)
    assert len(found) >= 4 and all(Path(x).is_relative_to(tmp_path / "new") for x in found["input"])


@given(st.integers(0, 1000), st.integers(1, 12))
def test_no_pick_is_a_copy_however_many_there_are(seed, count):
    random = np.random.default_rng(seed)
    distinct, labelled = random.normal(size=(2, 8, 20))
    places = np.vstack([distinct.repeat(30, axis=0), labelled])
    picks = select_by_margin(
        np.append(random.random(8).repeat(30), np.zeros(8)), places, labelled, count
    )
    assert len(set(picks // 30)) == len(picks) == min(count, 8) and picks.max() < 240


def test_accepted_predictions_reach_the_asked_accuracy_on_fresh_data():
    def draw(count, seed):
        random = np.random.default_rng(seed)
        rows = random.normal(size=(count, 3))
        return rows, (3 * rows[:, 0] + random.logistic(size=count) > 0).astype(int)

    reached = []
    for seed in range(10):
        with trained_in_memory(draw(250, seed), Settings(networks=False, folds=3)) as fitted:
            predictor, (rows, labels) = fitted.predictor(), draw(2000, 100 + seed)
        rules = Rules.fit(predictor.target, RuleOptions(min_accuracy=0.85), False)
        (found,) = PredictionTables(predictor, rules=rules).tables(
            read_chunks(rows, predictor.schema)
        )
        correct = found["label"] == labels.astype(str)
        assert correct.mean() < 0.85
        reached.append(found["accept"].mean() > 0.2 and correct[found["accept"]].mean() >= 0.85)
    assert sum(reached) >= 9


def test_an_accuracy_that_the_data_cannot_support_is_said(cli, table_run, table_file):
    flags = f"--run_dir={table_run}", f"--inputs={table_file}", "--probabilities"
    _, output, errors = cli("predict", *flags, "--min_accuracy=0.999", "--keep_columns=label,width")
    found = pd.read_csv(io.StringIO(output), dtype={"label_given": str}, keep_default_na=False)
    assert "cannot support an accuracy of 0.999" in errors and not found["accept"].any()
    added = [
        "accept",
        "probability_007",
        "probability_None",
        "probability_fern",
        "note",
        "label_given",
        "width",
    ]
    assert list(found)[8:] == added and found["label_given"][0] == "007"
    np.testing.assert_allclose(found[added[1:4]].max(axis=1), found["confidence"])
    assert (
        Calibration(1, [], [], np.full(200, 0.9), np.arange(200) < 150).confidence_threshold(0.9)
        == np.inf
    )


@pytest.mark.parametrize("stopped_in", ["save_result", "_move_in", "the moves"])
def test_overwriting_leaves_one_whole_run_wherever_it_stops(tmp_path, monkeypatch, stopped_in):
    def stop(*arguments):
        raise KeyboardInterrupt

    def stop_half_way(path, target, is_own, move=files.move):
        is_moving_in = path.parent.name == layout.NEXT and path.name == layout.UNCERTAINTY
        return stop() if is_moving_in else move(path, target, is_own)

    patches = {
        "save_result": (folder, "save_result", stop),
        "_move_in": (layout, "_move_in", stop),
        "the moves": (files, "move", stop_half_way),
    }
    quick = {"networks": False, "folds": 2}
    keras_ensembles.train(survey(30, 0), tmp_path, **quick)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=samples.as_keywords("--overwrite")):
        keras_ensembles.train(survey(40, 0), tmp_path, **quick)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*patches[stopped_in])
        keras_ensembles.train(survey(40, 0), tmp_path, overwrite=True, **quick)
    found = keras_ensembles.load(tmp_path)
    count = 30 if stopped_in == "save_result" else 40
    assert (
        found.metrics["examples"]
        == found.evaluate(survey(count, 0))["examples_in_training"]
        == count
    )
    assert (
        keras_ensembles.train(survey(50, 0), tmp_path, overwrite=True, **quick).metrics["examples"]
        == 50
    )
    assert len(samples.stored_weights(tmp_path)) == 12 and (tmp_path / "notes.txt").exists()
    assert [path.name for path in tmp_path.glob(".*")] == [".lock"]


def test_a_users_own_held_out_file_is_spared(tmp_path, caplog):
    survey(20, 1).to_csv(own := tmp_path / "held_out.csv")
    before = own.read_bytes()
    for overwrite in (False, True):
        keras_ensembles.train(survey(30, 0), tmp_path, overwrite=overwrite, networks=False, folds=2)
    assert own.read_bytes() == before and "a file of your own" in caplog.text
