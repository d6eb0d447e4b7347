import dataclasses
import json

import keras
import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.recipe import DataSummary, Symmetries, Views
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches.stream import batch_stream
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.members.member import TrainRequest
from keras_ensembles.planning import time_limit
from keras_ensembles.planning.recipes import resolve
from keras_ensembles.planning.recipes.tuned_images import TunedImages
from keras_ensembles.report.summary import summary

PIXELS = FeatureBlock("images: pixels", (32, 32, 3), "pixels", ("images",), mean=(0.5,) * 3)
PHOTOS = DataSummary("any", 10, 500, (32, 32, 3), folds=5, blocks=(PIXELS,))
BOTH = ("compact-7-2", "edges-7-2")
TURNING = dataclasses.replace(PHOTOS, symmetries=Symmetries(turn=True))


def recipe(data=PHOTOS, model="compact-7-32", **settings):
    return resolve.resolve_recipe(Settings(recipe="tuned", **settings), model, data)


@pytest.mark.parametrize(
    ("size", "settings", "name"),
    [
        (24, {}, "pretrained"),
        (500, {"seed": 3, "image_size": 16, "class_weighting": False}, "pretrained"),
        (23, {}, "tuned"),
        (0, {}, "tuned"),
        (64, {"flip": False, "color": False}, "pretrained"),
        (64, {"networks": False}, "pretrained"),
        (64, {"members": 8}, "tuned"),
        (64, {"model": "vgg-5-8"}, "tuned"),
        (64, {"recipe": "tuned", "time_limit": "2m"}, "tuned"),
    ],
)
def test_only_the_image_size_recipe_model_and_members_choose_the_recipe(size, settings, name):
    assert resolve._with_recipe_name(Settings(**settings), size).recipe == name


@pytest.mark.parametrize(
    "settings", [{"epochs": 3}, {"time_limit": "2m"}, {"learning_rate": 0.1}, {"loss": "cosine"}]
)
def test_a_flag_for_networks_stops_a_run_that_would_train_none(settings):
    with pytest.raises(
        keras_ensembles.InputError,
        match=samples.as_keywords(f"--{next(iter(settings))}.*--recipe=tuned"),
    ):
        resolve._with_recipe_name(Settings(**settings), 64)


@pytest.mark.parametrize(("name", "folds"), [("tuned", 5), ("pretrained", 5), ("paper", 0)])
def test_only_the_papers_recipe_on_a_test_split_goes_uncalibrated(name, folds):
    assert resolve.resolve_folds(Settings(recipe=name), has_test=True) == folds
    assert resolve.resolve_folds(Settings(recipe=name), has_test=False) == 5


def test_two_stems_take_turns_unless_the_images_or_the_time_are_too_small():
    both, tiny = ("compact-7-32", "edges-7-32"), dataclasses.replace(PHOTOS, shape=(8, 8, 1))
    assert TunedImages().networks(PHOTOS) == (both, 10)
    assert (
        TunedImages().networks(tiny)[0]
        == TunedImages().settings_for_time_limit(tiny, 120)["model"]
        == both[:1]
    )
    hurried = [
        TunedImages().settings_for_time_limit(PHOTOS, seconds).get("model")
        for seconds in (120, 240, 1200)
    ]
    assert hurried == [both[1:], both, None]


def test_the_users_flags_overrule_what_was_learnt():
    assert recipe(TURNING).views == (True, "turned") and recipe().views == (True, "zoomed")
    assert not recipe(TURNING, augmentation="blended").augmentation.turn
    plain = recipe(TURNING, augmentation="shift")
    assert plain.views == (False, "") and plain.early_size == 1
    for settings, mirrored in (({}, True), ({"flip": False}, False)):
        probes = resolve.resolve_probes(Settings(recipe="tuned", **settings), PHOTOS)
        assert {probe.mirrored for probe, _ in probes.values()} == {mirrored}


def test_a_short_run_is_augmented_lightly_and_another_network_keeps_its_size():
    assert recipe().augmentation.mixup and not recipe(epochs=10).augmentation.mixup
    assert recipe().early_size < 1 == recipe(model="vgg-5-8").early_size
    unfolded = dataclasses.replace(PHOTOS, folds=0)
    assert not resolve.resolve_probes(Settings(recipe="tuned"), unfolded)


@pytest.mark.parametrize("shape", [(20, 20, 1), (20, 28, 1)])
def test_views_keep_the_shape_and_differ(shape):
    inputs, image = keras.Input(shape), np.arange(np.prod(shape)).reshape(1, *shape)
    for more, count in (("zoomed", 6), ("turned", 6 if shape[0] == shape[1] else 4)):
        views = member_views(inputs, shape, [0.0], Views(True, more))
        seen = np.rint(255 * np.vstack(keras.Model(inputs, views)(image)))
        assert seen.shape == (count, *shape) and len(np.unique(seen, axis=0)) == count
        assert all(len(np.unique(x)) == image.size for x in seen) == (more == "turned")


def test_images_grow_and_a_member_resumes_on_either_side_of_that():
    examples = Examples.from_array(*samples.pictures(3, size=(24, 24)))
    short = recipe(epochs=4, batch_size=4)
    for epoch, side in ((0, 18), (3, 24)):
        batches = list(batch_stream(examples, (0.5,) * 3, short, 0, epoch))
        assert [batch[0].shape[1] for batch in batches] == [side] * (2 if epoch else 6)
    job = samples.image_job("compact-7-2", examples, short)
    states = [x for x in job.member.fit(TrainRequest(job, None, 0)) if hasattr(x, "arrays")]
    for checkpoint in states[1:3]:
        *_, resumed = job.member.fit(TrainRequest(job, checkpoint))
        assert all(map(np.array_equal, resumed.arrays, states[-1].arrays))


def test_a_folder_under_a_time_limit(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(time_limit, "_trial", lambda tasks, workers: time_limit.Timing(3, 1, 5))
    monkeypatch.setattr(TunedImages, "settings_for_time_limit", lambda *_: {"model": BOTH})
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
    samples.check_export(ensemble, samples.pictures(2, 99)[0], tmp_path, "tflite")
    for verdict in ("level", "worse"):
        text = summary({**metrics, "forest_accuracy": 1.0, "against_forest": verdict})
        assert ("forest is clearly more accurate" in text) == (verdict == "worse")
