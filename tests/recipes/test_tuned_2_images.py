import dataclasses
import json

import keras
import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles.batches.stream import batch_stream
from keras_ensembles.batches.views import member_views
from keras_ensembles.cli.summary import summary
from keras_ensembles.config.recipe import DataSummary, Symmetries, Views
from keras_ensembles.config.settings import Settings
from keras_ensembles.recipes import resolve, tuned_2_images
from keras_ensembles.runs import time_limit
from keras_ensembles.sources.labelled import Examples
from keras_ensembles.training.jobs import MemberJob, TrainRequest
from keras_ensembles.training.loop import train_member

PHOTOS = DataSummary("any", 10, 500, (32, 32, 3), folds=5)
BOTH = ("compact-7-2", "edges-7-2")
TURNING = dataclasses.replace(PHOTOS, symmetries=Symmetries(turn=True))


def recipe(data=PHOTOS, model="compact-7-32", **settings):
    return resolve.resolve_recipe(Settings(recipe="tuned-2", **settings), model, data)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "tuned-2"),
        ({"time_limit": "2m", "augmentation": "shift", "flip": False}, "tuned-2"),
        ({"learning_rate": 0.1}, "tuned"),
        ({"weight_decay": 0.0}, "tuned"),
        ({"members": 3}, "tuned"),
        ({"loss": "cosine"}, "tuned"),
    ],
)
def test_it_is_the_default_unless_a_flag_would_change_its_meaning(settings, name):
    assert resolve.resolve_name(Settings(**settings), is_table=False).recipe == name


def test_two_stems_take_turns_unless_the_images_or_the_time_are_too_small():
    both, tiny = ("compact-7-32", "edges-7-32"), dataclasses.replace(PHOTOS, shape=(8, 8, 1))
    assert tuned_2_images.ensemble(PHOTOS) == (both, 10)
    assert (
        tuned_2_images.ensemble(tiny)[0] == tuned_2_images.hurried(tiny, 120)["model"] == both[:1]
    )
    hurried = [tuned_2_images.hurried(PHOTOS, seconds).get("model") for seconds in (120, 240, 1200)]
    assert hurried == [both[1:], both, None]


def test_the_users_flags_overrule_what_was_learnt():
    assert recipe(TURNING).views == (True, "turned") and recipe().views == (True, "zoomed")
    assert not recipe(TURNING, augmentation="blended").augmentation.turn
    plain = recipe(TURNING, augmentation="shift")
    assert plain.views == (False, "") and plain.early_size == 1
    for settings, mirrored in (({}, True), ({"flip": False}, False)):
        solved = resolve.resolve_solved(Settings(recipe="tuned-2", **settings), PHOTOS)
        assert {"mirrored" in text for text, _ in solved.values()} == {mirrored}


def test_a_short_run_is_augmented_lightly_and_another_network_keeps_its_size():
    assert recipe().augmentation.mixup and not recipe(epochs=10).augmentation.mixup
    assert recipe().early_size < 1 == recipe(model="vgg-5-8").early_size
    unfolded = dataclasses.replace(PHOTOS, folds=0)
    assert not resolve.resolve_solved(Settings(recipe="tuned-2"), unfolded)


@pytest.mark.parametrize("shape", [(20, 20, 1), (20, 28, 1)])
def test_views_keep_the_shape_and_differ(shape):
    inputs, image = keras.Input(shape), np.arange(np.prod(shape)).reshape(1, *shape)
    for more, count in (("zoomed", 6), ("turned", 6 if shape[0] == shape[1] else 4)):
        views = member_views(inputs, shape, [0.0], Views(True, more))
        seen = np.rint(255 * np.vstack(keras.Model(inputs, views)(image)))
        assert seen.shape == (count, *shape) and len(np.unique(seen, axis=0)) == count
        assert all(len(np.unique(x)) == image.size for x in seen) == (more == "turned")


def test_images_grow_and_a_member_resumes_on_either_side_of_that():
    examples = Examples(*samples.pictures(3, size=(24, 24)))
    short = recipe(epochs=4, batch_size=4)
    for epoch, side in ((0, 18), (3, 24)):
        batches = list(batch_stream(examples, (0.5,) * 3, short, 0, epoch))
        assert [batch[0].shape[1] for batch in batches] == [side] * (2 if epoch else 6)
    job = MemberJob("compact-7-2", 3, examples, (0.5,) * 3, short, "float32", 0, 0)
    states = [x for x in train_member(TrainRequest(job, None, 0)) if not isinstance(x, int)]
    for checkpoint in states[1:3]:
        *_, resumed = train_member(TrainRequest(job, checkpoint))
        assert all(map(np.array_equal, resumed.arrays, states[-1].arrays))


def test_a_folder_under_a_time_limit(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(time_limit, "_trial", lambda tasks, workers: time_limit.Timing(3, 1, 5))
    monkeypatch.setattr(tuned_2_images, "hurried", lambda data, seconds: {"model": BOTH})
    photos = samples.write_class_folders(tmp_path / "photos", per_class=8)
    flags = f"--dataset={photos}", f"--run_dir={tmp_path}", "--folds=2", "--workers=0"
    status, output, errors = cli("train", *flags, "--time_limit=1m")
    assert status == 0 and "Random forest" in output, errors
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["identity"]["model"] == config["time_limit_choice"]["model"] == list(BOTH)
    assert "--model=compact-7-2,edges-7-2" in output
    assert "4 are already stored" in cli("train", *flags, "--time_limit=1m")[1]

    ensemble = keras_ensembles.load(tmp_path)
    metrics = ensemble.metrics
    assert [kind["kind"] for kind in metrics["member_kinds"]] == ["networks", "texture", "layout"]
    # The networks have had a few steps, so the patches carry it.
    assert ensemble.evaluate(samples.write_class_folders(tmp_path / "new", 8, 99))["accuracy"] > 0.9
    assert ensemble.export(tmp_path / "model.tflite", "tflite") < 0.01
    for forest, wins in ((0.5, False), (1.0, True)):
        text = summary({**metrics, "accuracy": 0.9, "forest_accuracy": forest})
        assert ("forest is more accurate" in text) == wins
