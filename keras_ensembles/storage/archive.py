"""Opens `ensemble.keras`, also where a later Keras than this one wrote it."""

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
    """In safe mode, which refuses a file that asks for code to be run."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        written_by = json.loads(archive.read("metadata.json"))["keras_version"]
        if _numbers(written_by) > _numbers(keras.__version__):
            config = json.loads(archive.read("config.json"), object_hook=_without_new_arguments)
            with zipfile.ZipFile(path := Path(folder, path.name), "w") as copy:
                copy.writestr("config.json", json.dumps(config))
                for name in set(archive.namelist()) - {"config.json"}:
                    with archive.open(name) as old, copy.open(name, "w", force_zip64=True) as new:
                        shutil.copyfileobj(old, new)
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)[:2]))


def _without_new_arguments(entry: dict[str, Any]) -> dict[str, Any]:
    """Keras saves every argument, and refuses one that it does not know yet."""
    module = _MODULES.get(str(entry.get("module")))
    if (kind := getattr(module, str(entry.get("class_name")), None)) is None:
        return entry
    parents = kind.__mro__ if module is keras.layers else [kind]  # Layers pass keywords on.
    known = set().union(*(inspect.signature(parent.__init__).parameters for parent in parents))
    return entry | {"config": {key: x for key, x in entry["config"].items() if key in known}}
