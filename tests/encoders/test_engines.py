"""OpenVINO gives TensorFlow's features, and a stored run needs no Keras model of its backbones."""

import pickle
import subprocess
import sys

import keras
import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles.encoders.backbones import engines
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.layer_graph import LayerGraph
from keras_ensembles.encoders.backbones.openvino_layers import import_openvino

needs_openvino = pytest.mark.skipif(not import_openvino(), reason="needs OpenVINO")


@needs_openvino
@pytest.mark.parametrize(("family", "size"), [(0, 32), (1, 64), (2, 42), (3, 96)])
def test_openvino_gives_the_features_of_keras(backbones, zero_shot_checkpoint, family, size):
    checkpoint = find_checkpoint(str([*backbones, zero_shot_checkpoint][family]))
    backbone = FrozenBackbone.load(checkpoint, 84, size, 0)
    images = samples.pictures(2, size=(84, 84))[0][:5]
    assert backbone.uses_openvino
    expected = np.hstack(backbone.model(images.astype("float32")))
    np.testing.assert_allclose(backbone.compute(images), expected, atol=1e-4, rtol=1e-4)


@needs_openvino
def test_openvino_is_imported_without_its_telemetry():
    code = (
        "import sys, types\n"
        "sys.modules['keras'] = types.SimpleNamespace(Model=None)  # It is slow to import.\n"
        "from keras_ensembles.encoders.backbones.openvino_layers import import_openvino\n"
        "assert import_openvino().Core\n"
        "print([name for name in sys.modules if 'telemetry' in name or '.ovc' in name])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"


def test_without_openvino_a_run_predicts_the_same(pretrained_run, monkeypatch):
    images = samples.pictures(2, 500)[0][:5]
    ensemble = keras_ensembles.load(pretrained_run)
    expected, maps = ensemble.predict(images), ensemble.heat_maps(images)
    monkeypatch.setattr(engines, "import_openvino", lambda: None)
    ensemble = keras_ensembles.load(pretrained_run)
    np.testing.assert_allclose(
        ensemble.predict(images)["confidence"], expected["confidence"], atol=1e-3
    )
    np.testing.assert_allclose(ensemble.heat_maps(images), maps, atol=0.02)


@needs_openvino
def test_predicting_builds_no_backbone_and_the_model_is_whole(pretrained_run, monkeypatch):
    images = samples.pictures(1, 500)[0]
    with monkeypatch.context() as patched:
        patched.delattr(LayerGraph, "to_model")
        ensemble = keras_ensembles.load(pretrained_run)
        labels = ensemble.predict(images)["label"].tolist()
    stored = keras.saving.load_model(pretrained_run / "ensemble.keras")
    assert ensemble._predictor.model.count_params() < stored.count_params()
    copy = pickle.loads(pickle.dumps(ensemble))
    assert copy.predict(images)["label"].tolist() == labels
    np.testing.assert_array_equal(copy.model(images.astype("f")), stored(images.astype("f")))


def test_results_keep_their_order_and_an_error_stops_the_work():
    started = []

    def square(number):
        started.append(number)
        return 1 // (number - 50) * 0 + number**2

    assert list(engines.map_in_parallel(square, range(40))) == [x**2 for x in range(40)]
    with pytest.raises(ZeroDivisionError):
        list(engines.map_in_parallel(square, range(10_000)))
    assert max(started) < 100
