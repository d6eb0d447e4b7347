"""Embeds class names with a backbone's text encoder, for zero-shot classification."""

import functools
import json
import re
from collections.abc import Sequence

import keras
import numpy as np
from sklearn.preprocessing import normalize

from keras_ensembles.encoders.backbones import siglip
from keras_ensembles.encoders.backbones.checkpoints import TOKENIZER_FILE, Checkpoint
from keras_ensembles.encoders.backbones.feature_cache import FeatureCache
from keras_ensembles.encoders.text.tokens import Tokenizer
from keras_ensembles.errors import InputError

_PROMPTS = ("a photo of a {}.", "a photo of {}.", "{}")
_BATCH_SIZE = 32
_LENGTH = 64  # The text encoder reads up to this many tokens.
# SigLIP's tokeniser drops punctuation, which would make `c`, `c++` and `c#` one name.
_SPOKEN_SYMBOLS = {
    r"\+": " plus ",
    r"(?<=[^\W\d_])#(?!\d)": " sharp ",
    r"(?<=[^\W_])-$": " minus ",
    "&": " and ",
    "%": " percent ",
}


def class_name_embeddings(checkpoint: Checkpoint, names: Sequence[str]) -> np.ndarray:
    """Returns unit-length embeddings as `[feature, name]`, each averaged over the prompts.

    Multiplying an image's embedding by this matrix gives its similarity to each name.
    """
    prompts = [prompt.format(as_words(name)) for name in names for prompt in _PROMPTS]
    tokens = _tokens(checkpoint, prompts)
    cache = FeatureCache()
    key = f"{checkpoint.name} {checkpoint.sha256[:12]} text"

    @functools.cache
    def load_text_encoder() -> tuple[np.ndarray, np.ndarray, keras.Model]:
        vocabulary = np.unique(tokens)
        table = checkpoint.token_embeddings(vocabulary.tolist())
        return vocabulary, table, siglip.text_model(checkpoint.text_weights())

    def compute(token_ids: np.ndarray) -> np.ndarray:
        vocabulary, table, model = load_text_encoder()
        return np.asarray(
            model(table[np.searchsorted(vocabulary, token_ids[:, : model.input_shape[1]])])
        )

    batches = (tokens[start : start + _BATCH_SIZE] for start in range(0, len(tokens), _BATCH_SIZE))
    embeddings = normalize(np.vstack([cache.features(key, batch, compute) for batch in batches]))
    return np.asarray(normalize(embeddings.reshape(len(names), len(_PROMPTS), -1).mean(axis=1)).T)


def are_words(names: Sequence[str]) -> bool:
    """Returns whether most names are more than a number or a single Latin letter."""
    letters = ("".join(filter(str.isalpha, name)) for name in names)
    return sum(len(x) > 1 or not x.isascii() for x in letters) > len(names) / 2


def as_words(name: str) -> str:
    """Turns a folder name such as `03_AnnualCrop` into words such as `annual crop`."""
    text = re.sub(r"^\d+[ _.\-/](?=.*[^\W\d_])", "", name[:200])
    for symbol, word in _SPOKEN_SYMBOLS.items():
        text = re.sub(symbol, word, text)
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\-/]", " ", text).lower().split())


def _tokens(checkpoint: Checkpoint, texts: list[str]) -> np.ndarray:
    """Tokenises the texts, and pads them as in the network's training."""
    path = checkpoint.sibling_file(TOKENIZER_FILE)
    try:
        rows = Tokenizer.of(published := path.read_bytes()).encode(texts)
        # The first SigLIP names no padding token, and repeats its end token.
        padding = (json.loads(published).get("padding") or {}).get("pad_id", rows[0][-1])
    except Exception as error:  # The tokeniser raises no more specific exception.
        raise InputError(
            f"{path} is missing or damaged ({str(error)[:100]}). Copy the publisher's file there, "
            "or pass --nouse_names."
        ) from error
    ended = ([*ids[:-1][: _LENGTH - 1], ids[-1]] for ids in rows)
    return np.array([ids + [padding] * (_LENGTH - len(ids)) for ids in ended], np.int32)
