"""One frozen, pre-trained network, with the record of where its weights came from."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.encoders.backbones.extractor import extractor
from keras_ensembles.layers import batch_rows

_BATCH_SIZE = 8  # The feature maps of this many images stay in the processor's cache.


@dataclasses.dataclass(frozen=True, eq=False)
class FrozenBackbone:
    """A backbone that gives pooled features at several depths.

    Attributes:
        record: What a run's config stores of it: `name`, `repository`, `revision`, `sha256`, the
            image size `side`, and the number of features at each depth, `widths`.
        model: The network, from 0-255 images to a list of features, the deepest last.
    """

    record: dict[str, Any]
    model: keras.Model

    @classmethod
    def load(cls, checkpoint: Checkpoint, input_size: int, size: int, index: int) -> Self:
        """Builds a run's backbone number `index`, which resizes its input to `size`."""
        model = extractor(checkpoint, input_size, size, model_name(index))
        record = {
            "name": checkpoint.name,
            "repository": checkpoint.backbone.repository if checkpoint.revision else None,
            "revision": checkpoint.revision,
            "sha256": checkpoint.sha256,
            "side": size,
            "widths": [output.shape[-1] for output in model.outputs],
        }
        return cls(record, model)

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def description(self) -> str:
        """Names the weights and the image sizes."""
        record, input_size = self.record, self.model.input_shape[1]
        return f"{self.name} {record['sha256'][:12]} at {record['side']} px of {input_size}"

    @property
    def identity(self) -> str:
        """Everything that decides an image's features. It is the key of the feature cache."""
        return f"{self.description} in {self.model.compute_dtype}"

    def compute(self, images: np.ndarray) -> np.ndarray:
        """Returns the features of every depth side by side."""
        batches = (images[rows].astype(np.float32) for rows in batch_rows(len(images), _BATCH_SIZE))
        return np.vstack([np.hstack(self.forward(batch)) for batch in batches])[: len(images)]

    @functools.cached_property
    def forward(self) -> Callable[[tf.Tensor], list[tf.Tensor]]:
        """The model as a traced function.

        An export calls this too. Its weights stay variables, because constants would be copied
        at every step of writing and loading the export.
        """
        model = self.model
        return tf.function(
            lambda images: keras.tree.flatten(model(images)),
            [tf.TensorSpec(model.input_shape)],
            autograph=False,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"record": self.record, "model": self.model}


def model_name(index: int) -> str:
    """Returns the name of a backbone's layer in `ensemble.keras`."""
    return f"backbone_{index}"
