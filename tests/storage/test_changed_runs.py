"""Another run than the stored one is refused before any encoding, with what has changed."""

import shutil

import pytest
import samples
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.api import training


def test_train_and_distill_name_the_files_that_changed(
    pretrained_run, photos, backbones, tmp_path, monkeypatch
):
    run, moved = (shutil.copytree(x, tmp_path / x.name) for x in (pretrained_run, photos))
    first, second, third, *_ = sorted(moved.glob("*/*.png"))
    first.rename(first.with_name("last.png"))
    Image.fromarray(samples.picture(0, 4321)).save(second)
    third.unlink()
    folder = first.parent.name
    named = (
        rf"{folder}/{second.name} was replaced, {folder}/{first.name} is now {folder}/last.png, "
        rf"{folder}/{third.name} is gone"
    )
    monkeypatch.delattr(training, "complete")
    with pytest.raises(InputError, match=named):
        keras_ensembles.train(moved, run, image_size=32)
    with pytest.raises(InputError, match=named):
        keras_ensembles.load(run).distill(
            photos, tmp_path / "small", dataset=moved, student=backbones[0]
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": 1}, "seed was 0, now 1"),
        ({"folds": 2}, "folds was 5"),
        ({"image_size": 64}, "image_size was 32, now 64"),
    ],
)
def test_other_settings_are_refused_before_the_data_are_opened(pretrained_run, settings, message):
    with pytest.raises(InputError, match=message):
        keras_ensembles.train("no/such/folder/", pretrained_run, **{"image_size": 32} | settings)


def test_a_moved_folder_resumes(pretrained_run, photos, tmp_path):
    run, moved = (shutil.copytree(x, tmp_path / x.name) for x in (pretrained_run, photos))
    accuracy = keras_ensembles.load(run).metrics["accuracy"]
    assert keras_ensembles.train(moved, run, image_size=32).metrics["accuracy"] == accuracy
