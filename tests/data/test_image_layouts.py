"""Splits, masks and files are found in the layouts that people use."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset

LABELS = ["cat", "dog"] * 2


def write(path, is_mask=False):
    pixels = np.random.default_rng(list(path.name.encode())).integers(0, 256, (16, 16), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels > 200) * np.uint8(255) if is_mask else pixels).save(path)


def write_all(root, template, split="", is_mask=False):
    """Writes four images, and returns the table of their paths and labels."""
    names = [template.format(split=split, label=x, n=n) for n, x in enumerate(LABELS)]
    for name in names:
        write(root / name, is_mask)
    return pd.DataFrame({"file_name": names, "label": LABELS})


def opened(source, **settings):
    return open_dataset(source, Settings(**settings))


@pytest.mark.parametrize(
    "splits",
    [
        "train dev test",
        "train eval",
        "train test_set",
        "TrainImages holdout",
        "train_2024 val_2024 test_2024",
        "dev test",
        "images test",
    ],
)
@pytest.mark.parametrize("layout", ["metadata", "table", "outer", "inner"])
def test_the_last_split_is_never_trained_on(tmp_path, splits, layout):
    root, splits = tmp_path / "set", splits.split()
    template = {"outer": "{split}/{label}/{n}.png", "inner": "{label}/{split}/{n}.png"}
    tables = [write_all(root, template.get(layout, "{split}/{n}.png"), x) for x in splits]
    if layout == "metadata":
        for split in splits:
            write_all(root / split, "{n}.png").to_csv(root / split / "metadata.csv", index=False)
    if layout == "table":
        pd.concat(tables).to_csv(root / "all.csv", index=False)
    dataset = opened(root / "all.csv" if layout == "table" else root)
    assert dataset.label_texts == ("cat", "dog")
    assert sorted(dataset.test.names) == sorted(str(root / x) for x in tables[-1]["file_name"])
    assert len(dataset.train.labels) == 4 * len(splits) - 4


def test_splits_beside_the_classes_in_file_names_and_in_a_column(tmp_path):
    write_all(tmp_path / "a", "{label}/{n}.png")
    write_all(tmp_path / "a", "final_test/{label}/{n}.png")
    for split in ("train", "test"):
        write_all(tmp_path / "b", "{label}/{split}_{n}.png", split)
    table = pd.DataFrame({"x": np.sin(range(8)), "Split": ["train"] * 4 + ["Test"] * 4})
    for source in (tmp_path / "a", tmp_path / "b", table.assign(label=LABELS * 2)):
        dataset = opened(source)
        assert [len(split.labels) for split in dataset.splits] == [4, 4]
        assert len(dataset.schema.columns) == 1 and dataset.label_texts == ("cat", "dog")


@pytest.mark.parametrize("names", ["test control", "valid invalid", "train car", "test_tube flask"])
def test_a_class_may_be_named_like_a_split(tmp_path, names):
    tables = [
        write_all(tmp_path, "{split}/{n}.png", x).assign(label=x[::-1]) for x in names.split()
    ]
    pd.concat(tables).to_csv(tmp_path / "all.csv", index=False)
    for dataset in (opened(tmp_path), opened(tmp_path / "all.csv")):
        assert dataset.test is None and len(dataset.train.labels) == 8


@pytest.mark.parametrize(
    "masks",
    [
        "MASK/{label}{n}.png",
        "Umrisse/{label}{n}.png",
        "ground_truth/{label}/{label}{n}_mask.png",
        "{label}/{label}{n}_gt.png",
        "{label}/masks/{label}{n}.png",
        "{label}/{label}{n}.bmp",
    ],
)
def test_masks_are_no_examples(tmp_path, masks):
    images = write_all(tmp_path, "{label}/{label}{n}.png")
    write_all(tmp_path, masks, is_mask=True)
    assert set(opened(tmp_path).train.names) == {str(tmp_path / x) for x in images["file_name"]}


@pytest.mark.parametrize(("name", "is_flat"), [("mask", False), ("drawing", True)])
def test_a_class_of_face_masks_or_of_drawings_stays(tmp_path, name, is_flat):
    write_all(tmp_path, "other/{n}.png")
    write_all(tmp_path, "{split}/{n}.png", name, is_flat)
    assert opened(tmp_path).label_texts == (name, "other")


@pytest.mark.parametrize("suffix", ["", ".png"])
@pytest.mark.parametrize("folder", ["train_images", "images/train", "data/{label}", "part_{label}"])
def test_a_table_finds_its_files_in_folders_beside_it(tmp_path, folder, suffix):
    table = write_all(tmp_path, folder + "/a{n}.png")
    if "train" in folder:
        write_all(tmp_path, folder.replace("train", "test") + "/a{n}.png")
        write_all(tmp_path, folder + "_masks/a{n}.png", is_mask=True)
    names = [f"a{n}{suffix}" for n in range(4)]
    table.assign(file_name=names).to_csv(tmp_path / "train.csv", index=False)
    found = opened(tmp_path / "train.csv").train.names
    assert found == [str(tmp_path / name) for name in table["file_name"]]


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    write_all(tmp_path / "left", "{n}.png")
    write_all(tmp_path / "right", "{n}.png").to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match=r"may name .*left.* or .*right"):
        opened(tmp_path / "labels.csv")


@pytest.mark.parametrize("names", ["xmin ymin xmax ymax", "bbox_x bbox_y bbox_w bbox_h", "bbox"])
def test_a_table_of_boxes_is_refused(tmp_path, names):
    table = write_all(tmp_path, "{n}.png").assign(**dict.fromkeys(names.split(), range(4)))
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="Object detection and segmentation are not supported"):
        opened(tmp_path / "a.csv")
    assert opened(tmp_path / "a.csv", ignore_columns=names.split()).schema.names() == ("file_name",)


@pytest.mark.parametrize(
    ("suffix", "kind"), [("pdf", "Documents"), ("m4a", "Sound"), ("mp4", "Vid")]
)
def test_other_kinds_of_file_are_named(tmp_path, suffix, kind):
    names = [f"{label}/{n}.{suffix}" for n, label in enumerate(LABELS)]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("content")
    for source in (tmp_path, (names, LABELS), pd.DataFrame({"file": names, "label": LABELS})):
        with pytest.raises(InputError, match=f"{kind}.* are not supported"):
            opened(source)


def test_clips_and_several_numeric_targets_are_named():
    with pytest.raises(InputError, match=r"Video clips.*\(5, 8, 8, 3\)"):
        opened((np.zeros((4, 5, 8, 8, 3)), LABELS))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), columns=list("xab"))
    for source, settings in ((table, {"label_columns": ["a", "b"]}), ((table, table), {})):
        with pytest.raises(InputError, match="Several targets of numbers"):
            opened(source, **settings)
