"""Fills what the settings leave open from the named recipe."""

import dataclasses
from typing import Any

from keras_ensembles.config import machine
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import MemberBuilder, Settings
from keras_ensembles.ensemble.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.ensemble.recipes.paper import Paper
from keras_ensembles.ensemble.recipes.pretrained import Pretrained
from keras_ensembles.ensemble.recipes.tuned_images import TunedImages
from keras_ensembles.ensemble.recipes.tuned_tables import TunedTables
from keras_ensembles.errors import InputError
from keras_ensembles.members.probes.probe import Probe

# Each recipe for images, and for tables.
ENSEMBLE_RECIPES: dict[str, tuple[EnsembleRecipe, EnsembleRecipe]] = {
    "paper": (Paper(), Paper()),
    "tuned": (TunedImages(), TunedTables()),
    "pretrained": (Pretrained(), Pretrained()),
}
_PRETRAINED_FROM_SIDE = 24
_DEFAULT_FOLDS = 5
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


def ensemble_recipe(settings: Settings, is_table: bool) -> EnsembleRecipe:
    return ENSEMBLE_RECIPES[settings.recipe or "tuned"][is_table]


def network_flags(settings: Settings) -> list[str]:
    return sorted(f"--{key}" for key in _OF_NETWORKS if getattr(settings, key) is not None)


def without_networks(settings: Settings) -> Settings:
    unset: dict[str, Any] = dict.fromkeys(_OF_NETWORKS)
    return dataclasses.replace(settings, networks=True, **unset)


def asks_for_tuned(settings: Settings) -> bool:
    """Whether a flag is given that `pretrained` has no use for."""
    return bool(network_flags(settings)) or not (
        settings.flip and settings.color and settings.networks
    )


def resolve_name(settings: Settings, side: int) -> Settings:
    """Returns the settings with `recipe` decided, and refuses those that it has no use for.

    `side` is the images' own, or 0 for a table.
    """
    asked = "--backbone" if settings.backbone else "--use_names" if settings.use_names else None
    suits = side >= _PRETRAINED_FROM_SIDE and not asks_for_tuned(settings)
    name = settings.recipe or ("pretrained" if asked or suits else "tuned")
    settings = dataclasses.replace(settings, recipe=name)
    if name == "pretrained" and not side:
        raise InputError("--recipe=pretrained is for images. Leave it out for a table.")
    if not settings.networks and not ensemble_recipe(settings, not side).solving:
        raise InputError(f"--recipe={name} has only networks. Leave out --nonetworks.")
    if (given := network_flags(settings)) and not has_networks(settings):
        raise InputError(f"This run of {name} trains no network. Leave out {', '.join(given)}.")
    if asked and name != "pretrained":
        raise InputError(f"{asked} is for --recipe=pretrained. Received: --recipe={name}.")
    return settings


def has_networks(settings: Settings) -> bool:
    return settings.networks and ensemble_recipe(settings, False).has_networks


def resolve_folds(settings: Settings, has_test: bool) -> int:
    """Folds calibrate a run. Only the paper's networks must train on everything, as published."""
    if settings.folds is None:
        return 0 if has_test and settings.recipe == "paper" else _DEFAULT_FOLDS
    if not settings.folds and not has_test:
        raise InputError("Without a test split, --folds=0 leaves nothing to score. Use 2 or more.")
    return settings.folds


def resolve_solved(settings: Settings, data: DataSummary) -> dict[str, tuple[Probe, Recipe]]:
    """Each member in closed form with its recipe, by name.

    They give probabilities, which a cosine cannot be averaged with. Without folds to weigh them
    by, networks on images do better alone.
    """
    named = ensemble_recipe(settings, data.is_table)
    unweighed = not data.folds and not data.is_table and has_networks(settings)
    if not (recipe := named.solving) or settings.loss == "cosine" or unweighed:
        return {}
    if not (settings.flip and AUGMENTATIONS[settings.augmentation or "standard"].flip):
        data = dataclasses.replace(data, symmetries=data.symmetries._replace(mirror=False))
    if settings.class_weighting is not None:
        recipe = dataclasses.replace(recipe, class_weighting=settings.class_weighting)
    return {name: (solver, recipe) for name, solver in named.solved(data).items()}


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
        small or (large and ensemble_recipe(settings, True).solving) or not has_networks(settings)
    ):
        return dataclasses.replace(settings, workers=0)
    return settings


def resolve_ensemble(settings: Settings, data: DataSummary) -> Settings:
    """Returns the settings with `model` and `members` decided. Both are of the networks."""
    if not has_networks(settings):
        return settings
    model, members = ensemble_recipe(settings, data.is_table).networks(data)
    return dataclasses.replace(
        settings, model=settings.model or model, members=settings.members or members
    )


def resolve_recipe(settings: Settings, model: str | MemberBuilder, data: DataSummary) -> Recipe:
    name = ModelName.parse(model) if isinstance(model, str) else None
    if name is not None:
        name.check_fits(data.shape)
    if data.is_table and settings.augmentation not in (None, "none"):
        raise InputError("--augmentation is for images. Leave it out for a table.")
    recipe = ensemble_recipe(settings, data.is_table).training(name, data, settings.epochs)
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


def estimator_networks(settings: Settings, shape: tuple[int, ...]) -> bool:
    """On a small table the networks take most of the time, and cross-validation fits it often."""
    small = len(shape) == 2 and shape[0] < ESTIMATOR_NETWORKS_FROM
    return bool(network_flags(settings)) or not small or settings.recipe not in (None, "tuned")
