"""`tuned-2` for images: Muon, images that grow, more views, and members made of random patches."""

import dataclasses
from typing import Any

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.recipes import tuned

_STEPS_PER_IMAGE, _MOST_STEPS = 128, 16_000  # Of all members together.
_WIDE_FROM_IMAGES = 1000
_SHRUNK_FROM_SIDE = 24
# A member that is shown fewer images than this cannot yet fit the strong augmentation.
_STRONG_FROM_SHOWN = 24_000
_HURRIED_BELOW_CORE_SECONDS = 1200


def ensemble(data: DataSummary) -> tuple[str, int]:
    model = "compact-7-48" if data.examples >= _WIDE_FROM_IMAGES else "compact-7-32"
    return model, 10 if data.folds else 4


def recipe(model: ModelName | None, data: DataSummary, epochs: int | None) -> Recipe:
    base = tuned.recipe(model, data)
    if model is not None and model.family == "compact":
        steps = tuned.ensemble_steps(data, _STEPS_PER_IMAGE, _MOST_STEPS) / ensemble(data)[1]
        base = dataclasses.replace(
            base,
            epochs=tuned.epochs_of(steps, data, batch_size=64),
            batch_size=64,
            optimizer="muon",
            early_size=0.75 if min(data.shape[:2]) >= _SHRUNK_FROM_SIDE else 1.0,
        )
    strong = (epochs or base.epochs) * tuned.seen(data) >= _STRONG_FROM_SHOWN
    mirror, turn = data.symmetries
    augmentation = AUGMENTATIONS["blended" if strong else "light"]
    return dataclasses.replace(
        base,
        augmentation=dataclasses.replace(augmentation, flip=mirror, turn=turn),
        more_views=("turned" if turn else "zoomed") if strong else "",
    )


def hurried(core_seconds: float) -> dict[str, Any]:
    """Twice the steps, on the smaller network. A narrower one still was worse at every length."""
    short = core_seconds < _HURRIED_BELOW_CORE_SECONDS
    return {"model": "compact-7-32", "batch_size": 32} if short else {}


def solved(data: DataSummary) -> dict[str, str]:
    mirrored = " mirrored" * data.symmetries.mirror
    return {"texture": f"patches 1 128{mirrored}", "layout": f"patches 4 48{mirrored}"}
