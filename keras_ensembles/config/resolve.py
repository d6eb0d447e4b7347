"""Fills what the settings leave open from the named recipe."""

import dataclasses

from keras_ensembles.config import paper, tuned
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipes import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import MemberBuilder, Settings
from keras_ensembles.errors import InputError

_PRESETS = {"paper": paper, "tuned": tuned}
# The settings that replace a recipe's field of the same name.
OVERRIDES = tuple(
    field.name
    for field in dataclasses.fields(Recipe)
    if field.name != "augmentation" and hasattr(Settings, field.name)
)


def resolve_ensemble(settings: Settings, data: DataSummary) -> Settings:
    """Returns the settings with `model` and `members` decided."""
    model, members = _PRESETS[settings.recipe].ensemble(data)
    return dataclasses.replace(
        settings, model=settings.model or model, members=settings.members or members
    )


def resolve_recipe(settings: Settings, model: str | MemberBuilder, data: DataSummary) -> Recipe:
    name = ModelName.parse(model) if isinstance(model, str) else None
    if name is not None:
        name.check_fits(data.shape)
    if data.is_table and settings.augmentation not in (None, "none"):
        raise InputError("--augmentation is for images. Leave it out for a table.")
    recipe: Recipe = _PRESETS[settings.recipe].recipe(name, data)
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
