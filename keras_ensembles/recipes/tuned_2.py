"""The default for tables: the tuned networks, and kernel members solved in closed form."""

from typing import Any

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.recipes import tuned

SOLVING = Recipe(epochs=1, class_weighting=False)


def encoder(is_table: bool) -> tuple[str, dict[str, Any]]:
    kind, options = tuned.encoder(is_table)
    return kind, {**options, "rich": True} if is_table else options


def ensemble(data: DataSummary) -> tuple[str, int]:
    return "mlp-2-128", max(data.folds, 5)


def recipe(model: ModelName | None, data: DataSummary) -> Recipe:
    return tuned.recipe(model, data)


def solved(data: DataSummary) -> dict[str, str]:
    columns, ramps = data.parts
    return {
        "Laplace kernel": f"kernel laplace plain 0:{columns.stop}",
        "Gaussian kernel": f"kernel gaussian plain 0:{columns.stop}",
        "learned kernel": f"kernel laplace learned 0:{columns.stop}",
        "forest kernel": f"kernel laplace forest 0:{ramps.stop}",
    }
