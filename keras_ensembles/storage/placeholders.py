"""Loads `ensemble.keras` quickly, with a placeholder in the place of each backbone.

Keras takes seconds to build a backbone's hundreds of layers, and predicting needs only their
configs and weights. The whole model is built if a caller asks for it.
"""

import dataclasses
import io
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import keras
import numpy as np

from keras_ensembles.encoders.backbones.frozen_backbone import MODEL_PREFIX
from keras_ensembles.encoders.backbones.layer_graph import LayerGraph
from keras_ensembles.encoders.backbones.openvino_layers import can_translate
from keras_ensembles.storage.archive import (
    CONFIG,
    WEIGHTS,
    load_model,
    load_model_from_files,
    read_config,
)


@dataclasses.dataclass(frozen=True, eq=False)
class WholeModelLoader:
    """Builds the model with its backbones, from files that were read when the run was opened."""

    files: dict[str, bytes]

    def __call__(self) -> keras.Model:
        return load_model_from_files(self.files)


class LoadedModel(NamedTuple):
    """A stored ensemble.

    Attributes:
        model: The averaging model, in which the layers named in `backbones` are placeholders.
        backbones: The layer graph of each of those, by name.
        load_whole: Returns the model without placeholders. It is None if there are none.
    """

    model: keras.Model
    backbones: dict[str, LayerGraph]
    load_whole: WholeModelLoader | None


def load_with_placeholders(path: Path) -> LoadedModel:
    """Loads the model in safe mode. Only a backbone that OpenVINO could run gets a placeholder."""
    with zipfile.ZipFile(path) as archive:
        config = read_config(archive)
        entries = [
            entry
            for entry in config["config"]["layers"]
            if entry["name"].startswith(MODEL_PREFIX)
            and entry["class_name"] == "Functional"
            and can_translate(LayerGraph(entry["config"], {}))
        ]
        if not entries:
            return LoadedModel(load_model(path), {}, None)
        files = {name: archive.read(name) for name in archive.namelist()}
    files[CONFIG] = json.dumps(config).encode()

    weights, other_weights = _split_weights(files[WEIGHTS], {x["name"] for x in entries})
    backbones = {x["name"]: LayerGraph(x["config"], weights[x["name"]]) for x in entries}
    for entry in entries:
        entry["config"] = _placeholder(backbones[entry["name"]], config["config"]["layers"])
    smaller = files | {CONFIG: json.dumps(config).encode(), WEIGHTS: other_weights}
    return LoadedModel(load_model_from_files(smaller), backbones, WholeModelLoader(files))


def _split_weights(
    content: bytes, names: set[str]
) -> tuple[dict[str, dict[str, list[np.ndarray]]], bytes]:
    """Returns the named models' weights by layer, and a weights file with all the others."""

    def name_of(group: h5py.Group) -> str:
        return str(group["vars"].attrs["name"])

    def arrays(variables: h5py.Group) -> list[np.ndarray]:
        # These are views of `content`, so a data set cannot point to anything outside the file.
        datasets = (variables[str(index)] for index in range(len(variables)))
        return [
            np.frombuffer(content, x.dtype, x.size, x.id.get_offset()).reshape(x.shape)
            for x in datasets
        ]

    weights, buffer = {}, io.BytesIO()
    with h5py.File(io.BytesIO(content), "r") as file, h5py.File(buffer, "w") as others:
        layers = others.create_group("layers")
        for key, group in file["layers"].items():
            if (name := name_of(group)) in names:
                weights[name] = {name_of(x): arrays(x["vars"]) for x in group["layers"].values()}
            else:
                file.copy(group, layers, key)
    return weights, buffer.getvalue()


def _placeholder(graph: LayerGraph, ensemble_layers: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the config of a model without weights, whose outputs have the backbone's shapes."""
    widths = [1] * len(graph.output_names)

    def note_width(value: dict[str, Any]) -> dict[str, Any]:
        if (history := value.get("keras_history")) and history[0] == graph.config["name"]:
            widths[history[2]] = value["shape"][-1]
        return value

    json.loads(json.dumps([x["inbound_nodes"] for x in ensemble_layers]), object_hook=note_width)
    images = keras.Input(graph.input_shape[1:])
    outputs = [keras.ops.tile(images[:, 0, 0, :1], [1, width]) for width in widths]
    return dict(keras.Model(images, outputs, name=graph.config["name"]).get_config())
