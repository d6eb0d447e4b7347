"""`--quantize` for `predict`, the server and the ONNX export."""

import numpy as np
import onnx
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.engine.onnx_runtime import Session
from keras_ensembles.engine.quantization import quantize
from keras_ensembles.web.serving.service import Service


def product_model(kernel):
    tensors = (onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in "xy")
    node = onnx.helper.make_node("MatMul", ["x", "/input_1"], ["y"])
    weights = [onnx.numpy_helper.from_array(kernel, "/input_1")]
    graph = onnx.helper.make_graph([node], "product", *([x] for x in tensors), weights)
    return onnx.helper.make_model(
        graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)]
    )


def test_large_channels_and_tokens_and_silent_channels_spoil_no_product():
    random = np.random.default_rng(0)
    kernel, tokens = (
        random.normal(size=(64, 64)).astype("f"),
        random.normal(size=(2, 4, 9, 64)).astype("f"),
    )
    tokens[..., 3] *= 40
    kernel[3] /= 40
    tokens[0, ..., 5] = 0  # This channel is silent only in the sample.
    tokens[1, :, 0] *= 1000
    quantize(model := product_model(kernel), [[tokens[0]]])
    assert "MatMulInteger" in {node.op_type for node in model.graph.node}
    session, expected = Session(model.SerializeToString()), tokens[1] @ kernel
    found = session.run([tokens[1]], ["y"])["y"]
    errors = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert errors.max() < 0.05
    np.testing.assert_array_equal(session.run([tokens[1, 2:3]], ["y"])["y"], found[2:3])


def test_predict_the_server_and_the_export_agree(pretrained_run, exported, cli, tmp_path):
    new, ensemble = (
        samples.write_class_folders(tmp_path / "new", 3, 500),
        keras_ensembles.load(pretrained_run),
    )
    status, output, errors = cli(
        "predict", f"--run_dir={pretrained_run}", f"--inputs={new}", "--quantize"
    )
    assert status == 0 and "Quantizing changed 0 of 36 predictions" in errors, errors
    assert output.startswith("input,label")
    exact, quick = (ensemble.predict(new, quantize=x) for x in (False, True))
    assert quick["label"].equals(exact["label"])
    assert not quick["unfamiliarity"].equals(exact["unfamiliarity"])

    served = Service(ensemble._run, quantize=True).current.predictions()
    assert next(served.tables(ensemble._run.chunks(new)))["confidence"].equals(quick["confidence"])
    ensemble.export(path := tmp_path / "small.onnx", "onnx", quantize=True)
    found = samples.run_export(ensemble, new, path, "onnx")
    np.testing.assert_allclose(found["confidence"], quick["confidence"], atol=0.02)
    assert path.stat().st_size < exported(pretrained_run, "onnx").stat().st_size


def test_a_run_without_a_pretrained_network_is_refused(table_run, table_file, tmp_path):
    ensemble = keras_ensembles.load(table_run)
    with pytest.raises(InputError, match="this run has none"):
        ensemble.predict(table_file, quantize=True)
    with pytest.raises(InputError, match="this run has none"):
        ensemble.export(tmp_path / "a.onnx", "onnx", quantize=True)
