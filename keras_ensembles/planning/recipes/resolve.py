"""Chooses a run's recipe, and fills from it whatever the settings leave open."""

import dataclasses
from typing import NamedTuple

from keras_ensembles.aliases import Keywords
from keras_ensembles.config import machine
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.plan import ASKED
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import MemberBuilder, Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.schema import SIGNAL, SOUND, Schema
from keras_ensembles.errors import InputError
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.planning.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.planning.recipes.fine_tuned import FineTuned
from keras_ensembles.planning.recipes.paper import PaperImages, PaperTables
from keras_ensembles.planning.recipes.pretrained import Pretrained
from keras_ensembles.planning.recipes.tuned_images import TunedImages
from keras_ensembles.planning.recipes.tuned_tables import TunedTables


class _Variants(NamedTuple):
    with_images: EnsembleRecipe
    without_images: EnsembleRecipe | None


ENSEMBLE_RECIPES = {
    "paper": _Variants(PaperImages(), PaperTables()),
    "tuned": _Variants(TunedImages(), TunedTables()),
    "pretrained": _Variants(Pretrained(), None),
}
_FINE_TUNED = _Variants(FineTuned(), None)  # This takes the place of `pretrained`.

# The settings that replace the field of the same name in a network's training recipe.
OVERRIDES = tuple(
    field.name
    for field in dataclasses.fields(Recipe)
    if field.name != "augmentation" and hasattr(Settings, field.name)
)
# The settings that say how networks are built and trained.
_NETWORK_SETTINGS = {"model", "members", "time_limit", "augmentation", *OVERRIDES}
_NETWORK_SETTINGS -= {"class_weighting"}
_PRETRAINED_SETTINGS = ("backbone", "fine_tune", "use_names", "patches", "max_size")

_MIN_IMAGE_SIZE_FOR_PRETRAINED = 24
_DEFAULT_FOLDS = 5
MIN_ROWS_FOR_ESTIMATOR_NETWORKS = 1000
_MAX_CELLS_IN_PROCESS = 1_000_000
_MIN_CELLS_OF_LARGE_TABLE = 4_000_000


def ensemble_recipe(settings: Settings, data: Schema | DataSummary) -> EnsembleRecipe:
    """Returns the variant of the settings' recipe that suits these inputs."""
    variants = _variants(settings)
    has_images = inputs_for_encoder(data, "image") if isinstance(data, Schema) else _is_pixels(data)
    return variants.with_images if has_images else variants.without_images or variants.with_images


def resolve_image_size(settings: Settings, original_size: int) -> int | None:
    """Returns the size at which the run's recipe wants images of this size to be read."""
    settings = _with_recipe_name(settings, original_size)
    return _variants(settings).with_images.image_size(settings, original_size)


def resolve_settings(settings: Settings, dataset: Dataset) -> Settings:
    """Returns the settings with `recipe` decided, and refuses those that it has no use for."""
    settings = _with_recipe_name(settings, dataset.image_size)
    has_recordings = bool(dataset.schema.names(SOUND, SIGNAL))
    if has_recordings and (settings.recipe == "paper" or settings.target == "anomaly"):
        unusable = ["--recipe=paper"] if settings.recipe == "paper" else network_flags(settings)
        if unusable:
            raise InputError(f"Leave out {', '.join(unusable)}, which these recordings cannot use.")
    is_wide = has_recordings or inputs_for_encoder(dataset.schema, "text")
    if is_wide and not dataset.image_size and not network_flags(settings):
        # The thousands of features of a text or a recording would make networks slow.
        return dataclasses.replace(settings, networks=False)
    return settings


