"""Downloads some tensors of a `safetensors` file, by HTTP range requests.

Three quarters of SigLIP 2's file are its text encoder, which only the class names need. Most of
that is the table of token embeddings, of which they need a few rows.
"""

import contextlib
import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import huggingface_hub
import numpy as np
from safetensors import numpy as safetensors

from keras_ensembles import files
from keras_ensembles.config import machine
from keras_ensembles.config.backbones import Backbone
from keras_ensembles.encoders.backbones.downloads import WEIGHTS_FILE, explained_failure
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_BLOCK_BYTES = 2**25


class _Entry(NamedTuple):
    """A float32 tensor's place in the file."""

    start: int
    stop: int
    shape: Sequence[int]


def download_part(
    backbone: Backbone, sha256: str, is_wanted: Callable[[str], bool], advice: str
) -> Path:
    """Returns a file with the wanted tensors, whose hash is `sha256`. It is downloaded once."""
    path = machine.cache_folder() / "weights" / f"{sha256[:16]}.safetensors"
    if path.exists():
        return path
    with _remote(backbone, advice, _BLOCK_BYTES) as (file, entries):
        wanted = {name: entry for name, entry in entries.items() if is_wanted(name)}
        megabytes = sum(entry.stop - entry.start for entry in wanted.values()) / 1e6
        _log.info(
            "Downloading %.0f MB of %s from the Hugging Face hub.", megabytes, backbone.repository
        )
        tensors = {
            name: _read(file, wanted[name]) for name in sorted(wanted, key=wanted.__getitem__)
        }
    if tensors_hash(tensors) != sha256:
        raise InputError(f"The download of {backbone.repository} is damaged. Try again.")
    with files.staged(path, Path.is_file) as temporary:
        safetensors.save_file(tensors, temporary)
    return path


def download_rows(backbone: Backbone, name: str, rows: Sequence[int], advice: str) -> np.ndarray:
    """Returns some rows of the named matrix."""
    with _remote(backbone, advice, 0) as (file, entries):
        start, _, (_, width) = entries[name]
        starts = (start + 4 * width * row for row in rows)
        return np.stack([_read(file, _Entry(x, x + 4 * width, [width])) for x in starts])


def tensors_hash(tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()


@contextlib.contextmanager
def _remote(
    backbone: Backbone, advice: str, block_bytes: int
) -> Iterator[tuple[IO[bytes], dict[str, _Entry]]]:
    """Yields the file on the hub, which is read ahead in blocks, and its table of contents."""
    url = f"{backbone.repository}@{backbone.revision}/{WEIGHTS_FILE}"
    options = {"block_size": block_bytes} if block_bytes else {"cache_type": "none"}
    with explained_failure(backbone.repository, advice):
        hub = huggingface_hub.HfFileSystem()
        with hub.open(url, cache_type="none") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(start - 8))
        entries = {
            name: _Entry(start + x["data_offsets"][0], start + x["data_offsets"][1], x["shape"])
            for name, x in header.items()
            if name != "__metadata__"
        }
        with hub.open(url, **options) as file:
            yield file, entries


def _read(file: IO[bytes], entry: _Entry) -> np.ndarray:
    file.seek(entry.start)
    return np.frombuffer(file.read(entry.stop - entry.start), "<f4").reshape(entry.shape)
