"""Decides whether a command may continue the run in a folder, and names any difference."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.plan import Plan, value_of
from keras_ensembles.config.recipe import DISTILLED, RECIPES, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError
from keras_ensembles.storage.layout import REPORT_DATA
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.storage.training_files import file_changes

# A resumed run remembers what was asked for in these settings, which choose its encoders.
_REMEMBERED = (
    "preset",
    "backbone",
    "backbone_preprocessing",
    "fine_tune",
    "max_size",
    "text_encoder",
    "sound_encoder",
    "input_kind",
    "false_alarms",
)
_CHECKED_FIRST = ("seed", "preset", "image_size", "time_limit", "fine_tune", "max_size", "epochs")
# These fields of an identity are hashes, whose values would tell a user nothing.
_HASH_DIFFERENCES = {"data": "the training data differs", "fold_assignment": "the folds differ"}


def resumed_settings(run_dir: Path, earlier: RunConfig, asked: Settings) -> Settings:
    """Adds the settings that the run remembers. Refuses any that contradict it, before any work."""
    if earlier.recipe == DISTILLED:
        raise InputError(
            f"The run in {run_dir} is distilled. Train its teacher further, and `distill` again."
        )
    if earlier.recipe not in RECIPES:
        raise InputError(
            f"The recipe of the run in {run_dir} no longer exists, so it cannot be trained "
            "further. It still predicts and exports. Replace it with --overwrite, or use another "
            "--run_dir."
        )
    stored = vars(earlier.settings) | {"unlabelled": earlier.schema.unlabelled}
    before = {name: stored[name] for name in _CHECKED_FIRST if stored[name] is not None}
    before |= {"fine_tune": bool(stored["fine_tune"])} | earlier.plan.settings
    now = {name: value for name, value in vars(asked).items() if value not in (None, ())}
    changed = (
        k for k in now if k in before and column_key(str(before[k])) != column_key(str(now[k]))
    )
    _refuse(run_dir, [_difference(key, before[key], now[key]) for key in changed])
    remembered = (name for name in (*_REMEMBERED, "unlabelled") if name not in now)
    return Settings.from_keywords(vars(asked) | {name: stored[name] for name in remembered})


def check_same_examples(run_dir: Path, earlier: RunConfig, dataset: Dataset) -> None:
    """Refuses other examples before the slow encoding, and names the image files that differ."""
    path = run_dir / REPORT_DATA
    finding, is_same = file_changes(files.read_arrays(path) if path.exists() else {}, dataset.train)
    changes = [] if is_same else [f"{_HASH_DIFFERENCES['data']} ({finding})"]
    count = len(dataset.train.labels)
    if (before := earlier.identity.get("examples", count)) != count:
        changes = changes or [_HASH_DIFFERENCES["data"]]
        changes.append(_difference("examples", before, count))
    _refuse(run_dir, changes)


def check_same_plan(run_dir: Path, earlier: Plan, plan: Plan) -> None:
    """Refuses other backbones before the slow encoding."""
    if value_of(earlier.backbones) and value_of(plan.backbones):
        _refuse_differences(run_dir, *({"backbones": str(x.backbones)} for x in (earlier, plan)))


def check_same_run(run_dir: Path, earlier: RunConfig, config: RunConfig) -> None:
    """Refuses settings or data that would give other members than those in `run_dir`."""
    before, now = (
        _flatten({"class_names": x.target.names, **x.identity}) for x in (earlier, config)
    )
    # A field that the earlier config lacks had its default.
    before = _flatten(dataclasses.asdict(Recipe(epochs=0))) | before
    # A kind of probe that the stored run lacks is simply added.
    if before.get("solved") and set(before["solved"]) <= set(now.get("solved") or ()):
        del before["solved"]
    _refuse_differences(run_dir, before, now)


def _refuse_differences(
    run_dir: Path, before: Mapping[str, object], now: Mapping[str, object]
) -> None:
    changed = (key for key, value in now.items() if before.get(key, value) != value)
    _refuse(run_dir, [_difference(key, before[key], now[key]) for key in changed])


def _difference(key: str, before: object, now: object) -> str:
    return _HASH_DIFFERENCES.get(key) or f"{key} was {_shorten(before)}, now {_shorten(now)}"


def _refuse(run_dir: Path, changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"{run_dir} holds another run: {'; '.join(changes[:8])}. Use the earlier settings "
            "or another --run_dir, or replace it with --overwrite."
        )


def _flatten(nested: Mapping[str, object]) -> JsonObject:
    return dict(pd.json_normalize(json.loads(json.dumps(nested))).to_dict("records")[0])


def _shorten(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
