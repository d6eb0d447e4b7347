import dataclasses
import json
import math
import shutil

import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError, TrainingError, files
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.members.networks.network_member import NetworkMember
from keras_ensembles.planning import time_limit
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.selection.steps import prepare


def train(run_dir, data=None, **settings):
    small = {"model": "mlp-1-4", "members": 2, "epochs": 3, "folds": 2, "recipe": "paper"}
    return keras_ensembles.train(
        data or samples.pictures(4), run_dir, workers=0, **small | settings
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.name != ".lock"}


def test_more_members_train_only_the_new_ones(tmp_path):
    train(tmp_path / "grown")
    first, news = samples.stored_weights(tmp_path / "grown"), []
    grown = train(tmp_path / "grown", members=3, progress=lambda share, text: news.append(text))
    train(tmp_path / "direct", members=3)
    assert news[-1] == "1/1 members" and len(grown.members) == 3
    weights = samples.stored_weights(tmp_path / "grown")
    assert first.items() < weights.items() and weights == samples.stored_weights(
        tmp_path / "direct"
    )


def test_a_folder_of_another_run_is_left_alone(tmp_path):
    train(tmp_path)
    before = contents(tmp_path)
    for change, message in [
        ({"epochs": 4}, "epochs was 3, now 4"),
        ({"seed": 1}, "seed was 0, now 1"),
        ({"data": samples.pictures(4, first_seed=9)}, "the training data differs"),
    ]:
        with pytest.raises(InputError, match=message):
            train(tmp_path, **change)
    assert contents(tmp_path) == before


def test_the_guard_reads_a_missing_field_as_its_default(tmp_path):
    train(tmp_path)
    config = json.loads((path := tmp_path / "config.json").read_text())
    del config["identity"]["label_smoothing"], config["identity"]["fold_assignment"]
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"label_smoothing was 0\.0, now 0\.2"):
        train(tmp_path, label_smoothing=0.2)
    assert len(train(tmp_path, members=3).members) == 3


def test_the_guard_compares_the_folds(tmp_path, monkeypatch):
    train(tmp_path)
    assign = Splitter.assign
    monkeypatch.setattr(Splitter, "assign", lambda *arguments: np.roll(assign(*arguments), 1))
    with pytest.raises(InputError, match="the folds differ"):
        train(tmp_path)


def test_a_second_command_on_one_folder_is_refused(tmp_path):
    with files.locked(tmp_path), pytest.raises(InputError, match="Another command"):
        train(tmp_path)


def test_a_member_that_turns_nan_is_reported_and_left_out(tmp_path, monkeypatch, caplog):
    initial_model = NetworkMember.initial_model

    def poisoned(member, job):
        model = initial_model(member, job)
        if job.index == 1:
            model.set_weights([weight * np.nan for weight in model.get_weights()])
        return model

    monkeypatch.setattr(NetworkMember, "initial_model", poisoned)
    ensemble = train(tmp_path, members=4)
    assert "Member 1 diverged" in caplog.text and ensemble.metrics["diverged_members"] == [1]
    assert len(ensemble.members) == 3
    assert ensemble.predict(samples.pictures(1)[0])["confidence"].notna().all()


def test_all_members_turning_nan_is_an_error(tmp_path):
    with pytest.raises(TrainingError, match=samples.as_keywords("Lower --learning_rate")):
        train(tmp_path, optimizer="sgd", learning_rate=1e30)
    assert not (tmp_path / "ensemble.keras").exists()


def test_no_member_scores_what_it_trained_on_and_no_image_is_wasted(photos):
    settings = Settings(members=5)
    data = prepare(open_dataset(photos, settings), settings)
    everything, scored = {image.tobytes() for image in data.train.inputs}, set()
    for task in (task for task in plan_members(settings, data) if task.fold is not None):
        seen, unseen = (
            {x.tobytes() for x in p.inputs} for p in (task.job.examples, *task.held_out)
        )
        assert not seen & unseen and seen | unseen == everything
        scored |= unseen
    assert scored == everything


def test_random_labels_get_an_estimate_near_chance(tmp_path):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(80, 30)), random.integers(0, 2, 80)
    ensemble = train(tmp_path, (rows, labels), model="mlp-1-64", epochs=150)
    assert np.mean(ensemble.predict(rows)["label"] == labels.astype(str)) > 0.7
    assert ensemble.metrics["accuracy"] < 0.65 and ensemble.metrics["method"] == "cross_fitting"
    assert ensemble.predict(random.normal(size=(50, 30)))["confidence"].mean() < 0.65


def test_a_time_limit_records_its_choice_and_repeats_it(tmp_path, monkeypatch):
    limited = {"time_limit": "1m", "epochs": None, "members": None, "folds": 2}
    data = samples.plants(12)[["width"]], np.arange(12) % 2
    monkeypatch.setattr(time_limit, "_trial", lambda task, workers: time_limit.Timing(1, 1, 5))
    first = train(tmp_path, data, **limited)
    before = samples.stored_weights(tmp_path)
    choice = json.loads((tmp_path / "config.json").read_text())["time_limit_choice"]
    assert choice["members"] == len(first.members) == 2 and 5 < choice["epochs"] < 27
    assert np.load(tmp_path / "evidence.npz")["curves"][0, -1, 0] == choice["epochs"]
    # The machine is quicker now, and a new trial would choose more.
    monkeypatch.setattr(time_limit, "_trial", lambda task, workers: time_limit.Timing(0.01, 0, 0))
    train(tmp_path, data, **limited)
    assert samples.stored_weights(tmp_path) == before


def test_the_trial_times_real_epochs(tmp_path):
    data = samples.plants(12)[["width"]], np.arange(12) % 2
    ensemble = train(tmp_path, data, time_limit="1h", epochs=None, members=None)
    choice = json.loads((tmp_path / "config.json").read_text())["time_limit_choice"]
    assert choice == {"members": 5, "epochs": 200} and len(ensemble.members) == 5


@pytest.mark.parametrize("seconds", [60, 300, 1500])
def test_a_time_limit_is_filled_and_not_passed(photos, monkeypatch, seconds):
    monkeypatch.setattr(
        time_limit, "_trial", lambda task, workers: time_limit.Timing(1.0, 1.0, 5.0)
    )
    monkeypatch.setattr(time_limit.time, "monotonic", lambda: 0.0)
    settings = Settings(image_size=32, time_limit="1h")
    data = prepare(open_dataset(photos, settings), settings)
    members, epochs = map(
        time_limit.fit_to_time(settings, data, [None, None], seconds).get, ("members", "epochs")
    )
    # Two workers, a second for each epoch and for a member's logits, and five to close.
    needed = math.ceil(members / 2) * (epochs + 1) + 5
    assert members >= data.folds.count and 0.8 * seconds < needed <= seconds
    assert 0 < epochs <= 3 * plan_members(settings, data)[0].job.recipe.epochs
    fixed = dataclasses.replace(settings, members=2)
    assert time_limit.fit_to_time(fixed, data, [None, None], seconds)["members"] == 2


@pytest.mark.parametrize(
    "name", ["config.json", "metrics.json", "ensemble.keras", "uncertainty.npz"]
)
def test_a_damaged_file_is_named(table_run, tmp_path, name):
    shutil.copytree(table_run, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:40])
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        keras_ensembles.load(tmp_path)
