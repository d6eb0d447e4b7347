"""Finds a backbone's weights, on the Hugging Face hub or in a folder, and checks them."""

import collections
import dataclasses
import functools
import hashlib
import importlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
from keras import KerasTensor, layers

from keras_ensembles.config.backbones import BACKBONES, Backbone
from keras_ensembles.encoders.backbones.downloads import (
    WEIGHTS_FILE,
    download,
    fetch_command,
    offline_advice,
)
from keras_ensembles.encoders.backbones.layouts import renamed
from keras_ensembles.encoders.backbones.partial_downloads import (
    download_part,
    download_rows,
    tensors_hash,
)
from keras_ensembles.errors import InputError, unknown_name

TOKENIZER_FILE = "tokenizer.json"
# Image features do not need these weights, which can be half of the file.
_UNUSED_PREFIXES = ("head.fc", "classifier", "text_model", "logit_")
_TOKEN_EMBEDDINGS = "text_model.embeddings.token_embedding.weight"
# Any other weight that a family's module does not read belongs to a layer that it lacks.
_UNREAD_WEIGHTS = re.compile(r"^(fc|head|conv_head|pooler)\.|num_batches_tracked|mask_token")


class _TrackedWeights(collections.UserDict[str, np.ndarray]):
    """Weights that note which of them have not been read."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__(weights)
        self.unread = set(weights)

    def __getitem__(self, name: str) -> np.ndarray:
        self.unread.discard(name)
        return super().__getitem__(name)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A backbone's weights file on disk."""

    name: str
    backbone: Backbone
    path: Path
    # This is the commit on the hub, or None for a local folder.
    revision: str | None
    sha256: str
    is_partial: bool = dataclasses.field(default=False, kw_only=True)  # It lacks the text encoder.

    def weights(self) -> dict[str, np.ndarray]:
        """Loads the weights of the image encoder."""
        return self._load(self.path, _is_for_images, 0)

    def text_weights(self) -> dict[str, np.ndarray]:
        """Loads the weights of the text encoder, without its token embeddings."""
        path, backbone = self.path, self.backbone
        if self.is_partial:
            path = download_part(backbone, backbone.parts[1], _is_for_texts, _advice(backbone))
        return self._load(path, _is_for_texts, 1)

    def token_embeddings(self, tokens: Sequence[int]) -> np.ndarray:
        """Returns the text encoder's embedding of each of these tokens."""
        if self.is_partial:
            return download_rows(self.backbone, _TOKEN_EMBEDDINGS, tokens, _advice(self.backbone))
        with safetensors.safe_open(self.path, "np") as file:
            table = file.get_slice(_TOKEN_EMBEDDINGS)
            return np.vstack([table[x : x + 1] for x in tokens], dtype=np.float32)

    def _load(
        self, path: Path, is_wanted: Callable[[str], bool], part: int
    ) -> dict[str, np.ndarray]:
        with safetensors.safe_open(path, "np") as file:
            names = filter(is_wanted, file.keys())
            weights = {x: file.get_tensor(x).astype(np.float32, copy=False) for x in names}
        if self.is_partial and tensors_hash(weights) != self.backbone.parts[part]:
            raise InputError(
                f"The download of {self.name} is damaged. Delete {path} and try again."
            )
        return weights

    @property
    def record(self) -> dict[str, str]:
        """What a run's config stores of how the network is built."""
        return {"family": self.backbone.family}

    def normalised(self, images: KerasTensor) -> KerasTensor:
        """Scales 0-255 images as the network's publisher did."""
        mean, std = np.array([self.backbone.mean, self.backbone.std])
        return layers.Rescaling((1 / (255 * std)).tolist(), (-mean / std).tolist())(images)

    def features(self, images: KerasTensor) -> list[KerasTensor]:
        """Applies the network to 0-255 images, and returns its features at several depths."""
        backbone, x = self.backbone, self.normalised(images)
        family = importlib.import_module(f"{__package__}.{backbone.family}")
        try:
            weights = _TrackedWeights(renamed(self.weights(), backbone.layout))
            features = family.features(x, weights, **dict(backbone.options))
            unread = sorted(name for name in weights.unread if not _UNREAD_WEIGHTS.search(name))
            if unread and self.name not in BACKBONES:
                raise ValueError(f"it also has {unread[0]}")
        except (LookupError, ValueError, TypeError, safetensors.SafetensorError) as error:
            expected = backbone.repository if self.name in BACKBONES else "its family"
            raise InputError(
                f"{self.path} is not laid out as {expected} is "
                f"({type(error).__name__}: {str(error)[:100]}). Use the publisher's file."
            ) from error
        return list(features)

    def sibling_file(self, name: str) -> Path:
        """Returns the path of another file of the same repository or folder."""
        if self.revision:
            return _download(self.backbone, name)
        return self.path.with_name(name)


