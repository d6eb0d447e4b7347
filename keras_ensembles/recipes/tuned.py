"""Our own recipes, one for all images and one for all tables. They never read a data set's name."""

import math

from keras_ensembles.config.model_names import ModelName, compact_stride
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe

# Steps of the whole ensemble. The most takes about as long at 32 px as the paper's
# 20 × resnet-8-16 on 500 images.
_STEPS_PER_IMAGE = 240
_MOST_STEPS = 75_000
_AUGMENTATION_SHARE = 0.1  # Of a step at 32 px. It grows with the pixels.


def encoder(is_table: bool) -> tuple[str, dict[str, float]]:
    # Outliers would dominate a small table without a limit, in standard deviations. Ramps let a
    # network react to thresholds, as a tree does.
    return ("columns", {"soft_limit": 3.0, "ramps": 8}) if is_table else ("pixels", {})


def ensemble(data: DataSummary) -> tuple[str, int]:
    # Few members are enough, but cross-fitting needs two per fold to see what averaging gains.
    if data.is_table:
        return "mlp-2-128", 10 if data.folds else 5
    return "compact-7-32", 10 if data.folds else 6


def recipe(model: ModelName | None, data: DataSummary, epochs: int | None = None) -> Recipe:
    return _table_recipe(data) if data.is_table else _image_recipe(data)


def ensemble_steps(data: DataSummary, per_image: float, most: float) -> float:
    """The steps of all members together. `most` is for images of 32 px."""
    side = math.sqrt(data.shape[0] * data.shape[1]) / 32
    stages = (side / compact_stride(data.shape)) ** 2
    step_cost = (1 - _AUGMENTATION_SHARE) * stages + _AUGMENTATION_SHARE * side**2
    # Small images hold less to learn.
    useful = per_image * max(data.examples, 50) * min(side, 1) ** 1.5
    return float(min(useful, most / max(step_cost, 1)))


def _image_recipe(data: DataSummary) -> Recipe:
    steps = ensemble_steps(data, _STEPS_PER_IMAGE, _MOST_STEPS) / ensemble(data)[1]
    return Recipe(
        epochs_of(steps, data, batch_size=32),
        AUGMENTATIONS["blended"],
        learning_rate=0.05,
        weight_decay=5e-3,
        rate_schedule="cosine",
        label_smoothing=0.1,
        mirrored_view=True,
    )


def _table_recipe(data: DataSummary) -> Recipe:
    epochs = min(
        max(100, epochs_of(150, data, batch_size=64)), epochs_of(1200, data, batch_size=64)
    )
    return Recipe(
        max(epochs, 15),
        batch_size=64,
        optimizer="adam",
        learning_rate=3e-3,
        weight_decay=1e-4 + 1 / seen(data),
        rate_schedule="cosine",
        label_smoothing=0.1,
        dropout=0.25,
        class_weighting=False,
    )


def epochs_of(steps: float, data: DataSummary, batch_size: int) -> int:
    return math.ceil(steps / max(seen(data) // batch_size, 1))


def seen(data: DataSummary) -> int:
    """The examples that one member trains on."""
    return data.examples * (data.folds - 1) // data.folds if data.folds else data.examples
