"""The two papers' recipes. `docs/departures.md` lists what we chose where they are silent."""

import dataclasses

import pandas as pd

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.tabular.fitting import fit_tabular_encoder
from keras_ensembles.planning.recipes.ensemble_recipe import BaselineFeatures, EnsembleRecipe
from keras_ensembles.planning.recipes.from_pixels import PixelRecipe, inputs_beside_first_image

# Any other data set gets the `standard` augmentation.
_AUGMENTATION_OF_DATASET = {"svhn": "lighting", "stanford_dogs": "color", "digits": "shift"}


class PaperImages(PixelRecipe):
    """The recipe of "On the Effectiveness of Deep Ensembles for Small Data Tasks"."""

    detects_drift = False

    def unsupported_inputs(self, schema: Schema, settings: Settings) -> dict[str, str]:
        return dict.fromkeys(inputs_beside_first_image(schema), "--recipe=paper takes one image")

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        return ("resnet-8-16",), 20

    def network_recipe(
        self, model: ModelName | None, data: DataSummary, epochs: int | None
    ) -> Recipe:
        """A user's own architecture is trained as a ResNet is."""
        per_class = data.examples / data.classes
        epochs = 400 if per_class < 50 else 300 if per_class < 250 else 250
        recipe = Recipe(epochs, AUGMENTATIONS[_AUGMENTATION_OF_DATASET.get(data.name, "standard")])
        if data.name == "stanford_dogs":
            # The 224 px crop from 256 px takes the place of padding.
            unpadded = dataclasses.replace(recipe.augmentation, shift=0.0)
            recipe = dataclasses.replace(recipe, augmentation=unpadded, crop=224 / 256)
        if model is None:
            return recipe
        if model.family in ("vgg", "mlp"):
            return _with_adam(dataclasses.replace(recipe, epochs=epochs // 2))
        if model.family == "resnet" and model.depth >= 26 and data.name == "cifar10":
            return dataclasses.replace(recipe, learning_rate=0.01)
        return recipe


class PaperTables(EnsembleRecipe):
    """The recipe of "Modern Neural Networks Generalize on Small Data Sets"."""

    detects_drift = False
    has_networks = True

    def other_encoders(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> tuple[Encoder, ...]:
        return (fit_tabular_encoder(rows, check_outliers=not dataset.published),)

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        return ("mlp-10-100",), 5

    def network_recipe(
        self, model: ModelName | None, data: DataSummary, epochs: int | None
    ) -> Recipe:
        return _with_adam(Recipe(epochs=200, class_weighting=False))

    def baseline_features(self, examples: Examples) -> BaselineFeatures:
        return BaselineFeatures(examples.inputs, allows_full_forest=True)


def _with_adam(recipe: Recipe) -> Recipe:
    return dataclasses.replace(
        recipe, optimizer="adam", learning_rate=1e-3, weight_decay=0.0, rate_drop_factor=1.0
    )
