"""Fills what the settings leave open from the named recipe."""

import dataclasses
import importlib
import os
from typing import Any

from keras_ensembles.config import machine
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import MemberBuilder, Settings
from keras_ensembles.errors import InputError

_INLINE_CELLS = 1_000_000
# The settings that replace a recipe's field of the same name.
OVERRIDES = tuple(
    field.name
    for field in dataclasses.fields(Recipe)
    if field.name != "augmentation" and hasattr(Settings, field.name)
)


# The settings that say how networks are built and trained.
_OF_NETWORKS = {"model", "members", "time_limit", "augmentation", *OVERRIDES} - {"class_weighting"}


def named_recipe(settings: Settings) -> Any:
    return importlib.import_module(f"{__package__}.{settings.recipe or 'tuned'}".replace("-", "_"))


def resolve_name(settings: Settings, is_table: bool) -> Settings:
    """Returns the settings with `recipe` decided, and refuses those that it has no use for."""
    name = settings.recipe or ("pretrained" if settings.backbone else "tuned")
    settings = dataclasses.replace(settings, recipe=name)
    given = sorted(f"--{key}" for key in _OF_NETWORKS if getattr(settings, key) is not None)
    if given and not has_networks(settings):
        raise InputError(f"--recipe={name} trains no network. Leave out {', '.join(given)}.")
    if settings.backbone and name != "pretrained":
        raise InputError(f"--backbone is for --recipe=pretrained. Received: --recipe={name}.")
    return settings


def has_networks(settings: Settings) -> bool:
    return hasattr(named_recipe(settings), "ensemble")


def has_solved(settings: Settings) -> bool:
    return hasattr(named_recipe(settings), "solved")


def resolve_solved(settings: Settings, data: DataSummary) -> dict[str, tuple[str, Recipe]]:
    """The architecture and the recipe of each kind of member in closed form, by name."""
    if not has_solved(settings):
        return {}
    named = named_recipe(settings)
    recipe = named.SOLVING
    if settings.class_weighting is not None:
        recipe = dataclasses.replace(recipe, class_weighting=settings.class_weighting)
    return {name: (architecture, recipe) for name, architecture in named.solved(data).items()}


def resolve_precision(settings: Settings, data: DataSummary) -> str:
    """Only convolutions run in bfloat16, so a table's members are the same on every processor."""
    return "float32" if data.is_table else machine.resolve_precision(settings.precision)


def resolve_workers(settings: Settings, data: DataSummary) -> Settings:
    """A small table is trained before a new process would have imported TensorFlow."""
    small = data.is_table and data.examples * data.shape[0] <= _INLINE_CELLS
    if settings.workers is None and (small or not has_networks(settings)):
        return dataclasses.replace(settings, workers=0)
    return settings


def resolve_ensemble(settings: Settings, data: DataSummary) -> Settings:
    """Returns the settings with `model` and `members` decided. Both are of the networks."""
    if not has_networks(settings):
        return settings
    model, members = named_recipe(settings).ensemble(data)
    return dataclasses.replace(
        settings, model=settings.model or model, members=settings.members or members
    )


def resolve_recipe(settings: Settings, model: str | MemberBuilder, data: DataSummary) -> Recipe:
    name = ModelName.parse(model) if isinstance(model, str) else None
    if name is not None:
        name.check_fits(data.shape)
    if data.is_table and settings.augmentation not in (None, "none"):
        raise InputError("--augmentation is for images. Leave it out for a table.")
    recipe = named_recipe(settings).recipe(name, data)
    augmentation = AUGMENTATIONS.get(settings.augmentation or "", recipe.augmentation)
    if not settings.color:
        augmentation = augmentation.without_color()
    augmentation = dataclasses.replace(augmentation, flip=augmentation.flip and settings.flip)
    given = {key: getattr(settings, key) for key in OVERRIDES if getattr(settings, key) is not None}
    # A member that never saw a mirror image must not be asked about one.
    mirrored_view = recipe.mirrored_view and augmentation.flip
    return dataclasses.replace(
        recipe, augmentation=augmentation, mirrored_view=mirrored_view, **given
    )


def better_recipe(config: dict[str, Any]) -> str | None:
    """A hint after a run from scratch on a user's own image files."""
    source = config["dataset"] or ""
    if config["encoder"] == "pixels" and os.path.isabs(source) and not source.endswith(".npz"):
        return "If you may use outside weights, --recipe=pretrained is likely far more accurate."
    return None
