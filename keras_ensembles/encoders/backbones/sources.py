"""Finds the network for each value of `--backbone`: a name, a repository, a path or a model."""

import dataclasses
import functools
import hashlib
import json
import re
from pathlib import Path
from typing import Any

import keras

from keras_ensembles.config.backbones import BACKBONES, Backbone
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones.checkpoints import (
    Checkpoint,
    built_in_name,
    file_digest,
    find_checkpoint,
)
from keras_ensembles.encoders.backbones.downloads import (
    WEIGHTS_FILE,
    download,
    fetch_command,
    offline_advice,
)
from keras_ensembles.encoders.backbones.hub_configs import (
    CONFIG_FILE,
    PREPROCESSOR_FILE,
    backbone_from_config,
)
from keras_ensembles.encoders.backbones.keras_models import keras_checkpoint, read_keras_file
from keras_ensembles.errors import InputError

_REPOSITORY = re.compile(r"\w[\w-]*/\w[\w.-]*")
# A run's config has this in the place of a model that was passed as an object.
_MODEL_OBJECT = "<keras.Model>"
_UNSAFE_SUFFIXES = (".h5", ".hdf5", ".pb", ".pt", ".pth", ".bin", ".pkl", ".ckpt")


def find_backbone(given: Any, settings: Settings) -> Checkpoint:
    """Returns the checkpoint for one value of `backbone`. It downloads any missing files."""
    if isinstance(given, keras.Model):
        return keras_checkpoint(given, settings.backbone_preprocessing)
    if not isinstance(given, str):
        raise InputError(
            "A backbone is a name, a hub repository, a path or a keras.Model. Received: "
            f"{type(given).__name__}."
        )
    if given == _MODEL_OBJECT:
        raise InputError(
            "This run's backbone was a keras.Model in memory. Pass it as `backbone` again."
        )
    if built_in_name(given):
        return find_checkpoint(given)
    path = Path(given).expanduser()
    if path.suffix.lower() == ".keras":
        return keras_checkpoint(read_keras_file(path), settings.backbone_preprocessing)
    if path.suffix.lower() in _UNSAFE_SUFFIXES:
        raise InputError(
            f"A {path.suffix} file can hold code, and is not opened. Save the model as a .keras "
            f"file, or pass a folder with a {WEIGHTS_FILE}."
        )
    if path.exists():
        return _from_path(path)
    return _from_hub(given) if _REPOSITORY.fullmatch(given) else find_checkpoint(given)


def recorded_backbones(settings: Settings) -> list[str]:
    """Returns `settings.backbone` as the texts that a run's config stores."""
    return [x if isinstance(x, str) else _MODEL_OBJECT for x in settings.backbone]


def _from_hub(repository: str) -> Checkpoint:
    """All the files come from the commit that the config was first downloaded at."""
    command = fetch_command(repository, [CONFIG_FILE, PREPROCESSOR_FILE, WEIGHTS_FILE], None)
    advice = (
        f"There is no such folder here either. Check the name. The repository needs a "
        f"{CONFIG_FILE} and a {WEIGHTS_FILE}, since other weight files can hold code. "
        f"{offline_advice([command])}"
    )
    revision = download(repository, CONFIG_FILE, None, advice).parent.name
    fetch = functools.partial(download, repository, revision=revision, advice=advice)
    backbone = backbone_from_config(repository, lambda name: _read_json(fetch(name)))
    path = fetch(WEIGHTS_FILE)
    return Checkpoint(repository, backbone, path, revision, _digest(path, backbone))


def _from_path(path: Path) -> Checkpoint:
    """A copy of a built-in backbone needs no config, and is known by the names of its weights."""
    folder, weights = (path, path / WEIGHTS_FILE) if path.is_dir() else (path.parent, path)
    config = _read_json(folder / CONFIG_FILE) if (folder / CONFIG_FILE).exists() else {}
    if _is_built_in(config) or not weights.exists():
        return find_checkpoint(str(path))
    backbone = backbone_from_config(str(path), lambda name: _read_json(folder / name))
    digest = _digest(weights, backbone)
    name = f"{config.get('architecture') or config['model_type']}-{digest[:6]}"
    return Checkpoint(name, backbone, weights, None, digest)


def _is_built_in(config: dict[str, Any]) -> bool:
    """Returns whether the config describes a built-in backbone's architecture, or none at all."""
    if architecture := config.get("architecture"):
        return any(x.repository.startswith(f"timm/{architecture}.") for x in BACKBONES.values())
    if config.get("model_type") == "dinov2":
        return config.get("hidden_size") == 384
    return config.get("model_type") in (None, "siglip")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Copy the publisher's file there."
        ) from error


def _digest(weights: Path, backbone: Backbone) -> str:
    """The preprocessing decides the features as much as the weights do, and the location not."""
    described = repr(dataclasses.replace(backbone, repository=""))
    return hashlib.sha256(f"{file_digest(weights)} {described}".encode()).hexdigest()
