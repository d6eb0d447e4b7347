import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.inputs.number import NumberInput
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables import workbooks
from keras_ensembles.data.tables.rows import read_rows_strictly
from keras_ensembles.encoders.tabular.fitting import fit_tabular_encoder
from keras_ensembles.study.table_sets import prepare_split

TABLE = samples.plants(30)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


def read(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    dataset = open_dataset(path, Settings(**settings))
    rows = dataset.train.read(np.arange(len(dataset.train.labels))).reset_index(drop=True)
    return rows.assign(label=[dataset.label_texts[label] for label in dataset.train.labels])


SAVED_AS = {
    "semicolons": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs_utf16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "mark_and_crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty_rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Plants, by label\nSpring survey,,,\n\n" + CLEAN,
    "spaces": TABLE.to_csv(index=False, sep="|").replace("|", " | "),
    "capitals": CLEAN.replace("label", "Label").replace("clay", "CLAY", 3),
    "empty_columns": CLEAN.replace("\n", ",,\n"),
    "thousands": TABLE.assign(**{"Height (cm)": TABLE.iloc[:, 0].map("{:,}".format)}).to_csv(
        index=False
    ),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_table_as_spreadsheets_save_it_reads_as_the_clean_one(tmp_path, variant):
    pd.testing.assert_frame_equal(read(tmp_path / "a.csv", SAVED_AS[variant]), TABLE)


def test_xlsx_with_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        TABLE.to_excel(writer, index=False, startrow=2)
        writer.sheets["Sheet1"]["A1"] = "Plants"
    pd.testing.assert_frame_equal(read(tmp_path / "a.xlsx"), TABLE)


def test_an_ambiguous_mark_is_asked_about_and_settled_by_the_flag(tmp_path):
    content = "weight;label\n1,200;a\n3,400;b\n"
    with pytest.raises(InputError, match=samples.as_keywords("--decimal=point or --decimal=comma")):
        read(tmp_path / "a.csv", content)
    assert read(tmp_path / "a.csv", decimal="comma")["weight"].tolist() == [1.2, 3.4]
    assert read(tmp_path / "a.csv", decimal="point")["weight"].tolist() == [1200, 3400]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,label\n", "no rows"),
        ("a,b\n1,2\n", "--label_column"),
        ("a,A,label\n1,2,x\n", "two columns named"),
        ("a,b,label\n1,2,x\n1,5,2,y\n", "line 3 has 4 cells"),
        (CLEAN + "12O0,1,clay,fern\n", "line 32, '12O0' in column"),
    ],
)
def test_broken_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=samples.as_keywords(message)):
        read(tmp_path / "a.csv", content)


def test_an_oversized_table_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_TABLE_BYTES", 100)
    with pytest.raises(InputError, match="the limit"):
        read(tmp_path / "a.csv", CLEAN)


@given(st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=8), st.booleans())
def test_numbers_survive_either_convention(numbers, german):
    swap = str.maketrans(",.", ".,") if german else {}
    cells = pd.DataFrame({"x": [f"{number:,}".translate(swap) for number in numbers]})
    schema = Schema(columns=tuple(NumberInput().fit(cells, Schema())))
    assert read_rows_strictly(cells, schema)["x"].tolist() == pytest.approx(
        list(map(float, numbers))
    )


def test_test_rows_have_no_say_in_the_preprocessing():
    features, labels = TABLE.drop(columns="label"), np.arange(30) % 3
    changed = features.copy()
    changed.loc[20:, ["width", "soil"]] = 1e6, "rock"
    first, second = (
        prepare_split(frame, labels, np.split(np.arange(30), [20]), Settings(folds=0))
        for frame in (features, changed)
    )
    assert first.preprocessor.encoders == second.preprocessor.encoders
    assert np.isfinite(second.test.inputs).all() and np.abs(second.test.inputs).max() <= 3


def test_encoding_uses_only_arithmetic_that_every_processor_rounds_alike():
    """Otherwise a run that moves to another machine would find none of its members."""
    frame = pd.DataFrame({"x": np.random.default_rng(0).standard_t(2, 500)})
    fitted = fit_tabular_encoder(frame, check_outliers=True, soft_limit=3.0)
    mean, deviation = fitted.numbers["x"]
    scaled = (frame.to_numpy(np.float32) - np.float32(mean)) * np.float32(1 / deviation)
    near = scaled.clip(-6, 6)
    expected = near - near * np.abs(near) * np.float32(1 / 12)
    np.testing.assert_array_equal(fitted.encode(frame)["columns"], expected)
