"""Finds a backbone's weights, on the Hugging Face hub or in a folder, and checks them."""

import dataclasses
import functools
import hashlib
from pathlib import Path

import numpy as np
import safetensors

from keras_ensembles.config.backbones import BACKBONES, Backbone
from keras_ensembles.encoders.backbones.downloads import (
    WEIGHTS_FILE,
    download,
    fetch_command,
    offline_advice,
)
from keras_ensembles.errors import InputError, unknown_name

TOKENIZER_FILE = "tokenizer.json"
# Image features do not need these weights, which can be half of the file.
_UNUSED_PREFIXES = ("head.fc", "classifier", "text_model")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A backbone's weights file on disk."""

    name: str
    backbone: Backbone
    path: Path
    # This is the commit on the hub, or None for a local folder.
    revision: str | None
    sha256: str

    def weights(self, unwanted: tuple[str, ...] = _UNUSED_PREFIXES) -> dict[str, np.ndarray]:
        """Loads the weights as float32, except those whose names have a prefix in `unwanted`."""
        with safetensors.safe_open(self.path, "np") as file:
            names = (n for n in file.keys() if not n.startswith(unwanted))  # noqa: SIM118
            return {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}

    def sibling_file(self, name: str) -> Path:
        """Returns the path of another file of the same repository or folder."""
        if self.revision:
            return _download(self.backbone, name)
        return self.path.with_name(name)


def find_checkpoint(given: str) -> Checkpoint:
    """Returns the checkpoint for a backbone's name, its repository's name, or a local path."""
    for name, backbone in BACKBONES.items():
        if given.strip().lower() in (name, backbone.repository.lower()):
            return _from_hub(name, backbone)
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{unknown_name('backbone', given, BACKBONES)} Or pass a folder.")
    return _from_file(path / WEIGHTS_FILE if path.is_dir() else path)


def _from_hub(name: str, backbone: Backbone) -> Checkpoint:
    path = _download(backbone, WEIGHTS_FILE)
    digest = _digest(path)
    if digest != backbone.sha256:
        raise InputError(
            f"The download of {name} is damaged. Delete {path.resolve()} and try again."
        )
    return Checkpoint(name, backbone, path, backbone.revision, digest)


def _download(backbone: Backbone, file: str) -> Path:
    """Returns the path of a file from the hub, and downloads it unless it is cached."""
    alternative = (
        "do without the class names, with --nouse_names"
        if backbone.has_text_encoder
        else "train from scratch, with --recipe=tuned"
    )
    # The default uses every backbone, and one of them alone is much less accurate.
    commands = [
        fetch_command(
            x.repository, [WEIGHTS_FILE] + [TOKENIZER_FILE] * x.has_text_encoder, x.revision
        )
        for x in BACKBONES.values()
    ]
    advice = f"{offline_advice(commands)}\nThat is all that the default needs. Or {alternative}."
    return download(backbone.repository, file, backbone.revision, advice)


def _from_file(path: Path) -> Checkpoint:
    """Identifies a local checkpoint's backbone by the names of its weights."""
    try:
        with safetensors.safe_open(path, "np") as file:
            names = file.keys()
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Copy the publisher's {WEIGHTS_FILE} there "
            "again."
        ) from error
    for name, backbone in BACKBONES.items():
        if backbone.marker in names:
            return Checkpoint(name, backbone, path, None, _digest(path))
    raise InputError(f"{path} holds the weights of none of these: {', '.join(BACKBONES)}.")


def _digest(path: Path) -> str:
    return _cached_digest(path.resolve(), path.stat().st_mtime_ns)


@functools.cache
def _cached_digest(path: Path, modified_ns: int) -> str:
    """Hashes a file.

    The modification time is only an argument so that a change misses the cache.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
