"""Decides whether a command may continue the run in a folder, and with which settings."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import pandas as pd

from keras_ensembles.config.recipe import DISTILLED, RECIPES, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.ensemble.recipes.resolve import asks_for_networks
from keras_ensembles.errors import InputError
from keras_ensembles.storage.folder import earlier_config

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
        if recipe == "pretrained" and asks_for_networks(settings):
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
    changes = [
        _HASH_DIFFERENCES.get(key) or f"{key} was {_shorten(before[key])}, now {_shorten(value)}"
        for key, value in now.items()
        if before[key] != value
    ]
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
