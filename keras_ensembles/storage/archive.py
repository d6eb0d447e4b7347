"""Loads `ensemble.keras`, even if a newer version of Keras wrote it."""

import inspect
import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras

_MODULES = {"keras.layers": keras.layers, "keras.initializers": keras.initializers}


def load_model(path: Path) -> keras.Model:
    """Loads the model in safe mode, which refuses a file that would run code.

    A file from a newer Keras is loaded from a temporary copy, without the unknown arguments.
    """
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        written_by = json.loads(archive.read("metadata.json"))["keras_version"]
        if _major_minor(written_by) > _major_minor(keras.__version__):
            config = json.loads(archive.read("config.json"), object_hook=_without_new_arguments)
            path = Path(folder, path.name)
            with zipfile.ZipFile(path, "w") as copy:
                copy.writestr("config.json", json.dumps(config))
                for name in set(archive.namelist()) - {"config.json"}:
                    with archive.open(name) as old, copy.open(name, "w", force_zip64=True) as new:
                        shutil.copyfileobj(old, new)
        return keras.saving.load_model(path, compile=False, safe_mode=True)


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