def _with_recipe_name(settings: Settings, image_size: int) -> Settings:
    """`image_size` is the images' original size, or 0 if there are none."""
    flag = next((f"--{name}" for name in _PRETRAINED_SETTINGS if getattr(settings, name)), None)
    if settings.target == "anomaly" and image_size:
        if settings.patches is False:
            raise InputError("--target=anomaly compares patches. Leave out --nopatches.")
        flag, settings = "--target=anomaly", dataclasses.replace(settings, patches=True)
    is_suited = image_size >= _MIN_IMAGE_SIZE_FOR_PRETRAINED and not asks_for_networks(settings)
    name = settings.recipe or ("pretrained" if flag or is_suited else "tuned")
    settings = dataclasses.replace(settings, recipe=name)
    _check_fine_tuning(settings)
    variants = _variants(settings)
    recipe = variants.with_images if image_size else variants.without_images
    if recipe is None:
        raise InputError(f"{flag or f'--recipe={name}'} is for images. Leave it out for a table.")
    if not settings.networks and not recipe.probe_recipe:
        raise InputError(f"--recipe={name} has only networks. Leave out --nonetworks.")
    if (flags := network_flags(settings)) and not has_networks(settings):
        message = f"This run of {name} trains no network. Leave out {', '.join(flags)}"
        alternative = ", or pass --recipe=tuned to train networks from scratch, or --fine_tune"
        raise InputError(f"{message}{'' if recipe.has_networks else alternative}.")
    if flag and name != "pretrained":
        raise InputError(f"{flag} is for --recipe=pretrained. Received: --recipe={name}.")
    return settings


def recipe_reason(asked: Settings, image_size: int) -> str:
    """Says why `resolve_settings` gives its recipe. `image_size` is 0 without images."""
    if asked.recipe:
        return ASKED
    if not image_size:
        return "It is the default for tables, texts and recordings."
    if _with_recipe_name(asked, image_size).recipe == "pretrained":
        return "Pre-trained backbones are the most accurate on images."
    if asks_for_networks(asked):
        return "--model and --members ask for networks that are trained from scratch."
    return "The images are too small for pre-trained backbones."


def _variants(settings: Settings) -> _Variants:
    if settings.fine_tune and settings.recipe == "pretrained":
        return _FINE_TUNED
    return ENSEMBLE_RECIPES[settings.recipe or "tuned"]


def _check_fine_tuning(settings: Settings) -> None:
    conflicts = {
        "--model, whose networks start from random weights": settings.model,
        "--nonetworks": not settings.networks,
        "--max_size, which counts frozen backbones only": settings.max_size,
        "--target=anomaly, which has no labels to learn from": settings.target == "anomaly",
    }
    if settings.fine_tune and (conflict := next(filter(conflicts.get, conflicts), None)):
        raise InputError(f"--fine_tune does not go with {conflict}. Leave out one of the two.")


def asks_for_networks(settings: Settings) -> bool:
    """Returns whether `--model` or `--members` is given. No other flag changes the recipe."""
    return settings.model is not None or settings.members is not None


def network_flags(settings: Settings) -> list[str]:
    """Returns the given flags that apply only to networks."""
    return sorted(f"--{key}" for key in _NETWORK_SETTINGS if getattr(settings, key) is not None)


def without_network_flags(settings: Settings) -> Settings:
    unset: Keywords = dict.fromkeys(_NETWORK_SETTINGS)
    return dataclasses.replace(settings, networks=True, **unset)


def has_networks(settings: Settings) -> bool:
    return settings.networks and _variants(settings).with_images.has_networks


def resolve_folds(settings: Settings, has_test: bool) -> int:
    """Folds calibrate a run. Only the paper's networks must train on everything, as published."""
    if settings.folds is None:
        return 0 if has_test and settings.recipe == "paper" else _DEFAULT_FOLDS
    if not settings.folds and not has_test:
        raise InputError("Without a test split, --folds=0 leaves nothing to score. Use 2 or more.")
    return settings.folds


def resolve_probes(settings: Settings, data: DataSummary) -> dict[str, tuple[Probe, Recipe]]:
    """Returns each probe with its training recipe, by name.

    Probes give probabilities, which cannot be averaged with cosines. And without folds from which
    to weight the probes, networks on images do better alone.
    """
    named_recipe = ensemble_recipe(settings, data)
    recipe = named_recipe.probe_recipe
    networks_do_better = not data.folds and _is_pixels(data) and has_networks(settings)
    if not recipe or settings.loss == "cosine" or networks_do_better:
        return {}
    if not (settings.flip and AUGMENTATIONS[settings.augmentation or "standard"].flip):
        data = dataclasses.replace(data, symmetries=data.symmetries._replace(mirror=False))
    if settings.class_weighting is not None:
        recipe = dataclasses.replace(recipe, class_weighting=settings.class_weighting)
    return {name: (probe, recipe) for name, probe in named_recipe.probes(data).items()}


