"""Every command, for each kind of input with a regression and with a multi-label target.

Classification has the same from the tests of each command, and from those of the tutorials.
"""

import importlib.util
import json

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

import keras_ensembles
from keras_ensembles.exports.formats import FORMATS

# Each figure, and a level that guessing does not reach.
FIGURES = {
    "number": ("r2", 0.3),
    "tags": ("mean_average_precision", 0.7),
}
OUTPUT_COLUMNS = {
    "number": ["prediction", "lower", "upper"],
    "tags": ["labels", "probability_odd", "probability_some"],
}


def labelled(folder, kind, target, rows, seed):
    folder.mkdir()
    classes, random = np.arange(rows) % 3, np.random.default_rng(seed)
    if kind == "table":
        table = samples.plants(rows, seed).drop(columns=["label", "soil"])
    elif kind == "text":
        table = pd.DataFrame({"message": samples.messages(rows, seed)})
    else:
        table = pd.DataFrame({"path": [f"{row}.png" for row in range(rows)]})
        for name, pixels in zip(table["path"], samples.pictures(rows // 3, seed)[0], strict=True):
            Image.fromarray(pixels).save(folder / name)
    table["label"] = {
        "number": np.round(100 * np.exp(classes + random.normal(0, 0.1, rows)), 2),
        "tags": np.array(["", "some; odd", "some"])[classes],
    }[target]
    table.to_csv(folder / "all.csv", index=False)
    return folder / "all.csv"


@pytest.mark.parametrize("target", FIGURES)
@pytest.mark.parametrize("kind", ["table", "text", "images"])
def test_the_whole_life_of_a_run(cli, real_plots, tmp_path, kind, target):
    old, new = (
        labelled(tmp_path / name, kind, target, *size)
        for name, size in {"old": (60, 0), "new": (24, 500)}.items()
    )
    figure, least = FIGURES[target]
    run = f"--run_dir={tmp_path / 'run'}"

    def command(name, *flags):
        status, output, errors = cli(name, run, *flags)
        assert status == 0, errors
        return output

    flags = ["--recipe=pretrained", "--image_size=32"] * (kind == "images")
    command("train", f"--dataset={old}", *flags, *["--target=tags"] * (target == "tags"))
    ensemble = keras_ensembles.load(tmp_path / "run")
    assert ensemble.metrics["target"] == target and ensemble.metrics[figure] > least
    assert len(pd.read_csv(tmp_path / "run" / "held_out.csv")) == 60

    command("predict", f"--inputs={new}", f"--output={tmp_path / 'predictions.csv'}")
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert len(predictions) == 24 and {"unfamiliar", "error", *OUTPUT_COLUMNS[target]} <= set(
        predictions
    )

    page = tmp_path / "evaluation.html"
    found = json.loads(command("evaluate", f"--dataset={new}", "--json", f"--output={page}"))
    assert found[figure] > least and found["shifted"] is False
    for path in (page, tmp_path / "run" / "report.html"):
        assert "so it is clearly better" in path.read_text("utf-8")

    assert len(ensemble.suggest(new, 4)) == 4
    assert len(ensemble.explain(tmp_path / "why", new))

    (chunk,) = ensemble._run.chunks(new, (), {})
    expected = ensemble._run.predictor.predict_inputs(chunk.rows)
    # Tables meet every format. The slower inputs meet one with each target.
    own = {"number": "tflite", "tags": "onnx"}[target]
    for format in FORMATS if kind == "table" else [own]:
        if format != "onnx" or importlib.util.find_spec("tf2onnx"):
            ensemble.export(tmp_path / format, format)
            given = samples.run_export(ensemble, new, tmp_path / format, format)
            for name in {"scores", "lower", "upper"} & set(expected):
                np.testing.assert_allclose(given[name], expected[name], rtol=0.01, atol=0.01)

    with samples.served(tmp_path / "run") as (client, _):
        sent = new.parent / "0.png" if kind == "images" else new
        response = client.post("/predict", files={"files": (sent.name, sent.read_bytes())})
        first, name = response.json()["predictions"][0], OUTPUT_COLUMNS[target][1]
        assert first[name] == pytest.approx(predictions[name][0], rel=0.01, abs=0.01)
