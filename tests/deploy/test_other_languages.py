"""The examples in Node.js and in C++ give the labels of `predict`."""

import os
import subprocess

import pytest
import samples
from PIL import Image

import keras_ensembles

EXAMPLES = samples.ROOT / "examples"
# This is the folder that holds ONNX Runtime's `include` and `lib`.
RUNTIME = os.environ.get("ONNXRUNTIME_PREFIX")


def assert_agrees(command, run_dir, paths):
    output = subprocess.run([*command, *paths], capture_output=True, check=True, text=True).stdout
    labels, confidences = zip(*(line.split("\t") for line in output.splitlines()), strict=True)
    expected = keras_ensembles.load(run_dir).predict(paths)
    assert list(labels) == expected["label"].tolist() and len(set(labels)) > 1
    assert list(map(float, confidences)) == pytest.approx(expected["confidence"], abs=0.02)


def pictures():
    return [Image.fromarray(x) for x in samples.pictures(2, 500, (37, 50))[0]]


@pytest.mark.skipif(
    not (EXAMPLES / "node/node_modules").exists(), reason="needs `npm install` there"
)
def test_node_reads_turned_photos_as_predict_does(pretrained_run, exported, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    for number, picture in enumerate(pictures()):
        picture.rotate(90, expand=True).save(
            tmp_path / f"{number}.jpg", exif=exif, quality=100, subsampling=0
        )
    command = ["node", EXAMPLES / "node/predict.js", exported(pretrained_run, "onnx")]
    assert_agrees(command, pretrained_run, sorted(tmp_path.glob("*.jpg")))


@pytest.mark.skipif(not RUNTIME, reason="needs ONNXRUNTIME_PREFIX")
def test_cpp_reads_frames_as_predict_does(pretrained_run, exported, tmp_path):
    for number, picture in enumerate(pictures()):
        picture.save(tmp_path / f"{number}.ppm")
    options = [
        f"-I{RUNTIME}/include/onnxruntime/core/session",
        f"-L{RUNTIME}/lib",
        f"-Wl,-rpath,{RUNTIME}/lib",
    ]
    source, program = EXAMPLES / "cpp/predict.cpp", tmp_path / "predict"
    subprocess.run(
        ["g++", "-std=c++17", source, *options, "-lonnxruntime", "-o", program], check=True
    )
    assert_agrees(
        [program, exported(pretrained_run, "onnx")], pretrained_run, sorted(tmp_path.glob("*.ppm"))
    )