def resolve_precision(settings: Settings, data: DataSummary) -> str:
    """Only convolutions run in bfloat16, so other members are the same on every processor."""
    # A backbone is fine-tuned in the precision that its features are computed in.
    uses_setting = _is_pixels(data) and not settings.fine_tune
    return machine.resolve_precision(settings.precision) if uses_setting else "float32"


def resolve_workers(settings: Settings, data: DataSummary) -> Settings:
    """Returns the settings with `workers=0` where worker processes would not pay."""
    in_process = not has_networks(settings)
    if not _is_pixels(data):
        cells = data.examples * data.shape[0]
        # A small table is trained before a new process would have imported TensorFlow.
        in_process |= cells <= _MAX_CELLS_IN_PROCESS
        # Each worker would hold a large table, and on two cores the baseline has the second.
        if cells > _MIN_CELLS_OF_LARGE_TABLE and machine.core_count() <= 2:
            in_process |= ensemble_recipe(settings, data).probe_recipe is not None
    if settings.workers is None and in_process:
        return dataclasses.replace(settings, workers=0)
    return settings


def resolve_ensemble(settings: Settings, data: DataSummary) -> Settings:
    """Returns the settings with the networks' `model` and `members` decided."""
    if not has_networks(settings):
        return settings
    model, members = ensemble_recipe(settings, data).networks(data)
    return dataclasses.replace(
        settings, model=settings.model or model, members=settings.members or members
    )


def resolve_recipe(
    settings: Settings, model: str | MemberBuilder | None, data: DataSummary
) -> Recipe:
    """Returns how one network is trained: the named recipe's choice, with the user's overrides."""
    name = ModelName.parse(model) if isinstance(model, str) else None
    if name is not None:
        name.check_fits(data.shape)
    if not _is_pixels(data) and settings.augmentation not in (None, "none"):
        raise InputError("--augmentation is for images. Leave it out for a table.")
    recipe = ensemble_recipe(settings, data).network_recipe(name, data, settings.epochs)
    augmentation = AUGMENTATIONS.get(settings.augmentation or "", recipe.augmentation)
    if not settings.color:
        augmentation = augmentation.without_color()
    augmentation = dataclasses.replace(augmentation, flip=augmentation.flip and settings.flip)
    overrides = {key: value for key in OVERRIDES if (value := getattr(settings, key)) is not None}
    # Test-time augmentation may use only the kinds of view that the network was trained on.
    was_trained_on = {"zoomed": augmentation.zoom, "turned": augmentation.turn}
    return dataclasses.replace(
        recipe,
        augmentation=augmentation,
        mirrored_view=recipe.mirrored_view and augmentation.flip,
        more_views=recipe.more_views if was_trained_on.get(recipe.more_views) else "",
        early_size=recipe.early_size if augmentation.trivial else 1.0,
        **overrides,
    )


def symmetry_note(settings: Settings, recipe: Recipe) -> str | None:
    """Returns a message if the images' symmetries changed the usual augmentation."""
    augmentation, findings = recipe.augmentation, []
    if settings.augmentation is not None or not augmentation.trivial:
        return None
    if augmentation.turn:
        findings.append("have no top or bottom, so they are rotated")
    if settings.flip and not augmentation.flip:
        findings.append("differ from their mirror images, so they are not flipped")
    if not findings:
        return None
    return (
        f"The images seem to {', and to '.join(findings)}. --augmentation=blended overrides that."
    )


def estimator_trains_networks(settings: Settings, shape: tuple[int, ...]) -> bool:
    """On a small table the networks take most of the time, and a grid search fits it often."""
    is_small_table = len(shape) == 2 and shape[0] < MIN_ROWS_FOR_ESTIMATOR_NETWORKS
    is_default = not network_flags(settings) and settings.recipe in (None, "tuned")
    return not (is_small_table and is_default)


def _is_pixels(data: DataSummary) -> bool:
    """Returns whether the networks take images, rather than feature vectors."""
    return len(data.shape) == 3
