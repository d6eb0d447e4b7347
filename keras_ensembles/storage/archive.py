"""Loads `ensemble.keras`, even if a newer version of Keras wrote it."""

import inspect
import json
import re
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

CONFIG = "config.json"
WEIGHTS = "model.weights.h5"
_MODULES = {"keras.layers": keras.layers, "keras.initializers": keras.initializers}


def load_model(path: Path) -> keras.Model:
    """Loads the model in safe mode, which refuses a file that would run code."""
    with zipfile.ZipFile(path) as archive:
        if not _is_from_newer_keras(archive):
            return keras.saving.load_model(path, compile=False, safe_mode=True)
        files = {name: archive.read(name) for name in archive.namelist()}
        return load_model_from_files(files | {CONFIG: json.dumps(read_config(archive)).encode()})


def load_model_from_files(files: Mapping[str, bytes]) -> keras.Model:
    """Loads the model whose archive would hold these files, in safe mode."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ensemble.keras")
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def read_config(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Returns the model's config, without any argument that only a newer Keras knows."""
    hook = _without_new_arguments if _is_from_newer_keras(archive) else None
    return dict(json.loads(archive.read(CONFIG), object_hook=hook))


def _is_from_newer_keras(archive: zipfile.ZipFile) -> bool:
    written_by = json.loads(archive.read("metadata.json"))["keras_version"]
    return _major_minor(written_by) > _major_minor(keras.__version__)


def _major_minor(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)[:2]))


def _without_new_arguments(entry: dict[str, Any]) -> dict[str, Any]:
    """Drops the arguments of a layer or initializer that this version of Keras does not know.

    Keras saves every argument, and refuses to load one that it does not know.
    """
    module = _MODULES.get(str(entry.get("module")))
    if (saved_class := getattr(module, str(entry.get("class_name")), None)) is None:
        return entry
    # A layer passes its keyword arguments on to its base classes.
    parents = saved_class.__mro__ if module is keras.layers else [saved_class]
    known = set().union(*(inspect.signature(parent.__init__).parameters for parent in parents))
    return entry | {
        "config": {key: value for key, value in entry["config"].items() if key in known}
    }
