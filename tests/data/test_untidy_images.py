import shutil
import sys
import unicodedata

import numpy as np
import pytest
import samples
import tensorflow as tf
import tifffile
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images.image_files import read_image
from keras_ensembles.data.schema import Schema
from keras_ensembles.selection.steps import prepare

COLOUR, LABELS = samples.pictures(4)
COLOUR[:, 0, :2] = [[0], [255]]
GREY = COLOUR[..., 1]


def prepared(source, **settings):
    return prepare(source, Settings(**settings))


def folders(root, images, suffix, write):
    for row, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        (root / "abc"[label]).mkdir(parents=True, exist_ok=True)
        write(root / "abc"[label] / f"{row:02}.{suffix}", image)
    return root


def png(path, image):
    path.write_bytes(tf.io.encode_png(np.atleast_3d(image)).numpy())


def tiff(path, image):
    tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")


def dicom(path, image):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2"
    data.set_pixel_data(4095 - image, "MONOCHROME1", 12)
    data.save_as(path, enforce_file_format=True)


def overshooting(images):
    floats = (images / 255).astype(np.float32)
    floats[::2, 0, 1] = 1.02
    return floats


DEPTHS = {
    "10 bits": lambda images: np.rint(images / 255 * 1023).astype(np.uint16),
    "12 bits": lambda images: np.rint(images / 255 * 4095).astype(np.uint16),
    "signed": lambda images: images.astype(np.int16) * 8 - 1000,
    "kelvin": lambda images: (280 + images / 255 * 30).astype(np.float32),
    "overshoot": overshooting,
    "double": lambda images: images / 255 * 1.0000001,
}
FILES = [("tif", tiff, depth, images) for depth in DEPTHS for images in (GREY, COLOUR)]
FILES += [
    ("png", png, "12 bits", GREY),
    ("png", png, "12 bits", COLOUR),
    ("dcm", dicom, "12 bits", GREY),
]


@pytest.mark.parametrize(("suffix", "write", "depth", "images"), FILES)
def test_files_of_any_depth_give_the_8_bit_pixels(tmp_path, suffix, write, depth, images):
    found = prepared(folders(tmp_path / "deep", DEPTHS[depth](images), suffix, write))
    clean = prepared(folders(tmp_path / "clean", images, "png", png))
    assert np.abs(found.train.inputs.astype(int) - clean.train.inputs).max() <= 4


@pytest.mark.parametrize("depth", DEPTHS)
def test_arrays_of_any_depth_give_the_8_bit_pixels(depth):
    found = prepared((DEPTHS[depth](COLOUR), LABELS)).train.inputs
    assert np.abs(found.astype(int) - COLOUR).max() <= 4


def test_the_scale_is_one_for_the_set_and_stays_with_the_run(tmp_path):
    images = DEPTHS["12 bits"](GREY) // np.array([1, 4, 32], np.uint16)[LABELS, None, None]
    folder = folders(tmp_path / "set", images, "tif", tiff)
    small = {"model": "mlp-1-16", "members": 2, "folds": 2, "workers": 0, "augmentation": "none"}
    keras_ensembles.train(folder, tmp_path / "run", epochs=100, **small)
    ensemble = keras_ensembles.load(tmp_path / "run")
    alone, as_bytes = map(
        ensemble.predict, (folder / "c", np.rint(images[2::3] / 4095 * 255).astype("uint8"))
    )
    np.testing.assert_allclose(alone["unfamiliarity"], as_bytes["unfamiliarity"], rtol=1e-4)
    assert "4095 is white" in prepared(folder).plan.overview["Images"]
    assert prepared(folder, pixel_range="0,8190").train.inputs.max() == 128


def test_a_turned_tiff_is_upright(tmp_path):
    Image.fromarray(GREY[0, :, :10]).save(tmp_path / "a.tif", tiffinfo={274: 6})
    found = read_image(tmp_path / "a.tif", Schema())[..., 0]
    np.testing.assert_array_equal(found, np.rot90(GREY[0, :, :10], -1))


