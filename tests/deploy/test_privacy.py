"""Tries to read training examples back from exports."""

import shutil

import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from sklearn.metrics import pairwise_distances
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.lite.python import schema_py_generated

import keras_ensembles
from keras_ensembles.data.examples import Examples
from keras_ensembles.exports.formats import FORMATS
from keras_ensembles.members.probes.probe import as_regression
from keras_ensembles.members.probes.trees import Trees
from keras_ensembles.prediction.out_of_distribution import subspace_points
from keras_ensembles.targets.heads import HEADS

SUBJECTS, COPIES = 30, 6


def visits():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(50, 10, (SUBJECTS, 4)).round(3), columns=list("abcd"))
    table = people.loc[people.index.repeat(COPIES)].reset_index(names="patient")
    table["d"] += random.normal(0, 0.5, len(table)).round(1)
    return table.assign(label=np.where(table["a"] > 50, "ill", "well"))


def training_data(kind):
    """Returns inputs with several copies of each subject in turn, their labels, and settings."""
    labels = np.repeat(np.arange(SUBJECTS) % 3, COPIES)
    if kind == "photos":
        random = np.random.default_rng(0)
        originals = random.integers(30, 200, (SUBJECTS, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
        shifts = np.tile(np.arange(COPIES), SUBJECTS)[:, None, None, None]
        return (originals.repeat(COPIES, 0) + 2 * shifts).astype("u1"), labels, {"image_size": 32}
    if kind == "texts":
        texts = [
            f"{x * 4}{'!' * copy}"
            for x in samples.messages(SUBJECTS, 0)
            for copy in (0, 0, 0, 0, 1, 2)
        ]
        return texts, labels, {}
    table, settings = visits(), {"networks": False}
    if kind == "named groups":
        return table.drop(columns="label"), table["label"], settings | {"group_column": "patient"}
    return table[list("abcd")], table["label"], settings


def arrays_in(path, format):
    if format == "onnx":
        import onnx

        return [onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer]
    if format == "tflite":
        model = schema_py_generated.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        tensors = (
            (x, model.buffers[x.buffer].data) for x in model.subgraphs[0].tensors if x.type == 0
        )
        return [data.view(np.float32).reshape(x.shape) for x, data in tensors if data is not None]
    (saved := saved_model_pb2.SavedModel()).ParseFromString((path / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    nodes = [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
    ]
    stored = tf.train.load_checkpoint(str(path / "variables/variables"))
    constants = [tf.make_ndarray(x.attr["value"].tensor) for x in nodes if x.op == "Const"]
    return constants + [
        np.asarray(stored.get_tensor(x)) for x in stored.get_variable_to_shape_map()
    ]


def recovered_subjects(arrays, detector, embedding, subjects):
    """Counts the subjects that a centroid gives back, wherever the export has the centroids.

    The attack undoes the detector's scaling, and then compares on its own components.
    """
    std = np.sqrt(detector.variances + 1)
    blocks = [embedding[:, start:stop] for start, stop in detector.spans] or [embedding]
    points = (subspace_points(blocks, detector.cosine) - detector.mean) / detector.scale
    means = pd.DataFrame(points @ detector.components.T).groupby(subjects).mean().to_numpy()
    matrices = [m * std for x in arrays if x.ndim == 2 for m in (x, x.T) if m.shape[1] == len(std)]
    assert matrices
    nearest_other = np.sort(pairwise_distances(means), axis=1)[:, 1]
    distances = pairwise_distances(means, np.vstack(matrices)).min(axis=1)
    return int(np.sum(distances < 0.15 * nearest_other))


def embedded(ensemble, inputs):
    preprocessor, (chunk,) = ensemble._run.predictor.preprocessor, ensemble._run.chunks(inputs)
    return preprocessor.embedding(preprocessor.encode(chunk.rows))


@pytest.mark.parametrize("kind", ["named groups", "unnamed groups", "photos", "texts"])
def test_no_export_gives_back_a_subject(kind, tmp_path):
    inputs, labels, settings = training_data(kind)
    ensemble = keras_ensembles.train((inputs, labels), tmp_path, folds=2, **settings)
    embedding, subjects = embedded(ensemble, inputs), np.repeat(np.arange(SUBJECTS), COPIES)
    for format in FORMATS if kind != "unnamed groups" else ["onnx"]:
        ensemble.export(tmp_path / format, format)
        arrays = [x for x in arrays_in(tmp_path / format, format) if x.dtype.kind == "f"]
        assert not any(len(embedding) in x.shape for x in arrays)
        for detector in ensemble._run.predictor.detectors:
            assert len(detector.centroids) <= SUBJECTS // 5
            assert recovered_subjects(arrays, detector, embedding, subjects) == 0


def test_a_run_of_an_earlier_release_no_longer_exports_its_patients(tmp_path):
    stored = samples.ROOT / "tests" / "fixtures" / "version_4"
    ensemble = keras_ensembles.load(shutil.copytree(stored / "grouped", tmp_path / "run"))
    table = pd.read_csv(stored / "visits.csv")
    (old,), embedding = ensemble._run.predictor.detectors, embedded(ensemble, table)
    leaked = old.centroids / np.sqrt(old.variances + 1)
    assert recovered_subjects([leaked], old, embedding, table["patient"]) > 3  # The attack works.

    ensemble.export(tmp_path / "a.onnx", "onnx")
    shapes = {x.shape for x in arrays_in(tmp_path / "a.onnx", "onnx")}
    count = table["patient"].nunique() // 5
    assert not shapes & {leaked.shape, leaked.T.shape, old.components.shape}
    assert any(shape[0] <= count for shape in shapes if shape[1:] == old.mean.shape)


def test_an_export_holds_no_columns_extreme_value(tmp_path):
    table = visits().drop(columns=["patient", "label"]).drop_duplicates("a")
    table["price"] = np.exp(table["a"] / 12).round(3) + 1000
    ensemble = keras_ensembles.train(table, tmp_path, label_column="price", networks=False)
    predictor = ensemble._run.predictor
    (encoder,), target = predictor.preprocessor.encoders, predictor.target
    held = [target.asinh[0]]
    for position, name in enumerate(encoder.numbers):
        (mean, std), edges = (
            encoder.numbers[name],
            [x[1:3] for x in encoder.bins if x[0] == position],
        )
        held += list(np.ravel(edges) * std + mean)
    extremes = table.agg(["min", "max"]).to_numpy().ravel()
    assert np.abs(np.subtract.outer(held, extremes)).min() > 1e-3


def test_a_leaf_holds_rows_of_five_groups():
    groups = np.repeat(np.arange(SUBJECTS), COPIES)
    inputs = np.random.default_rng(0).normal(size=(SUBJECTS, 3)).astype("f")[groups]
    examples = as_regression(
        Examples.from_array(inputs, groups % 2, groups=groups), HEADS["softmax"], 2
    )
    features, thresholds, paths, offsets, *_ = Trees(samples.blocks(3)).solve(
        examples, HEADS["softmax"], 0
    )
    goes_right = (inputs[::COPIES, features.astype(int)] > thresholds).reshape(
        SUBJECTS, len(paths), -1
    )
    leaves = (np.einsum("nts,tsl->tnl", goes_right, paths) + offsets[:, None]).argmax(axis=-1)
    assert min(np.unique(x, return_counts=True)[1].min() for x in leaves) >= 5
    assert max(len(set(x)) for x in leaves) > 1
