"""One frozen, pre-trained network, with the record of where its weights came from."""

import dataclasses
import functools
import threading
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.encoders.backbones import engines
from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.encoders.backbones.extractor import extractor
from keras_ensembles.encoders.backbones.feature_maps import FeatureMap, find_feature_maps
from keras_ensembles.encoders.backbones.layer_graph import LayerGraph
from keras_ensembles.encoders.backbones.openvino_layers import can_translate

BATCH_SIZE = 4  # The feature maps of this many images stay in the processor's cache.
MODEL_PREFIX = "backbone_"
DISTANCE_MAP = "patch_distances"  # This patch layer gives the distance of each patch.


@dataclasses.dataclass(frozen=True, eq=False)
class FrozenBackbone:
    """A backbone that gives pooled features at several depths.

    Attributes:
        record: What a run's config stores of it: `name`, `repository`, `revision`, `sha256`, its
            `layer` in `ensemble.keras`, the image size `side`, and the number of features at each
            depth, `widths`. With `patches`, the last two widths are those of the patch features.
            A user's Keras model has its `pixel_scale`, and any other network its `family`.
        network: The network, from 0-255 images to a list of features, the deepest last. A stored
            run gives it as a layer graph, since predicting needs no Keras model.
    """

    record: dict[str, Any]
    network: keras.Model | LayerGraph
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock, init=False)
    _engines: list[engines.Engine] = dataclasses.field(default_factory=list, init=False)

    @classmethod
    def load(cls, checkpoint: Checkpoint, input_size: int, size: int, index: int) -> Self:
        """Builds a run's backbone number `index`, which resizes its input to `size`."""
        model = extractor(checkpoint, input_size, size, model_name(index))
        record = {
            "name": checkpoint.name,
            "repository": checkpoint.backbone.repository if checkpoint.revision else None,
            "revision": checkpoint.revision,
            "sha256": checkpoint.sha256,
            "layer": model.name,
            "side": size,
            "widths": [output.shape[-1] for output in model.outputs],
            **checkpoint.record,
        }
        return cls(record, model)

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def description(self) -> str:
        """Names the weights and the image sizes."""
        record, input_size = self.record, self.network.input_shape[1]
        return f"{self.name} {record['sha256'][:12]} at {record['side']} px of {input_size}"

    @property
    def identity(self) -> str:
        """Everything that decides an image's features. It is the key of the feature cache."""
        patches = self.record.get("patches")
        return f"{self.description} in float32" + (f" with {patches['centres']}" if patches else "")

    @functools.cached_property
    def model(self) -> keras.Model:
        network = self.network
        with tf.init_scope():  # An export asks for it while it is being traced.
            return network.to_model() if isinstance(network, LayerGraph) else network

    @functools.cached_property
    def graph(self) -> LayerGraph:
        network = self.network
        return network if isinstance(network, LayerGraph) else LayerGraph.from_model(network)

    @functools.cached_property
    def feature_maps(self) -> list[FeatureMap]:
        return find_feature_maps(self.graph)

    def compute(self, images: np.ndarray) -> np.ndarray:
        """Returns the features of every depth side by side. Threads may call it at once."""
        starts = range(0, len(images), BATCH_SIZE)
        return np.vstack([self.compute_with_maps(images[x : x + BATCH_SIZE])[0] for x in starts])

    def compute_with_maps(self, images: np.ndarray) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        """Returns one batch's features, and the values of `feature_maps` from the same pass.

        A backbone with patch layers gives its map of distances after those.
        """
        outputs, depths = self.engine(images.astype(np.float32)), len(self.record["widths"])
        return np.hstack(outputs[:depths]), outputs[depths:]

    @property
    def engine(self) -> engines.Engine:
        """The compiled network. Compiling takes a moment, and happens once."""
        # Under Python 3.11, `functools.cached_property` would compile one backbone at a time.
        with self._lock:
            if not self._engines:
                self._engines.append(self._compile())
        return self._engines[0]

    @property
    def uses_openvino(self) -> bool:
        """A user's own Keras model may use layers in ways that are not translated."""
        is_built_here = self.name in BACKBONES or "family" in self.record
        return is_built_here and engines.prefers_openvino() and can_translate(self.graph)

    def _compile(self) -> engines.Engine:
        names = [*self.graph.output_names, *(x.name for x in self.feature_maps)]
        names += [DISTANCE_MAP] * (DISTANCE_MAP in self.graph.operations)
        if self.uses_openvino:
            return engines.openvino_engine(self.graph, names)
        return engines.tensorflow_engine(self.model, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.record, self.network)


def model_name(index: int) -> str:
    """Returns the name of a backbone's layer in `ensemble.keras`."""
    return f"{MODEL_PREFIX}{index}"
