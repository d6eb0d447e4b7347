"""Where class names lie among the images of a backbone that also reads text."""

import functools
import re
from collections.abc import Sequence

import keras
import numpy as np
import safetensors
from sklearn.preprocessing import normalize

from keras_ensembles.encoders.backbones import siglip
from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.encoders.backbones.feature_cache import FeatureCache
from keras_ensembles.encoders.text.tokens import Tokenizer
from keras_ensembles.errors import InputError

_PROMPTS = ("a photo of a {}.", "a photo of {}.", "{}")
_AT_ONCE = 32


def class_name_embeddings(checkpoint: Checkpoint, names: Sequence[str]) -> np.ndarray:
    """`[feature, name]`, of unit length. An image's embedding times it gives similarities."""
    tokens = _tokens(checkpoint, [x.format(as_words(name)) for name in names for x in _PROMPTS])
    cache, key = FeatureCache(), f"{checkpoint.name} {checkpoint.sha256[:12]} text"

    @functools.cache
    def reader() -> tuple[np.ndarray, keras.Model]:
        weights = checkpoint.weights(unwanted=(siglip.IMAGES,))
        return weights[f"{siglip.TEXT}.embeddings.token_embedding.weight"], siglip.text_model(
            weights
        )

    def compute(rows: np.ndarray) -> np.ndarray:
        table, model = reader()
        return np.asarray(model(table[rows]))

    parts = (tokens[at : at + _AT_ONCE] for at in range(0, len(tokens), _AT_ONCE))
    each = normalize(np.vstack([cache.features(key, part, compute) for part in parts]))
    return np.asarray(normalize(each.reshape(len(names), len(_PROMPTS), -1).mean(axis=1)).T)


def as_words(name: str) -> str:
    """Folders are often called `03_AnnualCrop`, which reads better as `annual crop`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\-/]", " ", name[:200])
    return " ".join(re.sub(r"^\d+ (?=.*[^\W\d])", "", spaced).lower().split())


def _tokens(checkpoint: Checkpoint, texts: list[str]) -> np.ndarray:
    """Each text is filled up with its end mark, as in the network's training."""
    path = checkpoint.beside("tokenizer.json")
    try:
        tokenizer = Tokenizer.of(path.read_bytes()).compiled
    except Exception as error:  # The tokeniser raises nothing narrower.
        raise InputError(
            f"{path} is missing or damaged ({str(error)[:100]}). Copy the publisher's file there, "
            "or pass --nouse_names."
        ) from error
    with safetensors.safe_open(checkpoint.path, "np") as file:
        length = file.get_slice(f"{siglip.TEXT}.embeddings.position_embedding.weight").get_shape()[
            0
        ]
    rows = (own.ids for own in tokenizer.encode_batch(texts, encode_special_tokens=True))
    return np.array([(ids[: length - 1] + ids[-1:] * length)[:length] for ids in rows], np.int32)
