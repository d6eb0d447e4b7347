import shutil
import tracemalloc

import numpy as np
import pytest
import samples
from PIL import Image

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images import file_datasets
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.selection.steps import prepare


def prepared(source, **settings):
    return prepare(open_dataset(source, Settings(**settings)), Settings(**settings))


@pytest.fixture
def folder(tmp_path):
    return samples.write_class_folders(tmp_path / "set", 4, names=("a", "b", "c"))


def test_a_folder_a_listing_and_arrays_give_the_same_examples(folder):
    paths = sorted(folder.glob("*/*.png"))
    lines = [f"{path.parent.name};{path.parent.name}\\{path.name}" for path in paths]
    (folder / "list.csv").write_text("\n".join(["Kind;file", *lines]))
    arrays = [np.asarray(Image.open(path)) for path in paths], [p.parent.name for p in paths]
    found = prepared(folder), prepared(folder / "list.csv", label_column="kind"), prepared(arrays)
    assert len({data.train.fingerprint for data in found}) == 1
    assert {(data.target.names, data.folds.count) for data in found} == {(("a", "b", "c"), 5)}


@pytest.mark.parametrize(
    ("splits", "train", "test"), [("Train val", 12, 12), ("train val test", 24, 12)]
)
def test_split_folders(tmp_path, splits, train, test):
    for number, split in enumerate(splits.split()):
        samples.write_class_folders(tmp_path / split, 4, first_seed=100 * number)
    data = prepared(tmp_path)
    assert (len(data.train), len(data.test)) == (train, test)


def test_resizing_crops_nothing_away(folder):
    wide = np.zeros((20, 200, 3), np.uint8)
    wide[:, -25:] = 255
    Image.fromarray(wide).save(folder / "a" / "000.png")
    image = prepared(folder, image_size=8).train.inputs[0]
    assert image.shape == (8, 8, 3) and image[:, -1].min() > 180 and image[:, :5].max() == 0


def test_all_unreadable_images_are_named_and_can_be_skipped(folder):
    (folder / "a" / "empty.jpg").touch()
    (folder / "b" / "cut.png").write_bytes((folder / "a" / "000.png").read_bytes()[:200])
    with pytest.raises(
        InputError, match=samples.as_keywords(r"empty\.jpg.*cut\.png.*--skip_unreadable")
    ):
        prepared(folder)
    assert len(prepared(folder, skip_unreadable=True).train) == 12


def test_too_many_images_are_refused(folder, monkeypatch):
    monkeypatch.setattr(file_datasets, "MAX_IMAGES", 11)
    with pytest.raises(InputError, match="over 11 images"):
        prepared(folder)


@pytest.mark.parametrize("seed", range(3))
def test_copies_share_a_fold_and_two_labels_are_reported(folder, caplog, seed):
    original = Image.open(folder / "a" / "000.png")
    original.save(folder / "a" / "copy.jpg", quality=100, subsampling=0)
    original.save(folder / "b" / "copy.png")
    data = prepared(folder, seed=seed)
    copies = [row for row, name in enumerate(data.source.train.names) if "copy" in name]
    assert len(copies) == 2 and set(data.folds.fold_of[copies]) == {data.folds.fold_of[0]}
    assert "One picture has two labels" in caplog.text


def test_a_copy_of_a_training_image_is_not_tested_on(tmp_path):
    samples.write_class_folders(tmp_path / "train", 4, names="abc")
    samples.write_class_folders(tmp_path / "test", 2, first_seed=100, names="abc")
    shutil.copy(tmp_path / "train/a/000.png", tmp_path / "test/a/leak.png")
    assert len(prepared(tmp_path).test) == 6


def test_the_mean_comes_from_the_subset_alone():
    data = prepared("digits", samples_per_class=2)
    assert len(data.train) == 20
    assert data.preprocessor.encoders[0].mean == pytest.approx([data.train.inputs.mean() / 255])


def test_a_few_images_are_picked_from_a_large_npz_without_loading_it(tmp_path):
    images = np.zeros((60_000, 32, 32, 3), np.uint8)
    images[:, 0, :2, 0] = np.column_stack(np.divmod(np.arange(60_000), 256))
    np.savez_compressed(tmp_path / "big.npz", x_train=images, y_train=np.arange(60_000) % 2)
    tracemalloc.start()
    data = prepared(tmp_path / "big.npz", samples_per_class=5, recipe="tuned")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 2
    np.testing.assert_array_equal(
        data.train.inputs, images[list(map(int, data.source.train.names))]
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros(3)}, "needs x_train and y_train"),
        ({"x_train": np.zeros((4, 8, 8)), "y_train": np.eye(4)}, "not one-hot"),
        ({"x_train": np.full((4, 8, 8), np.nan), "y_train": [0, 1, 0, 1]}, "Replace NaNs"),
        ({"x_train": np.zeros((4, 3, 8, 8)), "y_train": [0, 1, 0, 1]}, "have the shape"),
        ({"x_train": np.zeros((2, 8, 8)), "y_train": [{}, {}]}, "Python objects"),
        ({"x_train": np.zeros((4, 8, 8)), "y_train": [1, 1, 1, 1]}, "only one class"),
    ],
)
def test_unusable_npz_files_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=message):
        prepared(tmp_path / "set.npz")
