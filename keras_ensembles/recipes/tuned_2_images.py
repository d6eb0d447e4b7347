"""`tuned-2` for images: Muon, images that grow, more views, and members made of random patches."""

import dataclasses
from typing import Any

from keras_ensembles.config.model_names import COMPACT_FAMILIES, ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.recipes import tuned

_STEPS_PER_IMAGE, _MOST_STEPS = 128, 16_000  # Of all members together.
_WIDE_FROM_IMAGES = 1000
_SHRUNK_FROM_SIDE = 24
# A member that is shown fewer images than this cannot yet fit the strong augmentation.
_STRONG_FROM_SHOWN = 24_000
_HURRIED_BELOW_CORE_SECONDS, _ONE_NETWORK_BELOW_CORE_SECONDS = 1200, 200


def ensemble(data: DataSummary) -> tuple[tuple[str, ...], int]:
    width = 48 if data.examples >= _WIDE_FROM_IMAGES else 32
    return _networks(data, width), 10 if data.folds else 4


def recipe(model: ModelName | None, data: DataSummary, epochs: int | None) -> Recipe:
    base = tuned.recipe(model, data)
    if model is not None and model.family in COMPACT_FAMILIES:
        steps = tuned.ensemble_steps(data, _STEPS_PER_IMAGE, _MOST_STEPS) / ensemble(data)[1]
        base = dataclasses.replace(
            base,
            epochs=tuned.epochs_of(steps, data, batch_size=64),
            batch_size=64,
            optimizer="muon",
            early_size=0.75 if _can_shrink(data) else 1.0,
        )
    strong = (epochs or base.epochs) * tuned.seen(data) >= _STRONG_FROM_SHOWN
    mirror, turn = data.symmetries
    augmentation = AUGMENTATIONS["blended" if strong else "light"]
    return dataclasses.replace(
        base,
        augmentation=dataclasses.replace(augmentation, flip=mirror, turn=turn),
        more_views=("turned" if turn else "zoomed") if strong else "",
    )


def hurried(data: DataSummary, core_seconds: float) -> dict[str, Any]:
    """Twice the steps, on the smaller networks. A narrower one still was worse at every length."""
    if core_seconds >= _HURRIED_BELOW_CORE_SECONDS:
        return {}
    # Tracing a second network would take much of a very short run, so the quicker one goes alone.
    first = -1 if core_seconds < _ONE_NETWORK_BELOW_CORE_SECONDS else 0
    return {"model": _networks(data, 32)[first:], "batch_size": 32}


def solved(data: DataSummary) -> dict[str, str]:
    mirrored = " mirrored" * data.symmetries.mirror
    return {"texture": f"patches 1 128{mirrored}", "layout": f"patches 4 48{mirrored}"}


def _networks(data: DataSummary, width: int) -> tuple[str, ...]:
    """Two stems in turn, since members that see differently gain more from each other."""
    families = COMPACT_FAMILIES if _can_shrink(data) else ("compact",)
    return tuple(f"{family}-7-{width}" for family in families)


def _can_shrink(data: DataSummary) -> bool:
    return min(data.shape[:2]) >= _SHRUNK_FROM_SIDE
