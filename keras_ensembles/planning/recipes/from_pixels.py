"""What the recipes that train on pixels from scratch share."""

from collections.abc import Sequence

import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.images.pixels import PixelEncoder
from keras_ensembles.planning.recipes.ensemble_recipe import BaselineFeatures, EnsembleRecipe

_BASELINE_IMAGE_SIZE = 12


class PixelRecipe(EnsembleRecipe):
    """Its networks take the pixels of the first image input, which is the first block."""

    has_networks = True

    def image_encoder(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> PixelEncoder:
        return PixelEncoder.fit(rows[inputs_for_encoder(dataset.schema, "image")], settings)

    def network_blocks(self, blocks: Sequence[FeatureBlock]) -> tuple[FeatureBlock, ...]:
        return (blocks[0],)

    def baseline_features(self, examples: Examples) -> BaselineFeatures | None:
        """Returns small thumbnails. A full forest would take much of a short time limit."""
        if len(examples.features) > 1:
            return None
        height, width, channels = examples.shape
        shape = min(height, _BASELINE_IMAGE_SIZE), min(width, _BASELINE_IMAGE_SIZE), channels
        thumbnails = resize_images(examples.inputs, shape)
        return BaselineFeatures(thumbnails.reshape(len(thumbnails), -1), allows_full_forest=False)


def inputs_beside_first_image(schema: Schema) -> list[str]:
    first_image = inputs_for_encoder(schema, "image")[0]
    return [name for name in schema.names() if name != first_image]
