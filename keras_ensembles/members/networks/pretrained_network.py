"""A member that fine-tunes a pre-trained backbone, with a new dense layer on its features."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import keras
import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.members.member import MemberJob
from keras_ensembles.members.networks.architectures import build_network
from keras_ensembles.members.networks.network_member import NetworkMember

# This share of the mean standard deviation is added to each, so that a feature that hardly varies
# is not amplified.
_STD_FLOOR = 0.2
_STANDARDISATION = "standardisation"


@dataclasses.dataclass(frozen=True)
class PretrainedNetwork(NetworkMember):
    """A network that starts from given weights. Its block is pixels with a mean of zero.

    Attributes:
        initial_weights: The weights that training starts from.
        backbone_identity: Names the backbone and its weights. It stands for the architecture in
            the store key, since the layers' names differ from call to call.
    """

    initial_weights: Sequence[np.ndarray] = dataclasses.field(compare=False, repr=False)
    backbone_identity: str

    @property
    def identity(self) -> str:
        return self.backbone_identity

    @classmethod
    def from_backbone(
        cls, pixels: FeatureBlock, backbone: FrozenBackbone, features: np.ndarray, outputs: int
    ) -> Self:
        """Adds a dense layer of zeros to a copy of the backbone, and makes all of it trainable.

        Args:
            pixels: The block of images that the member takes.
            backbone: The backbone to copy.
            features: The backbone's features of some images. They set the standardisation that
                comes before the dense layer.
            outputs: The number of logits.
        """
        copy = keras.models.clone_model(backbone.model)
        copy.set_weights(backbone.model.get_weights())
        for layer in copy.layers:
            # Batch norms keep their statistics, which small batches would spoil. In the
            # built-in backbones, one only adds a constant.
            layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
        std = features.std(axis=0)
        scale = 1 / (std + _STD_FLOOR * (std.mean() or 1.0))
        offset = -features.mean(axis=0) * scale

        images = keras.Input(pixels.shape)
        x = keras.layers.Concatenate()(
            keras.tree.flatten(copy(keras.layers.Rescaling(255)(images)))
        )
        x = keras.layers.Rescaling(scale.tolist(), offset.tolist(), name=_STANDARDISATION)(x)
        model = keras.Model(images, keras.layers.Dense(outputs, kernel_initializer="zeros")(x))
        return cls((pixels,), model.to_json(), model.get_weights(), backbone.identity)

    def initial_model(self, job: MemberJob) -> keras.Model:
        model = build_network(job.network)
        model.set_weights(self.initial_weights)
        return model


def split_head(model: keras.Model) -> tuple[keras.Model, keras.Model]:
    """Returns a trained `PretrainedNetwork`'s backbone, and a model from its features to logits."""
    backbone = next(layer for layer in model.layers if isinstance(layer, keras.Model))
    return backbone, keras.Model(model.get_layer(_STANDARDISATION).input, model.output)
