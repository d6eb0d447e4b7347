"""The default: networks, and members solved in closed form. For a table those are kernels."""

from typing import Any

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.recipes import tuned
from keras_ensembles.recipes import tuned_2_images as images

SOLVING = Recipe(epochs=1, class_weighting=False)


def encoder(is_table: bool) -> tuple[str, dict[str, Any]]:
    kind, options = tuned.encoder(is_table)
    return kind, {**options, "rich": True} if is_table else options


def ensemble(data: DataSummary) -> tuple[str | tuple[str, ...], int]:
    return ("mlp-2-128", max(data.folds, 5)) if data.is_table else images.ensemble(data)


def recipe(model: ModelName | None, data: DataSummary, epochs: int | None = None) -> Recipe:
    return tuned.recipe(model, data) if data.is_table else images.recipe(model, data, epochs)


def hurried(data: DataSummary, core_seconds: float) -> dict[str, Any]:
    return {} if data.is_table else images.hurried(data, core_seconds)


def solved(data: DataSummary) -> dict[str, str]:
    if not data.is_table:
        return images.solved(data)
    columns, ramps = data.parts
    return {
        "Laplace kernel": f"kernel laplace plain 0:{columns.stop}",
        "Gaussian kernel": f"kernel gaussian plain 0:{columns.stop}",
        "learned kernel": f"kernel laplace learned 0:{columns.stop}",
        "forest kernel": f"kernel laplace forest 0:{ramps.stop}",
    }
