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


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    name: str
    backbone: Backbone
    path: Path
    revision: str | None  # The hub's commit. A folder has none.
    sha256: str

    def weights(self) -> dict[str, np.ndarray]:
        """All but the classifier, which can be a third of the file."""
        with safetensors.safe_open(self.path, "np") as file:
            names = (n for n in file.keys() if not n.startswith(("head.fc", "classifier")))  # noqa: SIM118
            return {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}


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
    by_hand = (
        "Or fetch "
        f"https://huggingface.co/{backbone.repository}/resolve/{backbone.revision}/{_FILE} on "
        "another machine, and pass its folder as --backbone."
    )
    found = huggingface_hub.try_to_load_from_cache(
        backbone.repository, _FILE, revision=backbone.revision
    )
    if not isinstance(found, str):
        _log.info("Downloading %s from the Hugging Face hub.", backbone.repository)
        try:
            found = huggingface_hub.hf_hub_download(
                backbone.repository, _FILE, revision=backbone.revision
            )
        except Exception as error:  # The hub's client passes on its HTTP library's errors.
            raise InputError(
                f"Could not download {name} ({type(error).__name__}: {str(error)[:150]}). "
                f"Check the network. {by_hand} Or train from scratch, with --recipe=tuned."
            ) from error
    path = Path(found)
    digest = _digest(path)
    if digest != backbone.sha256:
        raise InputError(
            f"The download of {name} is damaged. Delete {path.resolve()} and try again. {by_hand}"
        )
    return Checkpoint(name, backbone, path, backbone.revision, digest)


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
