"""Holds `ensemble.keras`, and loads it when it is needed, even if a newer Keras wrote it."""

from __future__ import annotations

import inspect
import io
import json
import re
import tempfile
import threading
import zipfile
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.engine.libraries import keras, keras_defaults

_CONFIG = "config.json"


class StoredModel:
    """Returns the model when it is called. It keeps the file's bytes, so the folder may change.

    Attributes:
        path: Where the file was read from.
        content: The bytes of the file.
    """

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        self._model: keras.Model | None = None
        self._lock = threading.Lock()

    def __call__(self) -> keras.Model:
        with self._lock, keras_defaults():
            if self._model is None:
                try:
                    self._model = _load(self.content)
                except Exception as error:  # Keras and h5py raise many kinds on a damaged file.
                    raise files.damaged(self.path, error) from error
            return self._model

    def layer(self, name: str) -> keras.Model:
        """Returns one of the models that are nested in this one."""
        return self().get_layer(name)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path, self.content)


def _load(content: bytes) -> keras.Model:
    """Loads a model in safe mode, which refuses a file that would run code."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ensemble.keras")
        written_by = json.loads(archive.read("metadata.json"))["keras_version"]
        if _major_minor(written_by) <= _major_minor(keras.__version__):
            path.write_bytes(content)
        else:
            config = json.loads(archive.read(_CONFIG), object_hook=_without_new_arguments)
            with zipfile.ZipFile(path, "w") as copy:
                for name in archive.namelist():
                    copy.writestr(
                        name, json.dumps(config) if name == _CONFIG else archive.read(name)
                    )
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def _major_minor(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)[:2]))


def _without_new_arguments(entry: JsonObject) -> JsonObject:
    """Drops the arguments of a layer or initializer that this version of Keras does not know.

    Keras saves every argument, and refuses to load one that it does not know.
    """
    modules = {"keras.layers": keras.layers, "keras.initializers": keras.initializers}
    module = modules.get(str(entry.get("module")))
    if (saved_class := getattr(module, str(entry.get("class_name")), None)) is None:
        return entry
    # A layer passes its keyword arguments on to its base classes.
    parents = saved_class.__mro__ if module is keras.layers else [saved_class]
    known = set().union(*(inspect.signature(parent.__init__).parameters for parent in parents))
    return entry | {
        "config": {key: value for key, value in entry["config"].items() if key in known}
    }
