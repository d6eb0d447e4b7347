"""Each way to write a column gives its right values, or a stop that names the flag."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import CATEGORY, NUMBER, Schema
from keras_ensembles.data.tables.rows import read_rows
from keras_ensembles.selection.steps import prepare
from keras_ensembles.spreadsheets import write_rows
from keras_ensembles.targets.kinds import fit_target

ROWS = 60
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)).round(3), columns=list("abc"))
TABLE = NOISE.assign(label=np.repeat(["no", "yes"], ROWS // 2))
SHUFFLED = np.random.default_rng(1).permutation(ROWS)


@pytest.fixture
def opened(tmp_path):
    def open_table(table=TABLE, sep=",", name="x", cells=None, **settings):
        if cells is not None:
            table = table.assign(**{name: np.resize(np.array(cells, object), len(table))})
        table.to_csv(tmp_path / "a.csv", index=False, sep=sep)
        return open_dataset(tmp_path / "a.csv", Settings(**settings))

    return open_table


def later(dataset, cells, **flags):
    """The values and the errors that `predict` has for these cells of `x`."""
    schema = Schema.from_config(
        json.loads(json.dumps(dataset.schema.without_file_settings().get_config()))
    )
    frame = pd.DataFrame({"a": 0, "b": 0, "c": 0, "x": pd.Series(cells, dtype=object)})
    rows, errors = read_rows(frame, schema.with_settings(Settings(**flags)))
    return rows["x"].tolist(), errors.tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5 kg", "7.5kg", "0"], [5, 7.5, 0]),
        (["$1,200.50", "($3)", "4"], [1200.5, -3, 4]),
        (["1 200,5 €", "3,25 €"], [1200.5, 3.25]),
        (["1'200", "12"], [1200, 12]),
        (["\u221220 °C", "5 °C"], [-20, 5]),
        (["45%", "7.5 %"], [45, 7.5]),
        (["80 m²", "95 m2"], [80, 95]),
        (["\uff11\uff0e\uff18", "2.5"], [1.8, 2.5]),
        (["9:30", "1:15 pm"], [9.5, 13.25]),
        (["1", "2", "3", "-999"], [1, 2, 3, np.nan]),
        (["10", "20", "30", "9999"], [10, 20, 30, np.nan]),
        (["10", "2000", "300", "999"], [10, 2000, 300, 999]),
    ],
)
def test_amounts(opened, cells, expected):
    np.testing.assert_array_equal(opened(cells=cells).train.read_all()["x"][: len(cells)], expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{5 + n // 12}'{n % 12}" for n in range(24)], "Column 'x' looks like numbers"),
        ([f"{n}-{n + 9}" for n in range(20)], "Column 'x' looks like numbers"),
        ([f"{n} {'kg' if n % 2 else 'g'}" for n in range(20)], "Column 'x' mixes units"),
        ([*range(20), "1.7k"], "Column 'x' mixes units"),
        ([*range(20), "<5"], "line 22, '<5' in column 'x' is not a number"),
        ([1.5, "1e39"], "too large"),
        ([1.5, "inf"], "infinite"),
        (["01/02/2024", "03/04/2024"], "--date_order"),
        (["13/02/2024", "02/13/2024", "01/02/2024"], "--date_order"),
    ],
)
def test_what_is_not_plain_stops_training(opened, cells, message):
    with pytest.raises(InputError, match=samples.as_keywords(message)):
        opened(cells=cells)


@pytest.mark.parametrize(
    ("name", "cells", "settings", "kind"),
    [
        ("x", ["02134", "10115", "00501"], {}, CATEGORY),
        ("Zip code", [90210, 10115], {}, CATEGORY),
        ("x", ["2", "3", "4", "5more"], {}, CATEGORY),
        ("x", [90210, 10115], {"category_columns": "X"}, CATEGORY),
        ("x", ["007", "012"], {"number_columns": "x"}, NUMBER),
        ("id", range(ROWS), {"number_columns": "id"}, NUMBER),
        ("price", 7 * SHUFFLED + SHUFFLED % 3, {}, NUMBER),
        ("id", 7 * SHUFFLED, {}, None),
        ("Unnamed: 0", range(ROWS), {}, None),
        ("x", SHUFFLED, {}, None),
        ("x", range(1000, 0, -10), {}, None),
        ("x", [*range(30), "", *range(33, 62)], {}, None),
        ("x", [f"S-{n}" for n in SHUFFLED], {}, None),
    ],
)
def test_kinds_of_columns(opened, name, cells, settings, kind):
    dataset = opened(name=name, cells=list(cells), **settings)
    assert {column.name: column.kind for column in dataset.schema.columns}.get(name) == kind
    assert (name in dataset.left_out) == (kind is None)


@pytest.mark.parametrize(
    ("cells", "settings", "first", "second"),
    [
        (["03/15/55", "04/20/80"], {}, "1955-03-15", "1980-04-20"),
        (["03/15/99", "04/20/45", "01/01/02"], {}, "1999-03-15", "1945-04-20"),
        (["24-03-15", "24-11-02", "23-01-30"], {}, "2024-03-15", "2024-11-02"),
        (["15-03-24", "02-11-24", "30-01-23"], {}, "2024-03-15", "2024-11-02"),
        (["01/02/2024", "03/04/2024"], {"date_order": "day"}, "2024-02-01", "2024-04-03"),
        (["15-Mar-55", "Apr 20, 1980"], {}, "1955-03-15", "1980-04-20"),
        (["2024-03-01T06:00+09:00", "2024-03-01 06:00:00-08:00"], {}, *["2024-03-01 06:00"] * 2),
    ],
)
def test_dates(opened, cells, settings, first, second):
    dataset, expected = opened(cells=cells, **settings), [pd.Timestamp(first), pd.Timestamp(second)]
    assert dataset.train.read_all()["x"][:2].tolist() == expected == later(dataset, cells[:2])[0]


@pytest.mark.parametrize(
    ("trained", "sep", "cells", "expected"),
    [
        (["1,5", "100,25"], ";", ["1,234", "2.5"], [1.234, 2.5]),
        (["1.5", "2.25"], ",", ["1,234", "1,5"], [1.234, 1.5]),
        (["900", "2500"], ",", ["1,234", "1,5"], [1234, 1.5]),
        (["0.45", "0.1"], ",", ["30%"], [0.3]),
        (["1", "2", "3", "-999"], ",", [-999, 9999], [np.nan, np.nan]),
        ([0, 1], ",", [True, "no"], [1, 0]),
        ([True, False], ",", [1, "0", 1.0, "Yes"], ["true", "false", "true", "true"]),
        (["2", "3", "5more"], ",", [2.0, "3.0", None], ["2", "3", ""]),
        (["02134", "10115"], ",", [2134, "02134"], ["02134"] * 2),
        (["clay", "n", "s"], ",", ["\uff43\uff4c\uff41\uff59", "0"], ["clay", "0"]),
    ],
)
def test_later_cells_are_read_as_training_settled(opened, trained, sep, cells, expected):
    values, errors = later(opened(cells=trained, sep=sep), cells)
    assert not any(errors)
    np.testing.assert_equal(values, expected)


@pytest.mark.parametrize(
    ("trained", "cell", "message"),
    [
        (["5 kg", "7 kg"], "5 lb", "the unit 'lb'"),
        (["5", "7"], "1.7k", "the unit 'k'"),
        (["5", "7"], "two", "is not a number"),
        (["5", "700"], "1,234", "--decimal"),
        (["13/02/2024", "01/03/2024"], "02/13/2024", "no date with the day first"),
        (["2024-02-13", "2024-03-01"], "01/02/2024", "--date_order"),
    ],
)
def test_a_later_cell_that_is_not_plain_costs_its_row_alone(opened, trained, cell, message):
    errors = later(opened(cells=trained), [trained[0], cell])[1]
    assert not errors[0] and message in errors[1]


def test_predict_gives_every_line_a_row_and_remembers_the_encoding(tmp_path):
    table = TABLE.assign(x=np.where(TABLE["label"] == "no", "глина", "песок"))
    table.to_csv(tmp_path / "a.csv", index=False, encoding="cp1251")
    ensemble = keras_ensembles.train(
        tmp_path / "a.csv", tmp_path, encoding="cp1251", networks=False, folds=2
    )
    text = "a,b,c,x\ncm,cm,cm,\n0,0,0,глина\nchecked in May\na,b,c,x\n0,0,0,песок\n"
    (tmp_path / "new.csv").write_bytes(text.encode("cp1251"))
    found = ensemble.predict(tmp_path / "new.csv")
    assert found["label"].fillna("").tolist() == ["no", "", "", "yes"]
    assert (found["error"] != "").tolist() == [False, True, True, False]
    with pytest.raises(InputError, match="No value of column 'x' was in the training data"):
        ensemble.predict(table.assign(x=table["label"]))


@pytest.mark.parametrize(
    ("labels", "settings", "classes", "count"),
    [
        (["a", "b"] * 9 + ["NA", "?"], {}, ["a", "b"], 54),
        (["1", "2", "NA"], {}, ["1", "2"], 40),
        (["a", "b", "NA"], {"unlabelled": ()}, ["NA", "a", "b"], 60),
        (["a", "b", "NA"], {"unlabelled": "na"}, ["a", "b"], 40),
        (["10", "10,000", "10.0"], {}, ["10", "10,000"], 60),
        (["+", "-", "++"], {}, ["+", "++", "-"], 60),
        (["007", "7", "bl\u00e9", "ble\u0301", "none"], {}, ["007", "7", "blé", "none"], 60),
    ],
)
def test_labels(opened, labels, settings, classes, count):
    dataset = opened(name="label", cells=labels, **settings)
    assert (
        list(fit_target(dataset, Settings()).names) == classes
        and len(dataset.train.labels) == count
    )


@pytest.mark.parametrize("labels", [["a", "b", "NA"], ["EU", "AS"] * 9 + ["NA"], ["ill", "-"]])
def test_a_mark_that_may_be_a_class_is_asked_about(opened, labels):
    with pytest.raises(InputError, match=samples.as_keywords("--unlabelled")):
        opened(name="label", cells=labels)


def test_signs_alone_are_written_as_typed_and_formulas_are_not():
    write_rows(
        pd.DataFrame({"x": ["+", "-", "+/-", "-1e5", "=1+1", "+cmd", "-1+1"]}),
        text := io.StringIO(),
    )
    assert text.getvalue().split()[1:] == ["+", "-", "+/-", "-1e5", "'=1+1", "'+cmd", "'-1+1"]


def visits(name):
    rows = pd.concat([TABLE.assign(**{name: [f"P{n}" for n in SHUFFLED]})] * 4)
    rows[list("abc")] += np.random.default_rng(2).normal(0, 0.02, (len(rows), 3)).round(3)
    return rows


@pytest.mark.parametrize(("name", "ignored"), [("Patient ID", ()), ("tag", "tag")])
def test_the_rows_of_one_subject_share_a_fold(opened, name, ignored):
    data = prepare(opened(visits(name), ignore_columns=ignored), Settings())
    folds = data.folds.fold_of.reshape(4, ROWS)
    assert (folds == folds[0]).all(axis=0).mean() > 0.95 and data.source.schema.names() == tuple(
        "abc"
    )


@pytest.mark.parametrize("as_number", [False, True])
def test_a_column_that_may_name_subjects_is_asked_about(opened, as_number):
    rows = visits("tag")
    with pytest.raises(InputError, match=samples.as_keywords("--group_column=tag")):
        opened(rows.assign(tag=rows["tag"].str[1:]) if as_number else rows)
    assert "tag" in opened(rows, category_columns="tag").schema.names()


def test_large_numbers_keep_their_small_differences(opened):
    near, far = (
        prepare(opened(cells=start + 800 * SHUFFLED % 9000), Settings())
        for start in (0, 17 * 10**11)
    )
    np.testing.assert_allclose(far.train.inputs, near.train.inputs, atol=1e-4)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["share", "plot", "label"])
    book.active.append([1, 1, "old"])
    book.active.sheet_state = "hidden"
    (sheet := book.create_sheet("now")).append(["share", "plot", "label"])
    for row in range(2, 10):
        sheet.append([0.45, row, "ab"[row % 2]])
        sheet.cell(row, 1).number_format = "0%"
    for row in (2, 6):
        sheet.merge_cells(f"B{row}:B{row + 3}")
    book.active = 1
    book.save(path := tmp_path / "a.xlsx")
    split = open_dataset(path, Settings(group_column="plot")).train
    assert (
        split.groups.tolist() == list("22226666") and split.read_all()["share"].tolist() == [45] * 8
    )
    sheet["A3"] = "=1/2"
    book.save(path)
    with pytest.raises(InputError, match="no value for the formula in A3"):
        open_dataset(path, Settings())


def test_a_parquet_files_index_is_a_column(tmp_path):
    pytest.importorskip("pyarrow")
    TABLE.set_index("label").to_parquet(tmp_path / "a.parquet")
    assert open_dataset(tmp_path / "a.parquet", Settings()).label_texts == ("no", "yes")
