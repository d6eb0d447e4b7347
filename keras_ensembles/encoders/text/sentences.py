"""A frozen sentence encoder of the BERT family, in built-in Keras layers."""

import contextlib
import json
import logging
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import safetensors.numpy
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import Weights, gelu, linear, numbered, pair
from keras_ensembles.encoders.backbones.transformers import attention
from keras_ensembles.encoders.text.tokens import WINDOW, Tokenizer
from keras_ensembles.errors import InputError
from keras_ensembles.layers import loaded

_log = logging.getLogger(__name__)

DEFAULT_ENCODER = "all-MiniLM-L6-v2"
NAME = "sentences"
_REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}
_FILES = ("model.safetensors", "config.json", "tokenizer.json")


def find_folder(given: str) -> Path:
    """`given` is a folder, or a repository on the hub."""
    if (folder := Path(given).expanduser()).is_dir():
        return folder
    repository = given if "/" in given else f"sentence-transformers/{given}"
    revision = _REVISIONS.get(repository)
    with contextlib.suppress(ValueError):
        kept = [
            huggingface_hub.try_to_load_from_cache(repository, x, None, revision) for x in _FILES
        ]
        if all(isinstance(path, str) for path in kept):
            return Path(str(kept[0])).parent
    _log.info("Downloading %s from the Hugging Face hub.", repository)
    try:
        paths = [huggingface_hub.hf_hub_download(repository, x, revision=revision) for x in _FILES]
    except Exception as error:  # The hub's client passes on its HTTP library's errors.
        raise InputError(
            f"Could not download {repository} ({type(error).__name__}: {str(error)[:150]}). Check "
            f"the name and the network. Or pass a folder with its {', '.join(_FILES)} as "
            "--text_encoder, or pass --text_encoder=none."
        ) from error
    return Path(paths[0]).parent


def load(folder: Path) -> tuple[keras.Model, Tokenizer]:
    """The model takes windows of tokens, padded with -1, and sums each one's last states."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer = Tokenizer.of((folder / "tokenizer.json").read_bytes())
        tokenizer.windows([""])
        weights = safetensors.numpy.load_file(folder / "model.safetensors")
        return _model(weights, config["num_attention_heads"]), tokenizer
    except Exception as error:  # The tokeniser raises nothing narrower.
        raise InputError(
            f"{folder} holds no sentence encoder of the BERT family ({type(error).__name__}: "
            f"{str(error)[:100]}). It needs the publisher's {', '.join(_FILES)}."
        ) from error


def _model(weights: Weights, heads: int) -> keras.Model:
    def embedded(places: KerasTensor, table: np.ndarray) -> KerasTensor:
        return loaded(layers.Embedding(*table.shape, embeddings_initializer="zeros"), places, table)

    def normed(x: KerasTensor, name: str) -> KerasTensor:
        norm = layers.LayerNormalization(epsilon=1e-12)
        return loaded(norm, x, *pair(weights, f"{name}.LayerNorm"))

    word, position, kind = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    tokens = keras.Input((None,), dtype="int32")
    present = ops.cast(ops.greater_equal(tokens, 0), "float32")
    places = ops.cast(ops.relu(ops.cumsum(present, axis=1) - 1.0), "int32")
    x = normed(
        embedded(ops.maximum(tokens, 0), word) + embedded(places, position[:WINDOW] + kind[0]),
        "embeddings",
    )
    unseen = layers.Reshape((1, 1, -1))((present - 1.0) * 1e4)
    for name in numbered(weights, "encoder.layer"):
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        mixed = attention(x, x, weights, parts, heads, unseen)
        name_out = f"{name}.attention.output"
        x = normed(x + linear(mixed, weights, f"{name_out}.dense"), name_out)
        inner = gelu(linear(x, weights, f"{name}.intermediate.dense"))
        x = normed(x + linear(inner, weights, f"{name}.output.dense"), f"{name}.output")
    return keras.Model(tokens, ops.sum(x * ops.expand_dims(present, 2), axis=1), name=NAME)
