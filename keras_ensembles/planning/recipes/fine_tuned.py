"""The `pretrained` recipe with `--fine_tune`, which trains a backbone beside the probes."""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.images.pixels import PIXELS
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.members.networks.pretrained_network import PretrainedNetwork
from keras_ensembles.planning.recipes.pretrained import Pretrained

_BATCH_SIZE = 16
_EPOCHS = 15
_STEP_LIMITS = (100, 1500)  # The epochs give way, to keep a network's steps within these limits.
_LEARNING_RATE = 0.004  # This is relative to the size of each filter's weights.


class FineTuned(Pretrained):
    """Its networks start from the first backbone, and take the pixels of the first image input."""

    has_networks = True

    def image_encoder(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> BackboneEncoder:
        encoder = super().image_encoder(rows, dataset, settings)
        return dataclasses.replace(encoder, fine_tuned_input=encoder.columns[0])

    def network_blocks(self, blocks: Sequence[FeatureBlock]) -> tuple[FeatureBlock, ...]:
        return tuple(block for block in blocks if block.source == PIXELS)

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        """Each fold needs a network that has not seen it."""
        return (), data.folds or 1

    def pretrained_network(
        self, preprocessor: Preprocessor, train: Examples, outputs: int
    ) -> PretrainedNetwork:
        images, (pixels,) = preprocessor.encoders[0], self.network_blocks(preprocessor.blocks)
        assert isinstance(images, BackboneEncoder)
        backbone = images.backbones[0]
        features = train.select(images.blocks_of(pixels.inputs[0], backbone)).inputs
        return PretrainedNetwork.from_backbone(pixels, backbone, features, outputs)

    def network_recipe(
        self, model: ModelName | None, data: DataSummary, epochs: int | None
    ) -> Recipe:
        """The augmentation keeps colours, and flips or rotates only if that keeps the labels."""
        can_flip, can_rotate = data.symmetries
        fewest, most = (data.epochs_for(steps, _BATCH_SIZE) for steps in _STEP_LIMITS)
        return Recipe(
            epochs=epochs or min(max(_EPOCHS, fewest), most),
            augmentation=dataclasses.replace(
                AUGMENTATIONS["light"], flip=can_flip, turn=can_rotate
            ),
            batch_size=_BATCH_SIZE,
            optimizer="adam",
            learning_rate=_LEARNING_RATE,
            weight_decay=0.0,
            rate_schedule="cosine",
            relative_steps=True,
        )
