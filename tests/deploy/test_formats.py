"""Every format, on every kind of run, against `predict`."""

import itertools
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.data.images.image_files import read_image
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.images.decoding import decode
from keras_ensembles.exports import formats, graph
from keras_ensembles.exports.parity import differences

IMAGES = np.concatenate(
    [samples.pictures(4, 500, (41, 23))[0], np.full((1, 41, 23, 3), 9, "uint8")]
)
ROWS = pd.DataFrame({
    "Height (cm)": [1200, 1350, 1500, np.nan, 9000],
    "width": [0, 1, np.nan, 0, 40],
    "soil": ["Peat, wet ", "", "CLAY", "N/A", "moon dust"],
})  # fmt: skip
COLUMNS = {
    name: ROWS[column].to_numpy(object if name == "soil" else np.float32)
    for name, column in zip(("height_cm", "width", "soil"), ROWS, strict=True)
}


# Other tests have SavedModels of images, which need no conversion.
@pytest.mark.parametrize(
    ("run", "format"),
    [
        *itertools.product(["image_run", "pretrained_run", "kernel_run"], ["tflite", "onnx"]),
        ("kernel_run", "saved_model"),
    ],
)
def test_an_export_gives_every_output(request, exported, tmp_path, run, format):
    if format == "onnx":
        pytest.importorskip("tf2onnx")
    ensemble = keras_ensembles.load(run_dir := request.getfixturevalue(run))
    if (run, format) == ("kernel_run", "tflite"):
        with pytest.raises(InputError, match=samples.as_keywords("Use --format=onnx")):
            ensemble.export(tmp_path / "exported", format)
        return
    path = exported(run_dir, format)
    assert formats.FORMATS[format].is_export(path)
    inputs, fed = (ROWS, COLUMNS) if run == "kernel_run" else (IMAGES, {"images": IMAGES})
    found, expected = (
        formats.FORMATS[format].load(path)["serving_default"](**fed),
        ensemble.predict(inputs, coverage=0.95),
    )
    labels = [tf.compat.as_text(label) for label in np.asarray(found["label"])]
    assert labels == expected["label"].tolist() and len(set(labels)) == 3
    for name in ("confidence", "disagreement", "unfamiliarity", "unfamiliar"):
        np.testing.assert_allclose(found[name], expected[name].astype(float), rtol=0.02, atol=0.005)
    sets = [
        set(np.array(ensemble.class_names)[mask]) for mask in np.asarray(found["prediction_set"])
    ]
    assert sets == list(map(set, expected["prediction_set"]))


def test_onnx_holds_the_class_names_and_takes_any_column_name(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    towns = [f"Łódź {n}.*" for n in range(20)] * 3
    table = pd.DataFrame(
        {
            "self": np.arange(60) / 7,
            "scores": np.arange(60) % 7,
            "town": towns,
            "label": ["a", "b"] * 30,
        }
    )
    ensemble = keras_ensembles.train(table, tmp_path, networks=False, folds=2)
    ensemble.export(tmp_path / "saved")
    ensemble.export(tmp_path / "a.onnx", "onnx", unfamiliarity=False)
    session = runtime.InferenceSession(tmp_path / "a.onnx")
    assert [x.name for x in session.get_inputs()] == ["column_self", "scores_input", "town"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == ["a", "b"]
    assert "unfamiliarity" not in [x.name for x in session.get_outputs()]


def test_a_quantized_file_is_small_and_runs_as_a_compiled_model(cli, tmp_path, photos):
    compiled = pytest.importorskip("ai_edge_litert.compiled_model")
    wide = {"model": "mlp-1-256", "members": 2, "folds": 2, "epochs": 20, "workers": 0}
    ensemble = keras_ensembles.train(photos, tmp_path, **wide)
    flags = f"--run_dir={tmp_path}", "--format=tflite"
    assert cli("export", *flags, f"--output={tmp_path}/full")[0] == 0
    assert "of 36 predictions on real inputs" in cli("export", *flags, "--quantize")[1]
    path = tmp_path / "ensemble.tflite"
    assert path.stat().st_size < 0.3 * (tmp_path / "full").stat().st_size
    assert json.loads(zipfile.ZipFile(path).read("class_names.json")) == list(ensemble.class_names)
    model = compiled.CompiledModel.from_file(str(path))
    model.resize_input_tensor(0, [1, 41, 23, 3])
    given, found = model.create_input_buffers(0), model.create_output_buffers(0)
    given[0].write(IMAGES[:1])
    model.run_by_index(0, given, found)
    scores = found[model.get_signature_list()["serving_default"]["outputs"].index("scores")]
    expected = ensemble.predict(IMAGES[:1])["confidence"][0]
    assert scores.read(3, np.float32).max() == pytest.approx(expected, abs=0.03)


@pytest.fixture(scope="module")
def table_export(table_run, tmp_path_factory):
    keras_ensembles.load(table_run).export(path := tmp_path_factory.mktemp("export") / "model")
    return formats.saved_model.load(path)["serving_default"]


OUTPUTS = "scores confidence label label_index disagreement prediction_set unfamiliarity unfamiliar"


@pytest.mark.parametrize("output", OUTPUTS.split())
def test_the_check_covers_every_output(table_run, table_export, output):
    def spoiled(**inputs):
        found = {name: x.numpy() for name, x in table_export(**inputs).items()}
        assert set(found) == set(OUTPUTS.split())
        values = found[output]
        return found | {
            output: values + b"?" if output == "label" else (1.2 - values > 0.5) + 0 * values
        }

    predictor = keras_ensembles.load(table_run)._run.predictor
    exported = graph.ExportGraph(predictor, graph.Options(label=True), portable=False)
    found = differences(predictor, exported, {"serving_default": spoiled})
    assert [name for name, difference in found.items() if difference > 0.01] == [output]


def test_served_files_are_upright_and_scaled_as_predict_has_them(tmp_path):
    exif, picture = Image.Exif(), Image.fromarray(IMAGES[1])
    exif[274] = 6
    picture.save(tmp_path / "a.png", exif=exif)
    picture.save(tmp_path / "a.jpg", exif=exif)
    plain = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(plain[:2] + b"\xff\xfe\x13\x8a" + b"x" * 5000 + plain[2:])
    Image.fromarray(IMAGES[1, ..., 0].astype(np.uint16) * 16).save(tmp_path / "deep.png")
    for path in tmp_path.iterdir():
        expected = read_image(path, Schema(pixel_range=(0, 4095)))
        assert np.abs(decode(path.read_bytes(), 3, (0, 4095)).numpy() - expected).mean() < 1