def test_heic_is_read(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.fromarray(GREY[1]).convert("RGB")).save(tmp_path / "a.heic", quality=95)
    assert (
        np.abs(read_image(tmp_path / "a.heic", Schema())[..., 0].astype(int) - GREY[1]).mean() < 4
    )


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    folder = folders(tmp_path, GREY, "dcm", lambda path, _: path.write_bytes(bytes(128) + b"DICM"))
    with pytest.raises(InputError, match=r"12 of the files.*\[formats\]"):
        prepared(folder)


@pytest.mark.parametrize("names", [("training_set", "test_set"), ("seg_train", "Validation data")])
def test_splits_under_other_names_are_splits(tmp_path, names):
    for number, name in enumerate(names):
        samples.write_class_folders(tmp_path / name, 4, first_seed=100 * number, names="abc")
    data = prepared(tmp_path)
    assert (data.target.names, len(data.train), len(data.test)) == (tuple("abc"), 12, 12)


def test_splits_are_never_classes_in_silence(tmp_path):
    with pytest.raises(InputError, match="are splits, and hold no class folders"):
        prepared(samples.write_class_folders(tmp_path / "a", 4, names=("train", "valid", "test")))
    for number, name in enumerate(("lernen", "pruefen")):
        samples.write_class_folders(tmp_path / "b" / name, 4, first_seed=100 * number)
    with pytest.raises(InputError, match="name the outer ones train and test"):
        prepared(tmp_path / "b")


def test_an_unlabelled_test_folder_is_passed_over(tmp_path):
    samples.write_class_folders(tmp_path / "train", 4)
    samples.write_class_folders(tmp_path / "test", 2, first_seed=100, names=["unknown"] * 3)
    assert prepared(tmp_path).test is None


def test_a_zip_is_as_its_folder(tmp_path):
    folder = samples.write_class_folders(tmp_path / "set", 4, names="abc")
    data = prepared(shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "set"))
    assert data.train == prepared(folder).train and len(data.source.train.read_all()) == 12
    assert data.source.train.name(0) == str(tmp_path / "packed.zip/set/a/000.png")


@pytest.mark.parametrize("suffix", ["", ".png"])
def test_a_table_finds_its_files_without_suffix_and_in_any_normal_form(tmp_path, suffix):
    stems = [unicodedata.normalize("NFD", f"blé{row}") for row in range(12)]
    for stem, image in zip(stems, COLOUR, strict=True):
        png(tmp_path / f"{stem}.png", image)
    lines = [
        f"{stem}{suffix},{label},{row // 2}"
        for row, (stem, label) in enumerate(zip(stems, LABELS, strict=True))
    ]
    (tmp_path / "a.csv").write_text("\n".join(["id,label,plant", *lines]), "utf-8")
    data = prepared(tmp_path / "a.csv", group_column="plant")
    np.testing.assert_array_equal(data.train.inputs, COLOUR)
    assert (data.folds.fold_of[::2] == data.folds.fold_of[1::2]).all()


def test_a_pattern_keeps_groups_in_one_fold(tmp_path):
    folder = samples.write_class_folders(tmp_path, 20, names="abc")
    data = prepared(folder, group_pattern=r"/(\d\d)")
    tens = [name[-7:-5] for name in data.source.train.names]
    assert len(set(zip(tens, data.folds.fold_of, strict=True))) == 6
    with pytest.raises(InputError, match=r"finds nothing in a/000\.png"):
        prepared(folder, group_pattern="patient")


def test_images_of_one_pixel_train_and_export(tmp_path):
    small = {"members": 1, "folds": 2, "epochs": 1, "workers": 0, "model": "compact-7-1"}
    ensemble = keras_ensembles.train((COLOUR[:, 5:6, 5:6], LABELS), tmp_path, **small)
    samples.check_export(ensemble, COLOUR[:, 5:6, 5:6], tmp_path)
