"""Our own recipes, one for all images and one for all tables. They never read a data set's name."""

import math

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipes import AUGMENTATIONS, DataSummary, Recipe

TABLE_SOFT_LIMIT = 3.0  # Standard deviations. Outliers would otherwise dominate a small table.


def ensemble(data: DataSummary) -> tuple[str, int]:
    """The model and the number of members, unless the user names others."""
    return ("mlp-2-128", 10) if data.is_table else ("compact-7-32", 5)


def recipe(model: ModelName | None, data: DataSummary) -> Recipe:
    if data.is_table:
        return Recipe(
            _epochs(1000, data.examples, 64),
            batch_size=64,
            optimizer="adam",
            learning_rate=3e-3,
            rate_schedule="cosine",
            label_smoothing=0.1,
            dropout=0.1,
            class_weighting=False,
        )
    return Recipe(
        _epochs(4000, data.examples, 32),
        AUGMENTATIONS["trivial_zoom"],
        learning_rate=0.05,
        weight_decay=5e-3,
        rate_schedule="cosine",
        label_smoothing=0.2,
        mirrored_view=True,
    )


def _epochs(steps: float, examples: int, batch_size: int) -> int:
    return math.ceil(steps / max(examples // batch_size, 1))
