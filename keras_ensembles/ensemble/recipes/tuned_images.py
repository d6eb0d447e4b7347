"""`tuned` for images: Muon, images that grow, more views, and members made of random patches."""

import dataclasses
import math
from typing import Any

from keras_ensembles.config.model_names import COMPACT_FAMILIES, ModelName, compact_stride
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.pixels import Pixels
from keras_ensembles.ensemble.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.members.probes.patches import Patches
from keras_ensembles.members.probes.probe import Probe

# Of all members together: the steps for each image, and the most at 32 px.
_MUON_STEPS, _SGD_STEPS = (128, 16_000), (240, 75_000)
_AUGMENTATION_SHARE = 0.1  # Of a step at 32 px. It grows with the pixels.
_WIDE_FROM_IMAGES = 1000
_SHRUNK_FROM_SIDE = 24
# A member that is shown fewer images than this cannot yet fit the strong augmentation.
_STRONG_FROM_SHOWN = 24_000
_SMALL_BELOW_CORE_SECONDS, _ONE_NETWORK_BELOW_CORE_SECONDS = 1200, 200


class TunedImages(EnsembleRecipe):
    has_networks, solving = True, Recipe(epochs=1, class_weighting=False)

    def encoder(self, raw: Any, dataset: Dataset, settings: Settings) -> Encoder:
        return Pixels.fit(raw, dataset, settings)

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        # Few members are enough, but cross-fitting needs two per fold to see what averaging gains.
        width = 48 if data.examples >= _WIDE_FROM_IMAGES else 32
        return _models(data, width), 10 if data.folds else 4

    def training(self, model: ModelName | None, data: DataSummary, epochs: int | None) -> Recipe:
        """Muon was tuned on the compact families. Other networks get SGD, for longer."""
        muon = model is not None and model.family in COMPACT_FAMILIES
        batch_size, members = 64 if muon else 32, 10 if data.folds else 4 if muon else 6
        own = data.epochs_of(
            _steps(data, *_MUON_STEPS if muon else _SGD_STEPS) / members, batch_size
        )
        strong = (epochs or own) * data.seen >= _STRONG_FROM_SHOWN
        augmentation, (mirror, turn) = (
            AUGMENTATIONS["blended" if strong else "light"],
            data.symmetries,
        )
        return Recipe(
            own,
            dataclasses.replace(augmentation, flip=mirror, turn=turn),
            batch_size=batch_size,
            optimizer="muon" if muon else "sgd",
            learning_rate=0.05,
            weight_decay=5e-3,
            rate_schedule="cosine",
            label_smoothing=0.1,
            mirrored_view=True,
            more_views=("turned" if turn else "zoomed") if strong else "",
            early_size=0.75 if muon and _can_shrink(data) else 1.0,
        )

    def solved(self, data: DataSummary) -> dict[str, Probe]:
        mirror = data.symmetries.mirror
        return {"texture": Patches(1, 128, mirror), "layout": Patches(4, 48, mirror)}

    def under_time_limit(self, data: DataSummary, core_seconds: float) -> dict[str, Any]:
        """Twice the steps, on the smaller networks. Narrower still was worse at every length."""
        if core_seconds >= _SMALL_BELOW_CORE_SECONDS:
            return {}
        # Tracing a second network would take much of a very short run, so the quicker goes alone.
        first = -1 if core_seconds < _ONE_NETWORK_BELOW_CORE_SECONDS else 0
        return {"model": _models(data, 32)[first:], "batch_size": 32}


def _steps(data: DataSummary, per_image: float, most: float) -> float:
    side = math.sqrt(data.shape[0] * data.shape[1]) / 32
    stages = (side / compact_stride(data.shape)) ** 2
    step_cost = (1 - _AUGMENTATION_SHARE) * stages + _AUGMENTATION_SHARE * side**2
    # Small images hold less to learn.
    useful = per_image * max(data.examples, 50) * min(side, 1) ** 1.5
    return float(min(useful, most / max(step_cost, 1)))


def _models(data: DataSummary, width: int) -> tuple[str, ...]:
    """Two stems in turn, since members that see differently gain more from each other."""
    families = COMPACT_FAMILIES if _can_shrink(data) else ("compact",)
    return tuple(f"{family}-7-{width}" for family in families)


def _can_shrink(data: DataSummary) -> bool:
    return min(data.shape[:2]) >= _SHRUNK_FROM_SIDE