def built_in_name(given: str) -> str | None:
    """Returns the built-in backbone that has this name or repository, if there is one."""
    key = given.strip().lower()
    return next((k for k, x in BACKBONES.items() if key in (k, x.repository.lower())), None)


def find_checkpoint(given: str) -> Checkpoint:
    """Returns a built-in backbone's checkpoint, by its name, its repository or a local path."""
    if name := built_in_name(given):
        return _from_hub(name, BACKBONES[name])
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(
            f"{unknown_name('backbone', given, BACKBONES)} Or pass a folder, a .keras file, or a "
            "hub repository such as timm/resnet18.a1_in1k."
        )
    return _from_file(path / WEIGHTS_FILE if path.is_dir() else path)


def _from_hub(name: str, backbone: Backbone) -> Checkpoint:
    if backbone.parts:
        repository, revision = backbone.repository, backbone.revision
        if not isinstance(
            huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision), str
        ):
            path = download_part(backbone, backbone.parts[0], _is_for_images, _advice(backbone))
            return Checkpoint(name, backbone, path, revision, backbone.sha256, is_partial=True)
    path = _download(backbone, WEIGHTS_FILE)
    digest = file_digest(path)
    if digest != backbone.sha256:
        raise InputError(
            f"The download of {name} is damaged. Delete {path.resolve()} and try again."
        )
    return Checkpoint(name, backbone, path, backbone.revision, digest)


def _download(backbone: Backbone, file: str) -> Path:
    """Returns the path of a file from the hub, and downloads it unless it is cached."""
    return download(backbone.repository, file, backbone.revision, _advice(backbone))


def _advice(backbone: Backbone) -> str:
    """Says how to work offline. The default uses several backbones, so it names them all."""
    alternative = (
        "do without it, with --preset=fast"
        if backbone.has_text_encoder
        else "train from scratch, with --recipe=tuned"
    )
    commands = [
        fetch_command(
            x.repository, [WEIGHTS_FILE] + [TOKENIZER_FILE] * x.has_text_encoder, x.revision
        )
        for name, x in BACKBONES.items()
        if x == backbone or name != "siglip-base"
    ]
    return f"{offline_advice(commands)}\nThat is all that the default needs. Or {alternative}."


def _is_for_images(name: str) -> bool:
    return not name.startswith(_UNUSED_PREFIXES)


def _is_for_texts(name: str) -> bool:
    return name.startswith("text_model") and name != _TOKEN_EMBEDDINGS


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
    if matching := [name for name, backbone in BACKBONES.items() if backbone.marker in names]:
        digest = file_digest(path)  # The two SigLIPs have the same names.
        name = next((x for x in matching if BACKBONES[x].sha256 == digest), matching[0])
        return Checkpoint(name, BACKBONES[name], path, None, digest)
    raise InputError(
        f"{path} holds the weights of none of these: {', '.join(BACKBONES)}. For another network, "
        "put its repository's config files beside it."
    )


def file_digest(path: Path) -> str:
    return _cached_digest(path.resolve(), path.stat().st_mtime_ns)


@functools.cache
def _cached_digest(path: Path, modified_ns: int) -> str:
    """Hashes a file.

    The modification time is only an argument so that a change misses the cache.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
