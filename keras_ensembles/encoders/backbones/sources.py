"""Finds the network for each value of `--backbone`: a name, a repository, a path or a model."""

import dataclasses
import functools
import hashlib
import json
import re
import weakref
from pathlib import Path

import keras
import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.backbones import BACKBONES, MODEL_OBJECT, Backbone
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
    with_preprocessing,
)
from keras_ensembles.encoders.backbones.keras_models import keras_checkpoint, read_keras_file
from keras_ensembles.errors import InputError

_REPOSITORY = re.compile(r"\w[\w-]*/\w[\w.-]*")
# Every built-in backbone's repository names this size. An exact copy keeps the built-in size.
_PUBLISHED_SIZE = 224
_UNSAFE_SUFFIXES = (".h5", ".hdf5", ".pb", ".pt", ".pth", ".bin", ".pkl", ".ckpt")
# Planning asks for a backbone many times. The answer lasts only as long as the run's settings do.
_FOUND = weakref.WeakKeyDictionary[Settings, dict[str | keras.Model, Checkpoint]]()


def find_backbone(given: str | keras.Model, settings: Settings) -> Checkpoint:
    """Returns the checkpoint for one value of `backbone`. It downloads any missing files."""
    for value in (given, *settings.backbone):
        if not isinstance(value, str | keras.Model):
            raise InputError(
                "A backbone is a name, a hub repository, a path or a keras.Model. Received: "
                f"{type(value).__name__}."
            )
    if given not in (found := _FOUND.setdefault(settings, {})):
        found[given] = _find(given, settings)
    return found[given]


def _find(given: str | keras.Model, settings: Settings) -> Checkpoint:
    if isinstance(given, keras.Model):
        return keras_checkpoint(given, settings.backbone_preprocessing)
    if given == MODEL_OBJECT:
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


def _from_hub(repository: str) -> Checkpoint:
    """All the files come from the same commit, which is the latest unless the hub is offline."""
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
    """Describes local weights by the config files beside them.

    Without any, they must be a built-in backbone's, which is known by the names of its weights.
    """
    folder, weights = (path, path / WEIGHTS_FILE) if path.is_dir() else (path.parent, path)
    config = _read_json(folder / CONFIG_FILE) if (folder / CONFIG_FILE).exists() else {}
    kind = config.get("architecture") or config.get("model_type")
    if not weights.exists():
        return find_checkpoint(str(path))
    is_published = any(x.sha256 == file_digest(weights) for x in BACKBONES.values())

    def read(name: str) -> JsonObject:
        return _read_json(folder / name)

    if is_published or kind in (None, "siglip"):
        built_in = find_checkpoint(str(path))
        if "pretrained_cfg" not in config and not (folder / PREPROCESSOR_FILE).exists():
            return built_in
        backbone = with_preprocessing(built_in.backbone, str(path), config, read)
        given, usual = ((*x.mean, *x.std) for x in (backbone, built_in.backbone))
        if is_published and backbone.image_size == _PUBLISHED_SIZE and np.allclose(given, usual):
            return built_in
        kind = built_in.name
    else:
        backbone = backbone_from_config(str(path), read)
    digest = _digest(weights, backbone)
    return Checkpoint(f"{kind}-{digest[:6]}", backbone, weights, None, digest)


def _read_json(path: Path) -> dict[str, object]:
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
