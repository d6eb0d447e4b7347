"""Decides whether a command may continue the run in a folder, and with which settings."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import pandas as pd

from keras_ensembles import files
from keras_ensembles.config.recipe import DISTILLED, RECIPES, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.encoders.backbones.encoder import backbone_image_sizes
from keras_ensembles.errors import InputError
from keras_ensembles.planning.recipes.resolve import OVERRIDES, asks_for_networks
from keras_ensembles.storage.folder import earlier_config
from keras_ensembles.storage.layout import REPORT_DATA
from keras_ensembles.storage.training_files import file_changes

# These fields of an identity are hashes, whose values would tell a user nothing.
_HASH_DIFFERENCES = {"data": "the training data differs", "fold_assignment": "the folds differ"}


def with_stored_settings(settings: Settings, run_dir: Path, overwrite: bool = False) -> Settings:
    """Fills what the settings leave open from the run in `run_dir`, if there is one.

    A resumed run keeps its recipe and its folds. A replaced one keeps only what the user chose.
    """
    if (earlier := earlier_config(run_dir)) is None:
        return settings
    stored = earlier["settings"]
    recipe, folds = earlier["identity"]["recipe"], earlier["identity"]["folds"]
    if overwrite:
        recipe, folds = recipe if recipe == "pretrained" else stored["recipe"], None
        fine_tunes = stored.get("fine_tune") if settings.fine_tune is None else settings.fine_tune
        fine_tunes = fine_tunes and not settings.model
        if recipe == "pretrained" and asks_for_networks(settings) and not fine_tunes:
            return settings
    elif recipe == DISTILLED:
        raise InputError(
            f"The run in {run_dir} is distilled. Train its teacher further, and `distill` again."
        )
    elif recipe not in RECIPES:
        raise InputError(
            f"The recipe of the run in {run_dir} no longer exists, so it cannot be trained "
            "further. It still predicts and exports. Replace it with --overwrite, or use another "
            "--run_dir."
        )
    keeps_recipe = settings.recipe in (None, recipe)
    use_names = stored.get("use_names") if keeps_recipe else None
    if not overwrite and recipe == "pretrained" and not earlier["identity"].get("reads_names"):
        use_names = False
    defaults = {
        "recipe": recipe,
        "folds": folds,
        "use_names": use_names,
        "text_encoder": stored.get("text_encoder"),
        "unlabelled": earlier["schema"]["unlabelled"],
    }
    if not overwrite:  # A run from before this setting existed has shuffled folds.
        defaults["time_column"] = stored.get("time_column", "none")
    # A run of classes stays one, even if its labels would now be recognised as multi-label.
    if earlier["target"]["kind"] == "class" and not (overwrite or settings.label_columns):
        defaults["target"] = "class"
    if earlier["target"]["kind"] != "anomaly":
        defaults["patches"] = stored.get("patches") if keeps_recipe else None
    elif settings.target == "anomaly" or not (settings.target or overwrite):
        defaults |= {"target": "anomaly", "false_alarms": stored["false_alarms"]}
    if keeps_recipe:
        defaults["max_size"] = stored.get("max_size")
        defaults["fine_tune"] = stored.get("fine_tune")
        if not (overwrite and settings.backbone):  # Another backbone may take other pixels.
            defaults["backbone_preprocessing"] = stored.get("backbone_preprocessing")
    defaults = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    backbone = settings.backbone or (stored.get("backbone", ()) if keeps_recipe else ())
    return dataclasses.replace(settings, backbone=backbone, **defaults)


def check_same_run(run_dir: Path, earlier: dict[str, Any], config: dict[str, Any]) -> None:
    """Refuses settings or data that would give other members than those in `run_dir`."""
    before, now = (
        _flatten({"class_names": x["class_names"], **x["identity"]}) for x in (earlier, config)
    )
    # A field that the earlier config lacks either had its default, or is unknown.
    before = now | _flatten(dataclasses.asdict(Recipe(epochs=0))) | before
    # A kind of probe that the stored run lacks is simply added.
    if set(before.get("solved") or ()) <= set(now.get("solved") or ()) and before.get("solved"):
        before["solved"] = now["solved"]
    changes = [
        _difference(key, before[key], value) for key, value in now.items() if before[key] != value
    ]
    _refuse(run_dir, changes)


def check_same_settings(run_dir: Path, earlier: dict[str, Any], settings: Settings) -> None:
    """Refuses what `check_same_run` would, as far as that is known before any data is read."""
    identity = earlier["identity"]
    now: dict[str, Any] = {
        "recipe": settings.recipe,
        "seed": settings.seed,
        "time_limit": settings.seconds,
        "groups": settings.group_column or settings.group_pattern,
    }
    if identity.get("model"):
        now |= {key: x for key in OVERRIDES if (x := getattr(settings, key)) is not None}
        if settings.models and all(isinstance(model, str) for model in settings.models):
            now["model"] = list(settings.models)
    # A larger number may still be reduced to what the data allow.
    if settings.folds is not None and settings.folds < identity["folds"]:
        now["folds"] = settings.folds
    has_patches = "unusual patches" in (identity.get("solved") or ()) or (
        earlier["target"]["kind"] == "anomaly"
    )
    choices = {"patches": has_patches, "max_size": earlier["settings"].get("max_size")}
    choices["fine_tune"] = bool(earlier["settings"].get("fine_tune"))
    identity = identity | choices
    now |= {key: x for key in choices if (x := getattr(settings, key)) is not None}
    if settings.recipe == "pretrained" and (stored := identity.get("backbones")):
        sizes = backbone_image_sizes(settings).items()
        wanted = [f"{x.name} {x.sha256[:12]} at {size} px" for x, size in sizes]
        # A run may have dropped some default backbones, and may show DINOv2 larger images.
        is_exact = settings.backbone and not settings.max_size and not has_patches
        if is_exact and not all(any(name.startswith(x) for name in stored) for x in wanted):
            now["backbones"] = wanted
    changed = (key for key, value in now.items() if identity.get(key, value) != value)
    _refuse(run_dir, [_difference(key, identity[key], now[key]) for key in changed])


def check_same_examples(
    run_dir: Path, earlier: dict[str, Any], dataset: Dataset, settings: Settings
) -> None:
    """Refuses other examples before the slow encoding, and names the image files that differ."""
    path = run_dir / REPORT_DATA
    finding, is_same = file_changes(
        files.read_arrays(path) if path.exists() else {}, dataset, settings
    )
    changes = [] if is_same else [f"{_HASH_DIFFERENCES['data']} ({finding})"]
    count = len(dataset.train.labels)
    is_whole = not (settings.samples_per_class or dataset.published)
    if is_whole and (before := earlier["identity"].get("examples", count)) != count:
        changes = [
            *(changes or [_HASH_DIFFERENCES["data"]]),
            _difference("examples", before, count),
        ]
    _refuse(run_dir, changes)


def _difference(key: str, before: Any, now: Any) -> str:
    return _HASH_DIFFERENCES.get(key) or f"{key} was {_shorten(before)}, now {_shorten(now)}"


def _refuse(run_dir: Path, changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"{run_dir} holds another run: {'; '.join(changes[:8])}. Use the earlier settings "
            "or another --run_dir, or replace it with --overwrite."
        )


def _flatten(nested: dict[str, Any]) -> dict[str, Any]:
    return dict(pd.json_normalize(json.loads(json.dumps(nested))).to_dict("records")[0])


def _shorten(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
