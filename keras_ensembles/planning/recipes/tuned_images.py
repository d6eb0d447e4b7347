"""The `tuned` recipe for images: Muon, progressive resizing, and probes on random patches."""

import dataclasses
import math
from typing import NamedTuple

import pandas as pd

from keras_ensembles.config.model_names import COMPACT_FAMILIES, ModelName, compact_stride
from keras_ensembles.config.plan import TimeLimitChoice
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.images.pixels import PIXELS
from keras_ensembles.encoders.tabular.encoder import COLUMNS
from keras_ensembles.members.probes.joint_patches import JointPatches
from keras_ensembles.members.probes.patches import Patches
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.planning.recipes.from_pixels import PixelRecipe, inputs_beside_first_image
from keras_ensembles.planning.recipes.tuned_tables import (
    fit_table_encoders,
    table_probes,
    text_blocks,
)


class _StepBudget(NamedTuple):
    """The training steps of all the networks together."""

    per_image: int
    at_most: int  # This limit is for images of 32 px, and is lower for larger ones.


_MUON_STEPS = _StepBudget(128, 16_000)
_SGD_STEPS = _StepBudget(240, 75_000)
_AUGMENTATION_COST = 0.1  # This share of a step at 32 px is augmentation, which grows with size.
_MIN_IMAGES_FOR_WIDE = 1000
_MIN_SIZE_FOR_RESIZING = 24
# A network that is shown fewer images than this in all cannot fit the strong augmentation.
_MIN_SHOWN_FOR_STRONG_AUGMENTATION = 24_000
_MIN_CORE_SECONDS_FOR_DEFAULTS = 1200
_MIN_CORE_SECONDS_FOR_TWO_FAMILIES = 200


class TunedImages(PixelRecipe):
    probe_recipe = Recipe(epochs=1, class_weighting=False)

    def unsupported_inputs(self, schema: Schema, settings: Settings) -> dict[str, str]:
        """Only probes take the other inputs, and the cosine loss allows no probes."""
        if settings.loss != "cosine":
            return {}
        return dict.fromkeys(inputs_beside_first_image(schema), "--loss=cosine takes one image")

    def optional_inputs(self, schema: Schema) -> list[str]:
        return inputs_beside_first_image(schema)

    def other_encoders(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> tuple[Encoder, ...]:
        return fit_table_encoders(rows, dataset, settings)

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        # Four networks are enough, but measuring what averaging gains takes two in each fold.
        width = 48 if data.examples >= _MIN_IMAGES_FOR_WIDE else 32
        return _architectures(data, width), 10 if data.folds else 4

    def network_recipe(
        self, model: ModelName | None, data: DataSummary, epochs: int | None
    ) -> Recipe:
        """Muon was tuned on the compact families. Other networks get SGD, for more steps."""
        use_muon = model is not None and model.family in COMPACT_FAMILIES
        batch_size = 64 if use_muon else 32
        members = 10 if data.folds else 4 if use_muon else 6
        steps = _total_steps(data, _MUON_STEPS if use_muon else _SGD_STEPS) / members
        default_epochs = data.epochs_for(steps, batch_size)
        images_shown = (epochs or default_epochs) * data.examples_per_network
        is_strong = images_shown >= _MIN_SHOWN_FOR_STRONG_AUGMENTATION
        can_flip, can_rotate = data.symmetries
        augmentation = AUGMENTATIONS["blended" if is_strong else "light"]
        return Recipe(
            default_epochs,
            dataclasses.replace(augmentation, flip=can_flip, turn=can_rotate),
            batch_size=batch_size,
            optimizer="muon" if use_muon else "sgd",
            learning_rate=0.05,
            weight_decay=5e-3,
            rate_schedule="cosine",
            label_smoothing=0.1,
            mirrored_view=True,
            more_views=("turned" if can_rotate else "zoomed") if is_strong else "",
            early_size=0.75 if use_muon and _is_resizable(data) else 1.0,
        )

    def probes(self, data: DataSummary) -> dict[str, Probe]:
        probes: dict[str, Probe] = {}
        images, mirrored = data.blocks_from(PIXELS), data.symmetries.mirror
        for block in images:
            suffix = f" of {block.inputs[0]}" if len(images) > 1 else ""
            probes[f"texture{suffix}"] = Patches((block,), grid=1, count=128, mirrored=mirrored)
            probes[f"layout{suffix}"] = Patches((block,), grid=4, count=48, mirrored=mirrored)
        if len(data.blocks) > 1:
            # Averaging members that each see one input cannot combine what the inputs say.
            blocks = (*images, *data.blocks_from(COLUMNS), *text_blocks(data))
            probes["all inputs, linear"] = JointPatches(blocks, use_kernel=False, mirrored=mirrored)
            probes["all inputs, kernel"] = JointPatches(blocks, use_kernel=True, mirrored=mirrored)
        return probes | table_probes(data)

    def settings_for_time_limit(self, data: DataSummary, core_seconds: float) -> TimeLimitChoice:
        """Doubles the steps, on the narrower networks. Narrower still was worse at every length."""
        if core_seconds >= _MIN_CORE_SECONDS_FOR_DEFAULTS:
            return {}
        architectures = _architectures(data, 32)
        if core_seconds < _MIN_CORE_SECONDS_FOR_TWO_FAMILIES:
            # Tracing a second network would take much of the time, so the quicker one goes alone.
            architectures = architectures[-1:]
        return {"model": architectures, "batch_size": 32}


def _total_steps(data: DataSummary, budget: _StepBudget) -> float:
    relative_size = math.sqrt(data.shape[0] * data.shape[1]) / 32
    network_cost = (relative_size / compact_stride(data.shape)) ** 2
    step_cost = (1 - _AUGMENTATION_COST) * network_cost + _AUGMENTATION_COST * relative_size**2
    # Small images hold less to learn, and so need fewer steps.
    useful_steps = budget.per_image * max(data.examples, 50) * min(relative_size, 1) ** 1.5
    return float(min(useful_steps, budget.at_most / max(step_cost, 1)))


def _architectures(data: DataSummary, width: int) -> tuple[str, ...]:
    """Alternates two stems, since diverse members gain more from averaging."""
    families = COMPACT_FAMILIES if _is_resizable(data) else ("compact",)
    return tuple(f"{family}-7-{width}" for family in families)


def _is_resizable(data: DataSummary) -> bool:
    return min(data.shape[:2]) >= _MIN_SIZE_FOR_RESIZING
