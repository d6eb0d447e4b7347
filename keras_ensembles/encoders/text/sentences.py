"""Builds a frozen sentence encoder of the BERT family from built-in Keras layers."""

import contextlib
import json
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import safetensors.numpy
from huggingface_hub.errors import EntryNotFoundError
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.downloads import (
    WEIGHTS_FILE,
    download,
    fetch_command,
    offline_advice,
)
from keras_ensembles.encoders.backbones.torch_layers import Weights, block_names, gelu, linear, pair
from keras_ensembles.encoders.backbones.transformers import attention
from keras_ensembles.encoders.text.compatibility import OPTIONAL_FILES, check_supported
from keras_ensembles.encoders.text.tokens import LAYER_NAME, WINDOW, Tokenizer
from keras_ensembles.errors import InputError
from keras_ensembles.layers import apply_with_weights

_REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}
_FILES = (WEIGHTS_FILE, "config.json", "tokenizer.json")


def find_folder(given: str) -> Path:
    """Returns the encoder's folder, given a folder or a hub repository, which it downloads."""
    if (folder := Path(given).expanduser()).is_dir():
        return folder
    repository = given if "/" in given else f"sentence-transformers/{given}"
    revision = _REVISIONS.get(repository)
    files = _FILES if revision else (*_FILES, *OPTIONAL_FILES)
    advice = (
        f"{offline_advice([fetch_command(repository, files, revision)])}\nOr check the name, pass "
        "the encoder's folder as --text_encoder, or pass --text_encoder=none."
    )
    folder = download(repository, "config.json", revision, advice).parent
    if not revision:  # The pinned encoders are known to be supported.
        for name in OPTIONAL_FILES:
            # The cache also remembers that a file does not exist.
            if huggingface_hub.try_to_load_from_cache(repository, name, revision=folder.name):
                continue
            with contextlib.suppress(EntryNotFoundError):
                huggingface_hub.hf_hub_download(repository, name, revision=folder.name)
    download(repository, "tokenizer.json", revision or folder.name, advice)
    check_supported(folder)  # This comes before the long download.
    download(repository, WEIGHTS_FILE, revision or folder.name, advice)
    return folder


def load(folder: Path) -> tuple[keras.Model, Tokenizer]:
    """Returns the encoder and its tokeniser.

    The model takes windows of tokens, padded with -1, and sums the last hidden states of each.
    """
    try:
        check_supported(folder)
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer = Tokenizer.of((folder / "tokenizer.json").read_bytes())
        tokenizer.windows([""])
        weights = safetensors.numpy.load_file(folder / WEIGHTS_FILE)
        return _model(
            weights, config["num_attention_heads"], config.get("layer_norm_eps", 1e-12)
        ), tokenizer
    except InputError:
        raise
    except Exception as error:  # The tokeniser raises no more specific exception.
        raise InputError(
            f"{folder} holds no sentence encoder of the BERT family ({type(error).__name__}: "
            f"{str(error)[:100]}). It needs the publisher's {', '.join(_FILES)}."
        ) from error


def _model(weights: Weights, heads: int, epsilon: float) -> keras.Model:
    def embedded(indices: KerasTensor, table: np.ndarray) -> KerasTensor:
        return apply_with_weights(
            layers.Embedding(*table.shape, embeddings_initializer="zeros"), indices, table
        )

    def normed(x: KerasTensor, name: str) -> KerasTensor:
        norm = layers.LayerNormalization(epsilon=epsilon)
        return apply_with_weights(norm, x, *pair(weights, f"{name}.LayerNorm"))

    word, position, token_type = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    tokens = keras.Input((None,), dtype="int32")
    present = ops.cast(ops.greater_equal(tokens, 0), "float32")
    indices = ops.cast(ops.relu(ops.cumsum(present, axis=1) - 1.0), "int32")
    x = normed(
        embedded(ops.maximum(tokens, 0), word)
        + embedded(indices, position[:WINDOW] + token_type[0]),
        "embeddings",
    )
    mask = layers.Reshape((1, 1, -1))((present - 1.0) * 1e4)
    for name in block_names(weights, "encoder.layer"):
        projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        attended = attention(x, x, weights, projections, heads, mask)
        output_name = f"{name}.attention.output"
        x = normed(x + linear(attended, weights, f"{output_name}.dense"), output_name)
        hidden = gelu(linear(x, weights, f"{name}.intermediate.dense"))
        x = normed(x + linear(hidden, weights, f"{name}.output.dense"), f"{name}.output")
    return keras.Model(tokens, ops.sum(x * ops.expand_dims(present, 2), axis=1), name=LAYER_NAME)
