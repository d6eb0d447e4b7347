"""Label files as other tools write them."""

import gzip
import json
import ntpath
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.tables.multi_label_cells import split_tags, tag_separator
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.targets.kinds import fit_target

LABELS = ["cat", "sea lion"] * 6


def write_images(folder, prefix="", first_seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{prefix}img {number:02}.png" for number in range(len(LABELS))]
    for number, name in enumerate(names):
        Image.fromarray(samples.picture(number % 2, first_seed + number)).save(folder / name)
    return names


def opened(source, **given):
    """Returns the data set, its target's kind and names, and the labels of the training split."""
    dataset = open_dataset(source, settings := Settings(**given))
    target = fit_target(dataset, settings)
    labels, names = target.read(dataset, dataset.train), np.array(target.names)
    decoded = [names[x > 0].tolist() for x in labels] if labels.ndim > 1 else names[labels].tolist()
    return dataset, decoded


def write_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


@pytest.mark.parametrize(
    ("labels", "unasked", "asked"),
    [
        ("healthy,rust,scab,rust scab", " ", " "),
        ("0,5,16,16 0,5 0,16 5 0", " ", " "),
        ("a,b c,b d,b c d,b c e,b e,b d e,b c d e", " ", " "),
        ("rust,scab,rust+scab", "+", "+"),
        ("late,rude,cost,fine,late#rude,late#rude#cost", "#", "#"),
        ("#late,#rude,#late #rude", "#", "#"),
        ("a,b,c,a::b,b::c", "::", "::"),
        ("rust,leaf scab,rust and leaf scab", " and ", " and "),
        ("a,b,c,a_b,b_c,a_c", "_", "_"),
        ("low,mid,high,low-mid,mid-high", None, ";"),
        ("c,c#,c++,f#", None, ";"),
        ("card_lost,card_found,cash_lost,cash_found", None, ";"),
        ("leaf rust,scab,leaf rust / scab", None, "/"),
        ("leaf rust,scab,leaf rust\nscab", "\n", "\n"),
        ("['a b' 'c'],['c' 'd']", ";", ";"),
        ("sea lake,forest,annual crop,permanent crop", None, ";"),
        ("spam,not spam", None, ";"),
        ("good,very good,bad,very bad", None, " "),
        ("1 200,1,200,12 500", None, " "),
    ],
)
def test_what_separates_labels(labels, unasked, asked):
    assert [tag_separator(labels.split(","), x) for x in (False, True)] == [unasked, asked]


def test_labels_with_spaces_are_tags_unless_classes_are_asked_for(caplog):
    texts = ["rust", "scab", "rust scab", "healthy"] * 5
    table = pd.DataFrame({"a": np.sin(np.arange(20)), "label": texts})
    assert opened(table)[1] == [text.split() for text in texts] and "--target=class" in caplog.text
    assert opened((table[["a"]], texts), target="tags")[1] == [text.split() for text in texts]
    assert opened(table, target="class")[1] == texts
    assert split_tags("['a b' \"c's\"]", ";") == ["a b", "c's"]


@pytest.mark.parametrize("layout", ["paths", "stems", "numbered", "texts"])
def test_a_row_per_label_is_multi_label(tmp_path, layout):
    keys = write_images(tmp_path)
    if layout == "stems":
        keys = [Path(name).stem for name in keys]
    labels = LABELS
    if layout == "texts":
        keys, labels = [f"the animal in pen {n} is asleep" for n in range(24)], LABELS * 2
    rows = [*zip(keys, labels, strict=True), *((key, "faint") for key in keys[::3])]
    path = tmp_path / "labels.csv"
    pd.DataFrame(rows, columns=["x", "label"]).to_csv(path, index=layout == "numbered")
    dataset, found = opened(path)
    assert found == [sorted([x, "faint"]) if n % 3 == 0 else [x] for n, x in enumerate(labels)]
    assert len(open_dataset(path, Settings(), dataset.schema).train.labels) == len(keys)
    assert len(opened(path, target="class")[1]) == len(rows)


def test_rows_of_one_image_stay_apart_if_inputs_or_annotators_differ_or_they_are_rare(
    tmp_path, caplog
):
    names = [str(tmp_path / name) for name in write_images(tmp_path)]
    table = pd.DataFrame({"path": names * 2, "label": LABELS + LABELS[::-1]})
    for other in ("dose", "annotator"):
        assert opened(table.assign(**{other: [1] * 12 + [2] * 12}))[1] == table["label"].tolist()
    assert len(opened(table[:13])[1]) == 13 and "pass --target=tags" in caplog.text
    assert len(opened(table[:13], target="tags")[1]) == 12


def export_rows(addresses, answers, name="choice"):
    return [
        {"annotation_id": n + 1, "annotator": 1 + n % 2, name: answer, "id": 100 + n}
        | {"created_at": f"2024-05-{n + 1:02}T10:00:00Z", "image": address, "lead_time": n % 5}
        for n, (address, answer) in enumerate(zip(addresses, answers, strict=True))
    ]


def export_tasks(addresses, values):
    return [
        {"id": n, "data": {"image": address}, "predictions": [], "project": 3}
        | {"annotations": [{"id": n, "result": [{"from_name": "animal", "value": value}]}]}
        for n, (address, value) in enumerate(zip(addresses, values, strict=True))
    ]


@pytest.mark.parametrize(
    ("prefix", "address"),
    [
        ("0a1b2c3d-", lambda name: f"/data/upload/3/{name.replace(' ', '_')}"),
        ("", lambda name: f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}"),
        ("", lambda name: f"/data/local-files/?d=set/images/{name.replace(' ', '%20')}"),
        ("", lambda name: f"s3://bucket/{name}?signature=1"),
    ],
)
@pytest.mark.parametrize("form", ["csv", "short json", "json"])
def test_label_studio(tmp_path, prefix, address, form):
    names = write_images(tmp_path / "images", prefix)
    rows, path = export_rows(map(address, names), LABELS, "animal"), tmp_path / f"a.{form[-4:]}"
    if form == "json":
        rows = export_tasks(map(address, names), ({"choices": [x]} for x in LABELS))
    path.write_text(pd.DataFrame(rows).to_csv(index=False) if form == "csv" else json.dumps(rows))
    dataset, found = opened(path)
    assert found == LABELS and dataset.schema.names() == ("image",)
    assert [Path(name).name for name in dataset.train.names] == names
    assert len(next(read_chunks(path, dataset.schema)).all_rows()) == len(names)


def test_label_studio_with_several_choices_and_annotators(tmp_path, caplog):
    addresses = [f"/data/upload/1/{name}" for name in write_images(tmp_path)]
    rows = export_rows(addresses, [{"choices": ["sea lion", "cat"]}, *LABELS[1:]])
    rows += [rows[1] | {"choice": "cat"}, rows[2] | {"choice": "sea lion"}, rows[2]]
    rows[3] = {"id": 103, "image": addresses[3]}
    (path := tmp_path / "a.json").write_text(json.dumps(rows))
    first, tied, *others = opened(path)[1]
    assert [first, *others] == [["cat", "sea lion"], ["cat"], *([x] for x in LABELS[4:])]
    assert tied in (["cat"], ["sea lion"])
    assert "evenly split on 1 of 11" in caplog.text and "1 tasks have no annotation" in caplog.text
    assert "lead_time" in opened(path, number_columns="lead_time")[0].schema.names()


@pytest.mark.parametrize("key", ["rating", "number", "choices"])
def test_label_studio_keeps_the_tasks_on_which_two_annotators_differ(tmp_path, key):
    answers = np.random.default_rng(0).integers(1, 6, (40, 2))
    values = [
        [{key: [str(x)] if key == "choices" else x} for x in pair] for pair in answers.tolist()
    ]
    tasks = [
        {"id": n, "data": {"size": n % 7 / 2}}
        | {"annotations": [{"result": [{"from_name": "grade", "value": x}]} for x in pair]}
        for n, pair in enumerate(values)
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(tasks))
    dataset = open_dataset(path, Settings())
    labels = np.array(dataset.label_texts, float)[dataset.train.labels]
    assert (fit_target(dataset, Settings()).kind == "number") == (key != "choices")
    if key == "choices":
        assert (labels[:, None] == answers).any(axis=1).all()
        assert 0.3 < np.mean(labels == answers.min(axis=1)) < 0.85
    else:
        np.testing.assert_array_equal(labels, answers.mean(axis=1))


def test_label_studio_names_what_it_cannot_use(tmp_path):
    path, addresses = tmp_path / "a.json", [f"/data/upload/1/img_{n:02}.png" for n in range(12)]
    tasks = export_tasks(addresses, ({"choices": [x]} for x in LABELS))
    tasks[0]["annotations"][0]["was_cancelled"] = True
    path.write_text(json.dumps(tasks))
    with pytest.raises(InputError, match=r"on a server.*Copy the images"):
        opened(path)
    write_images(tmp_path / "a")
    assert opened(path)[1] == LABELS[1:]
    write_images(tmp_path / "b")
    with pytest.raises(InputError, match="could be"):
        opened(path)
    path.write_text(json.dumps(export_tasks(addresses, [{"x": 1, "rectanglelabels": ["a"]}] * 12)))
    with pytest.raises(InputError, match="holds regions"):
        opened(path)


def test_lead_time_is_an_input_unless_an_annotation_tool_wrote_it():
    table = pd.DataFrame({"a": np.sin(range(12)), "lead_time": np.cos(range(12)), "label": LABELS})
    assert opened(table)[0].schema.names() == ("a", "lead_time")
    assert opened(table.assign(Annotator="me"))[0].schema.names() == ("a",)


def write_roboflow(root, splits, first="1, 0, 0"):
    for number, split in enumerate(splits):
        names = write_images(root / split, first_seed=100 * number)
        cells = [first, *("1, 0, 0" if label == "cat" else "0, 1, 0" for label in LABELS[1:])]
        lines = map(", ".join, zip(names, cells, strict=True))
        text = "\n".join(["filename, cat, sea lion, Unlabeled", *lines])
        (root / split / "_classes.csv").write_text(text)
    (root / "README.roboflow.txt").write_text("An export.")
    return root


@pytest.mark.parametrize(("splits", "copies"), [("train valid", 1), ("train valid test", 2)])
def test_roboflow(tmp_path, splits, copies):
    root = write_roboflow(tmp_path / "set", splits.split())
    for source in (root, shutil.make_archive(root, "zip", root)):
        dataset, found = opened(source)
        assert found == LABELS * copies and dataset.schema.names() == ("filename",)
        assert {Path(name).parent.name for name in dataset.test.names} == {splits.split()[-1]}
    assert opened(root / "train")[1] == opened(root / "train" / "_classes.csv")[1] == LABELS


def test_roboflow_with_several_labels_or_none(tmp_path):
    for first, expected in {
        "1, 1, 0": ["cat", "sea lion"],
        "0, 0, 0": [],
        "0, 0, 1": LABELS[1],
    }.items():
        assert opened(write_roboflow(tmp_path, ["train"], first))[1][0] == expected
    with pytest.raises(InputError, match=r"line 2 of train/_classes\.csv, '7'"):
        opened(write_roboflow(tmp_path, ["train", "valid"], "7, 0, 0"))


def test_a_download_trains_and_is_evaluated(tmp_path, backbones, no_augmented_duplicates):
    root = write_roboflow(tmp_path / "set", ["train", "valid"])
    run = keras_ensembles.train(root, tmp_path / "run", backbone=backbones[0], image_size=32)
    assert run.metrics["method"] == "test_split" and list(run.class_names) == LABELS[:2]
    assert run.evaluate(root / "valid")["accuracy"] == run.metrics["accuracy"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("tables", "images"),
    [
        ([""], [""]),
        ([""], ["images"]),
        ([""], ["train", "test"]),
        (["data/train", "data/test"], [""]),
    ],
)
def test_hugging_face_folders(tmp_path, suffix, tables, images):
    root = tmp_path / "set"
    for folder in (root / name for name in tables):
        files = [Path(x, name).as_posix() for x in images for name in write_images(folder / x)]
        table = pd.DataFrame({"file_name": files, "label": LABELS * len(images)})
        text = (
            table.to_csv(index=False)
            if suffix == "csv"
            else table.to_json(orient="records", lines=True)
        )
        (folder / f"metadata.{suffix}").write_text(text)
    for source in (root, shutil.make_archive(root, "zip", root)):
        dataset, found = opened(source)
        assert found == LABELS and len(dataset.splits) == len(tables) * len(images)


def test_metadata_without_labels_asks_for_them_unless_there_are_class_folders(tmp_path):
    records = [
        {"file_name": name, "kind": x}
        for name, x in zip(write_images(tmp_path / "a"), LABELS, strict=True)
    ]
    write_lines(tmp_path / "a" / "metadata.jsonl", records)
    with pytest.raises(InputError, match=samples.as_keywords("--label_column")):
        opened(tmp_path / "a")
    assert opened(tmp_path / "a", label_column="kind")[1] == LABELS
    write_images(tmp_path / "b")
    assert opened(tmp_path)[1] == ["a"] * 12 + ["b"] * 12
    rows = [f"{x}/{record['file_name']},{x.upper()}" for x in "ab" for record in records]
    (tmp_path / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    assert opened(tmp_path)[0].schema.names() == ("images",)


def test_json_tables_give_what_a_csv_file_gives(tmp_path):
    table = samples.plants()
    table.to_csv(tmp_path / "a.csv", index=False)
    lines = table.to_json(orient="records", lines=True, double_precision=15)
    (tmp_path / "a.jsonl").write_text(f"\ufeff{lines}\n", "utf-8", newline="\r\n")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (tmp_path / "lines.json").write_text(lines)
    table.to_json(tmp_path / "a.json", orient="records", indent=2, double_precision=15)
    expected, labels = opened(tmp_path / "a.csv")
    for path in tmp_path.glob("*.json*"):
        dataset, found = opened(path)
        pd.testing.assert_frame_equal(
            dataset.train.read_all().reset_index(drop=True),
            expected.train.read_all().reset_index(drop=True),
        )
        assert found == labels


def test_json_with_lists_nested_keys_and_mistakes(tmp_path):
    path, tags = tmp_path / "a.jsonl", [["a b", "c"], ["c", "d"]] * 6
    write_lines(path, ({"meta": {"dose": n % 5 / 8}, "labels": x} for n, x in enumerate(tags)))
    dataset, found = opened(path)
    assert found == tags and dataset.train.read_all()["meta.dose"].iloc[1] == 0.125
    write_lines(path, ({"dose": n % 5, "label": [x]} for n, x in enumerate(LABELS)))
    assert opened(path)[1] == LABELS
    for text, cause in {
        '{"a": 1}\n{"a":': "line 2 is not valid",
        "[1]": "not an object",
        '{"a": {"0": 1}}': "orient",
        "": "empty",
    }.items():
        (tmp_path / "b.json").write_text(text)
        with pytest.raises(InputError, match=cause):
            opened(tmp_path / "b.json")


def test_images_on_another_drive_keep_their_absolute_paths(tmp_path, monkeypatch):
    from keras_ensembles.web.labelling.identities import _relative_path

    paths = [tmp_path / name for name in write_images(tmp_path)]
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\a", "C:\\b"))
    dataset, _ = opened(pd.DataFrame({"path": paths, "label": LABELS}), group_pattern=r"img (\d)")
    assert set(dataset.train.groups) == {"0", "1"}
    assert _relative_path(paths[0], Path("labels")) == paths[0].resolve().as_posix()


def test_repeated_measurements_of_an_image_are_no_tags(tmp_path, caplog):
    paths = [tmp_path / name for name in write_images(tmp_path)] * 2
    dataset = open_dataset(pd.DataFrame({"path": paths, "label": np.arange(24) / 4}), Settings())
    assert len(dataset.train.labels) == 24 and "tags" not in caplog.text


def test_label_studio_texts_with_two_questions(tmp_path):
    texts = [f"the animal in pen {number} is asleep" for number in range(12)]
    table = pd.DataFrame(export_rows(texts, LABELS, "mood")).rename(columns={"image": "text"})
    table.to_csv(path := tmp_path / "a.csv", index=False)
    assert opened(path)[1] == LABELS == opened(table)[1]
    table.assign(stars=[f'[{{"rating": {n % 2}}}]' for n in range(12)]).to_csv(path, index=False)
    with pytest.raises(InputError, match=samples.as_keywords(r"stars.*mood.*--label_column")):
        opened(path)
    dataset, found = opened(path, label_column="mood")
    assert found == LABELS and dataset.schema.names() == ("text",)
    assert opened(path, label_column="stars")[1] == ["0", "1"] * 6


def test_lists_in_a_parquet_file_are_tags(tmp_path):
    pytest.importorskip("pyarrow")
    tags = [["a b", "c"], ["c"], []] * 4
    pd.DataFrame({"x": np.sin(range(12)), "labels": tags}).to_parquet(tmp_path / "a.parquet")
    assert opened(tmp_path / "a.parquet")[1] == tags
