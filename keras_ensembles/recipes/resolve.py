"""Fills what the settings leave open from the named recipe."""

import dataclasses
import importlib
import logging
import os
from typing import Any

from keras_ensembles.config import machine
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import MemberBuilder, Settings
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

ESTIMATOR_NETWORKS_FROM = 1000
_INLINE_CELLS, _LARGE_CELLS = 1_000_000, 4_000_000
# The settings that replace a recipe's field of the same name.
OVERRIDES = tuple(
    field.name
    for field in dataclasses.fields(Recipe)
    if field.name != "augmentation" and hasattr(Settings, field.name)
)


# The settings that say how networks are built and trained.
_OF_NETWORKS = {"model", "members", "time_limit", "augmentation", *OVERRIDES} - {"class_weighting"}
# Those that mean the same for images under tuned-2 as under tuned.
_OF_ANY_IMAGE_RECIPE = {"time_limit", "augmentation", "epochs", "batch_size", "label_smoothing"}


def named_recipe(settings: Settings) -> Any:
    return importlib.import_module(f"{__package__}.{_name(settings).replace('-', '_')}")


def _name(settings: Settings) -> str:
    return settings.recipe or ("pretrained" if settings.backbone else "tuned")


def resolve_name(settings: Settings, is_table: bool) -> Settings:
    """Returns the settings with `recipe` decided, and refuses those that it has no use for."""
    given = sorted(f"--{key}" for key in _OF_NETWORKS if getattr(settings, key) is not None)
    name = _name(settings)
    if not settings.recipe and name == "tuned":
        # Such flags described the whole ensemble, or its SGD, before tuned-2, and still do.
        older = [flag for flag in given if is_table or flag[2:] not in _OF_ANY_IMAGE_RECIPE]
        name = "tuned" if older and settings.networks else "tuned-2"
        if name == "tuned":
            _log.info("With %s, the recipe is tuned. --recipe=tuned-2 is more accurate.", older[0])
    settings = dataclasses.replace(settings, recipe=name)
    if not settings.networks and not has_solved(settings):
        raise InputError(f"--recipe={name} has only networks. Leave out --nonetworks.")
    if given and not has_networks(settings):
        raise InputError(f"This run of {name} trains no network. Leave out {', '.join(given)}.")
    if settings.loss == "cosine" and has_solved(settings):
        raise InputError(f"--recipe={name} averages probabilities. For --loss=cosine, use tuned.")
    if settings.backbone and name != "pretrained":
        raise InputError(f"--backbone is for --recipe=pretrained. Received: --recipe={name}.")
    return settings


def has_networks(settings: Settings) -> bool:
    return settings.networks and hasattr(named_recipe(settings), "ensemble")


def has_solved(settings: Settings) -> bool:
    return hasattr(named_recipe(settings), "solved")


def weighs_by_folds(settings: Settings, is_table: bool) -> bool:
    """Whether the members need folds. Networks on images do well without the solved members."""
    return has_solved(settings) and (is_table or not has_networks(settings))


def resolve_solved(settings: Settings, data: DataSummary) -> dict[str, tuple[str, Recipe]]:
    """The architecture and the recipe of each kind of member in closed form, by name."""
    if not (weighs_by_folds(settings, data.is_table) or (has_solved(settings) and data.folds)):
        return {}
    if not (settings.flip and AUGMENTATIONS[settings.augmentation or "standard"].flip):
        data = dataclasses.replace(data, symmetries=data.symmetries._replace(mirror=False))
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
    cells = data.examples * data.shape[0] if data.is_table else None
    small = cells is not None and cells <= _INLINE_CELLS
    # Workers would each hold a large table, and on two cores the baseline has the second anyway.
    large = cells is not None and cells > _LARGE_CELLS and machine.core_count() <= 2
    if settings.workers is None and (
        small or (large and has_solved(settings)) or not has_networks(settings)
    ):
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
    recipe = named_recipe(settings).recipe(name, data, settings.epochs)
    augmentation = AUGMENTATIONS.get(settings.augmentation or "", recipe.augmentation)
    if not settings.color:
        augmentation = augmentation.without_color()
    augmentation = dataclasses.replace(augmentation, flip=augmentation.flip and settings.flip)
    given = {key: getattr(settings, key) for key in OVERRIDES if getattr(settings, key) is not None}
    # A member must not be asked about a view that it never saw.
    known = {"zoomed": augmentation.zoom, "turned": augmentation.turn}
    return dataclasses.replace(
        recipe,
        augmentation=augmentation,
        mirrored_view=recipe.mirrored_view and augmentation.flip,
        more_views=recipe.more_views if known.get(recipe.more_views) else "",
        early_size=recipe.early_size if augmentation.trivial else 1.0,
        **given,
    )


def resolve_hurry(settings: Settings, data: DataSummary, workers: int) -> dict[str, Any]:
    """The settings that the recipe changes to suit the time limit. The user's own stay."""
    hurried = getattr(named_recipe(settings), "hurried", None)
    changes = hurried(data, workers * (settings.seconds or 0)) if hurried else {}
    return {key: value for key, value in changes.items() if getattr(settings, key) is None}


def symmetry_note(settings: Settings, recipe: Recipe) -> str | None:
    """What the recipe has learnt from the images, where that departs from the usual."""
    changes, found = recipe.augmentation, []
    if settings.augmentation is None and changes.trivial:
        found += ["have no top or bottom, so they are turned"] * changes.turn
        found += ["differ from their mirrors, so they are not mirrored"] * (
            settings.flip and not changes.flip
        )
    if not found:
        return None
    return f"The images seem to {', and to '.join(found)}. --augmentation=blended overrides that."


def better_recipe(config: dict[str, Any]) -> str | None:
    """A hint after a run from scratch on a folder."""
    if config["encoder"] == "pixels" and os.path.isdir(config["dataset"] or ""):
        return "If you may use outside weights, --recipe=pretrained is likely far more accurate."
    return None


def estimator_networks(settings: Settings, shape: tuple[int, ...]) -> bool:
    """On a small table the networks take most of the time, and cross-validation fits it often."""
    small = len(shape) == 2 and shape[0] < ESTIMATOR_NETWORKS_FROM
    given = any(getattr(settings, key) is not None for key in _OF_NETWORKS)
    return given or not small or settings.recipe not in (None, "tuned-2")
