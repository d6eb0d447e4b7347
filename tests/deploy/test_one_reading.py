"""`predict`, the server, the estimator and the exports read a row alike."""

import shutil
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_ensembles
from keras_ensembles import DeepEnsembleClassifier
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.exports.formats import FORMATS

TOWNS = ["İstanbul", "Ärger", "Straße", "São Paulo", "02134", "7", "-"]
START = 1_700_000_000_000


def survey(count, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({
        "size": random.uniform(0, 5, count).round(3),
        "town": random.choice(TOWNS, count),
        "wet": random.random(count) < 0.5,
        "moment": START + random.integers(90_000, size=count),
        "day": pd.Timestamp("2024-01-13") + pd.to_timedelta(random.integers(90, size=count), "D"),
    })  # fmt: skip
    signal = (
        rows["size"]
        + rows["town"].map(TOWNS.index)
        + 2 * rows["wet"]
        + (rows["moment"] - START) / 3e4
    )
    return rows.assign(label=np.where(signal + random.logistic(size=count) > 8, "high", "low"))


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    from keras_ensembles.web.serving.routes import application
    from keras_ensembles.web.serving.service import Service

    place, table = tmp_path_factory.mktemp("survey"), survey(150, 0)
    table.loc[::15, "size"] = -999
    table.to_csv(place / "a.csv", sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    ensemble = keras_ensembles.train(place / "a.csv", place, members=2, folds=2)
    estimator = DeepEnsembleClassifier(folds=2).fit(table.drop(columns="label"), table["label"])
    exports = {}
    for name in ("saved_model", "onnx"):
        ensemble.export(place / name, name)
        exports[name] = FORMATS[name].load(place / name)["serving_default"]
    client = TestClient(application(Service(ensemble._run)), "http://localhost")
    return ensemble, estimator, client, exports


def respelled(text, way):
    wide = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    forms = text.upper(), unicodedata.normalize("NFD", text), f" {text} ", text.translate(wide)
    return (*forms, text.lstrip("0") + ".0" * text.isdigit())[way % 5]


@given(st.integers(0, 10**6))
def test_a_row_has_one_prediction_however_it_is_spelled_and_whatever_comes_with_it(readers, seed):
    (ensemble, estimator, client, exports), random = readers, np.random.default_rng(seed)
    rows = survey(4, seed + 1).drop(columns="label")
    rows.loc[random.random(4) < 0.3, "size"] = -999
    typed = rows.assign(
        size=[
            f"{x:.3f}".replace(".", ",") if n % 2 else str(x) + "0" * 3
            for n, x in enumerate(rows["size"])
        ],
        town=[respelled(x, seed + n) for n, x in enumerate(rows["town"])],
        wet=[random.choice(["1", "TRUE", "yes"] if x else ["0", "0.0", "No"]) for x in rows["wet"]],
        day=rows["day"].dt.strftime("%Y-%m-%d"),
    )
    alone = pd.concat(ensemble.predict(rows[n : n + 1]) for n in range(4))["confidence"]
    served = client.post("/predict", json=typed.to_dict("records")).json()["predictions"]
    found = [ensemble.predict(typed)["confidence"], [row["confidence"] for row in served]]
    for run in exports.values():
        outputs = run(
            size=rows["size"].to_numpy(np.float32),
            moment=rows["moment"].to_numpy(np.float64),
            day=as_days(rows["day"]).to_numpy(np.float32),
            town=typed["town"].to_numpy(object),
            wet=typed["wet"].to_numpy(object),
        )
        found.append(outputs["confidence"])
    np.testing.assert_allclose(found, [alone] * 4, atol=2e-3)
    np.testing.assert_array_equal(
        estimator.predict_proba(typed)[:1], estimator.predict_proba(rows[:1])
    )


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    rows = np.random.default_rng(0).normal(size=(47, 4))
    return rows, keras_ensembles.train(
        (rows, rows[:, 0] > 0), tmp_path_factory.mktemp("run"), folds=2
    )


def test_tflite_reads_a_placeholder_as_predict_does(measured, tmp_path):
    ensemble, rows = measured[1], np.float32([[-999, 0, 1, 0], [np.nan, 0, 1, 0], [1, 9999, 0, 0]])
    ensemble.export(tmp_path / "a.tflite", "tflite")
    found = FORMATS["tflite"].load(tmp_path / "a.tflite")["serving_default"](
        **{f"column_{n}": rows[:, n] for n in range(4)}
    )
    np.testing.assert_allclose(found["confidence"], ensemble.predict(rows)["confidence"], atol=1e-3)
    assert found["confidence"][0] == found["confidence"][1] and "label" not in found


def test_no_export_of_another_model_stays_under_its_name(table_run, table_file, tmp_path):
    shutil.copytree(table_run, tmp_path, dirs_exist_ok=True)
    keras_ensembles.load(tmp_path).export(tmp_path / "saved_model")
    keras_ensembles.train(table_file, tmp_path)
    assert (tmp_path / "saved_model").exists()
    keras_ensembles.train(table_file, tmp_path, members=6)
    assert not (tmp_path / "saved_model").exists()
    shutil.copytree(tmp_path / "earlier_exports/1/saved_model", tmp_path / "mine")
    keras_ensembles.train(table_file, tmp_path, networks=False, folds=2, overwrite=True)
    assert not (tmp_path / "mine").exists() and (tmp_path / "earlier_exports/2/mine").exists()
