"""Finds a backbone's weights, on the Hugging Face hub or in a folder, and checks them."""

import dataclasses
import functools
import hashlib
import logging
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors

from keras_ensembles.config.backbones import BACKBONES, Backbone
from keras_ensembles.errors import InputError, unknown_name

_log = logging.getLogger(__name__)

_FILE = "model.safetensors"
_NOT_OF_IMAGES = ("head.fc", "classifier", "text_model")  # These can be half of the file.


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    name: str
    backbone: Backbone
    path: Path
    revision: str | None  # The hub's commit. A folder has none.
    sha256: str

    def weights(self, unwanted: tuple[str, ...] = _NOT_OF_IMAGES) -> dict[str, np.ndarray]:
        with safetensors.safe_open(self.path, "np") as file:
            names = (n for n in file.keys() if not n.startswith(unwanted))  # noqa: SIM118
            return {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}

    def beside(self, name: str) -> Path:
        """Another of the publisher's files."""
        return (
            _downloaded(self.name, self.backbone, name)
            if self.revision
            else self.path.with_name(name)
        )


def find_checkpoint(given: str) -> Checkpoint:
    """`given` is a backbone's name, its repository's, or a folder."""
    for name, backbone in BACKBONES.items():
        if given.strip().lower() in (name, backbone.repository.lower()):
            return _from_hub(name, backbone)
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{unknown_name('backbone', given, BACKBONES)} Or pass a folder.")
    return _from_file(path / _FILE if path.is_dir() else path)


def _from_hub(name: str, backbone: Backbone) -> Checkpoint:
    path = _downloaded(name, backbone, _FILE)
    digest = _digest(path)
    if digest != backbone.sha256:
        raise InputError(
            f"The download of {name} is damaged. Delete {path.resolve()} and try again. "
            f"{_by_hand(backbone, _FILE)}"
        )
    return Checkpoint(name, backbone, path, backbone.revision, digest)


def _downloaded(name: str, backbone: Backbone, file: str) -> Path:
    place = backbone.repository, file
    found = huggingface_hub.try_to_load_from_cache(*place, revision=backbone.revision)
    if isinstance(found, str):
        return Path(found)
    _log.info("Downloading %s of %s from the Hugging Face hub.", file, backbone.repository)
    try:
        return Path(huggingface_hub.hf_hub_download(*place, revision=backbone.revision))
    except Exception as error:  # The hub's client passes on its HTTP library's errors.
        without = (
            "do without the class names, with --nouse_names"
            if backbone.has_text_encoder
            else "train from scratch, with --recipe=tuned"
        )
        raise InputError(
            f"Could not download {name} ({type(error).__name__}: {str(error)[:150]}). "
            f"Check the network. {_by_hand(backbone, file)} Or {without}."
        ) from error


def _by_hand(backbone: Backbone, file: str) -> str:
    return (
        f"Or fetch https://huggingface.co/{backbone.repository}/resolve/{backbone.revision}/{file} "
        "on another machine, and pass its folder as --backbone."
    )


def _from_file(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "np") as file:
            names = file.keys()
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Copy the publisher's {_FILE} there again."
        ) from error
    for name, backbone in BACKBONES.items():
        if backbone.marker in names:
            return Checkpoint(name, backbone, path, None, _digest(path))
    raise InputError(f"{path} holds the weights of none of these: {', '.join(BACKBONES)}.")


def _digest(path: Path) -> str:
    return _digest_of(path.resolve(), path.stat().st_mtime_ns)


@functools.cache
def _digest_of(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
