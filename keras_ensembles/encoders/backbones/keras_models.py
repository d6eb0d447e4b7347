"""Checks a user's Keras model or `.keras` file, and presents it as a checkpoint."""

import dataclasses
import functools
import hashlib
import json
import re
import zipfile
from pathlib import Path

import keras
from keras import KerasTensor

from keras_ensembles.config.backbones import Backbone
from keras_ensembles.encoders.backbones import keras_graphs
from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.encoders.backbones.keras_preprocessing import (
    choose_pixel_scale,
    scaled_pixels,
)
from keras_ensembles.errors import InputError
from keras_ensembles.layers import canonical_config

_DEFAULT_IMAGE_SIZE = 224  # A model that takes any size gets this one.
_SUBJECT = "A backbone"


@dataclasses.dataclass(frozen=True)
class KerasCheckpoint(Checkpoint):
    """A user's model, which is only ever copied.

    Attributes:
        model: The model.
        pixel_scale: The key in `PIXEL_SCALES` of the pixels that it takes.
    """

    model: keras.Model = dataclasses.field(compare=False, repr=False)
    pixel_scale: str

    @property
    def record(self) -> dict[str, str]:
        return {"pixel_scale": self.pixel_scale}

    def features(self, images: KerasTensor) -> list[KerasTensor]:
        height, width, channels = self.model.inputs[0].shape[1:]
        if height and width and height != width:
            images = keras.layers.Resizing(height, width, name="own_shape")(images)
        try:
            pixels = scaled_pixels(images, self.pixel_scale, channels)
            return keras_graphs.features(pixels, self.model)
        except (TypeError, ValueError) as error:
            advice = " Leave out --image_size." if height not in (None, images.shape[1]) else ""
            raise InputError(
                f"The model {self.model.name} cannot be applied to images of {images.shape[1]} px "
                f"({str(error)[:150]}).{advice}"
            ) from error


def keras_checkpoint(model: keras.Model, pixel_scale: str | None) -> KerasCheckpoint:
    """Validates the model. Its name gets a part of its hash, so that no two are alike."""
    _check_shapes(model)
    config = canonical_config(json.loads(model.to_json())["config"], _SUBJECT)
    height, width, channels = model.inputs[0].shape[1:]
    size = max(height or 0, width or 0) or _DEFAULT_IMAGE_SIZE
    scale = choose_pixel_scale(model, (height or size, width or size, channels), pixel_scale)
    digest = hashlib.sha256(f"{scale} {json.dumps(config, sort_keys=True)}".encode())
    for array in model.get_weights():
        digest.update(array.tobytes())
    # Keras numbers its default names by how many models the process has built.
    stem = re.sub(r"^(functional|sequential)_\d+$", r"\1", model.name)
    backbone, sha256 = Backbone("keras", image_size=size, patch_size=1), digest.hexdigest()
    return KerasCheckpoint(f"{stem}-{sha256[:6]}", backbone, Path(), None, sha256, model, scale)


def read_keras_file(path: Path) -> keras.Model:
    """Loads a model of built-in layers in safe mode, so that no code of the file is run."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    return _read_keras_file(path.resolve(), path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=4)
def _read_keras_file(path: Path, modified_ns: int) -> keras.Model:
    """The modification time is only an argument so that a change misses the cache."""
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
        config.pop("compile_config", None)
        canonical_config(config, _SUBJECT)
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except InputError:
        raise
    except Exception as error:  # Keras and h5py raise many kinds on a damaged archive.
        raise InputError(
            f"{path} cannot be loaded ({type(error).__name__}: {str(error)[:150]}). Save the model "
            "again with `model.save`."
        ) from error


def _check_shapes(model: keras.Model) -> None:
    if not getattr(model, "inputs", None):
        raise InputError(
            "A backbone is a functional model, or a Sequential that starts with keras.Input, since "
            f"the saved ensemble cannot hold a subclass's code. Received: {type(model).__name__}."
        )
    inputs, outputs = ([x.shape for x in tensors] for tensors in (model.inputs, model.outputs))
    takes_an_image = len(inputs) == 1 and len(inputs[0]) == 4 and inputs[0][-1] in (1, 3)
    if not (takes_an_image and len(outputs) == 1 and 2 <= len(outputs[0]) <= 4):
        raise InputError(
            "A backbone maps one image of [height, width, 1 or 3] to one vector, sequence or map "
            f"of features. Received: {inputs} to {outputs}."
        )
