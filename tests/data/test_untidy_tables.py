import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
import samples

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import NUMBER, Column, Schema
from keras_ensembles.data.tables import workbooks
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.selection.steps import prepare

TABLE = samples.plants(60).replace({"007": "moss", "None": "reed"})
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def prepared(content, name="a.csv", **settings):
        if content is not None:
            text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return prepare(tmp_path / name, Settings(**settings))

    return prepared


def workbook(path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame([["Notes on the survey"]]).to_excel(writer, sheet_name="notes")
        TABLE.to_excel(writer, sheet_name="Plants", index=False)
        TABLE[:30].to_excel(writer, sheet_name="spring", index=False)


def as_r_writes(separator):
    rows = TABLE.set_axis(range(1, 61)).to_csv(sep=separator, quoting=2, na_rep="NA")
    return rows.removeprefix(f'""{separator}')


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(CLEAN.encode()))),
        ("a.parquet", lambda path: pytest.importorskip("pyarrow") and TABLE.to_parquet(path)),
        ("a.xlsx", workbook),
        ("a.csv", lambda path: path.write_text(CLEAN.replace("\n", "\ncm,mm,,-\n", 1))),
        (
            "a.csv",
            lambda path: path.write_text(
                CLEAN.replace("fern", "FERN", 1).replace("reed", "reed.", 1)
            ),
        ),
        ("a.csv", lambda path: path.write_text(as_r_writes(","))),
        ("a.txt", lambda path: path.write_text(as_r_writes(" "))),
        ("a.csv", lambda path: path.write_text(CLEAN.replace("clay", "clay\0", 1))),
    ],
)
def test_other_forms_give_the_clean_examples(read, tmp_path, name, write):
    write(tmp_path / name)
    assert read(None, name).train == read(CLEAN, "clean.csv").train


def test_a_sheet_can_be_named(read, tmp_path, caplog):
    workbook(tmp_path / "a.xlsx")
    assert len(read(None, "a.xlsx").train) == 60 and "--sheet picks another" in caplog.text
    assert [len(read(None, "a.xlsx", sheet=name).train) for name in ("Spring", 3)] == [30, 30]
    with pytest.raises(InputError, match="Did you mean 'spring'"):
        read(None, "a.xlsx", sheet="sprung")


def test_a_far_cell_and_a_swelling_file_are_refused(read, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["a", "label"])
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="line 1048576 has 16,384 cells"):
        read(None, "a.xlsx")
    monkeypatch.setattr(workbooks, "MAX_TABLE_BYTES", 10_000)
    with pytest.raises(InputError, match="over the limit"):
        read(gzip.compress(CLEAN.encode() * 50), "a.csv.gz")


def test_a_label_that_is_named_as_its_column_does_not_become_the_header(read):
    content = TABLE.rename(columns={"label": "fern"}).to_csv()
    assert len(read(content, label_column="fern").train) == 60


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (TABLE.to_csv(index=False, header=False), {"label_column": "moss"}, "[Aa]dd a header"),
        (TABLE.to_csv(index=False, header=False), {"label_column": "fern"}, "[Aa]dd a header"),
        (CLEAN.replace(",clay,", ',"clay,', 1), {}, "line 4 opens a quote"),
        ('a,label\n1,x\n2,"y\n3,x\n', {}, "line 3 opens a quote"),
        (CLEAN, {"group_column": "plot"}, "Unknown column 'plot'"),
        (CLEAN, {"encoding": "klingon"}, "--encoding cannot be used"),
    ],
)
def test_a_file_that_would_be_misread_is_stopped(read, content, settings, message):
    with pytest.raises(InputError, match=samples.as_keywords(message)):
        read(content, **settings)


def test_a_quoted_note_may_have_several_lines(read):
    assert len(read(TABLE.assign(note=["tall,\nand green", ""] * 30)).train) == 60


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "рожь"), ("cp932", "小麦"), ("cp1250", "żyto")]
)
def test_another_encoding_stops_it_and_can_be_named(read, caplog, encoding, word):
    content = CLEAN.replace("fern", word).encode(encoding)
    assert word in read(content, encoding=encoding).target.names and "encoding" not in caplog.text
    with pytest.raises(InputError, match=samples.as_keywords("name its --encoding")):
        read(content)


def test_a_minus_is_a_value_among_texts_and_missing_among_numbers(read):
    data = read(TABLE.assign(stain=["+", "-", ""] * 20, depth=["1", "2", "-"] * 20))
    assert data.preprocessor.encoders[0].categories["stain"] == ["", "+", "-"]
    assert data.preprocessor.encoders[0].numbers["depth"] == (1.5, 0.5)


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
@pytest.mark.parametrize("placeholder", [987654321, -123456, 1e30])
def test_one_huge_value_leaves_its_column_usable(read, caplog, recipe, placeholder):
    table = TABLE.copy()
    table.loc[5, "Height (cm)"] = placeholder
    found, clean = (read(each, recipe=recipe).train.inputs[:, 0] for each in (table, TABLE))
    np.testing.assert_allclose(np.delete(found, 5), np.delete(clean, 5), atol=0.1)
    assert abs(found[5]) <= 10 and "on line 7" in caplog.text


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00"]
)
def test_every_spelling_of_a_date_gives_the_same_features(read, form):
    days = pd.date_range("2024-01-01", periods=60, freq="5D")
    clean = read(TABLE.assign(sown=days))
    assert read(TABLE.assign(sown=days.strftime(form))).train == clean.train
    assert clean.plan.overview["Dates"] == "sown"


def test_predict_keeps_a_row_of_empty_cells(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1,2\n,\n\n3,4\n")
    (chunk,) = read_chunks(path, Schema(columns=(Column("a", NUMBER), Column("b", NUMBER))))
    np.testing.assert_array_equal(chunk.rows["a"], [1, np.nan, 3])


def test_a_data_frame_with_its_labels_is_as_its_file(read):
    frame = TABLE.rename(columns={"label": "kind"})
    assert prepare(frame, Settings(label_column="Kind")).train == read(CLEAN).train
    with pytest.raises(InputError, match="Two columns are named 'a'"):
        prepare(TABLE.set_axis(["a", "a", "b", "label"], axis=1), Settings())


def test_what_was_understood_is_printed_and_reported(cli, tmp_path):
    table = TABLE.assign(code=[f"p{row}" for row in range(60)], plot=np.arange(60) // 5)
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = f"--dataset={tmp_path}/a.csv", f"--run_dir={tmp_path}", "--group_column=Plot"
    output = cli("train", *flags, "--nonetworks")[1]
    for text in (output, (tmp_path / "report.html").read_text("utf-8")):
        assert "fern (20), moss (20), reed (20)" in text and "Height (cm), width" in text
        assert (
            "plot (--group_column), code (hardly a value repeats)" in text and "12 groups" in text
        )


def test_a_label_column_of_measurements_is_a_number(read):
    assert read(TABLE.assign(label=np.arange(60) // 2 * 0.37)).target.kind == "number"
