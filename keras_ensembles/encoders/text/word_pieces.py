"""A WordPiece tokeniser in TensorFlow's own operations, so that a SavedModel takes raw text.

Its tables come from the library's tokeniser, and every export is checked against that.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ensembles.encoders.text.tokens import WINDOW, Tokenizer

_CHARACTERS = 0x30000  # Unicode's first three planes.


def window_maker(tokenizer: Tokenizer) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    """From texts to `[window, token]`, and to `[text, window]`: 1 for each text's own."""
    respelt, (first, last) = _respellings(tokenizer), tokenizer.compiled.encode("").ids

    def windows(texts: tf.Tensor) -> list[tf.Tensor]:
        letters = tf.strings.unicode_split(texts, "UTF-8")
        letters = letters.with_flat_values(_look_up(respelt, flat := letters.flat_values, flat))
        words = tf.strings.split(tf.strings.reduce_join(letters, axis=1))
        tokens = words.with_flat_values(_pieces(words.flat_values, tokenizer.model))
        tokens, room = tokens.merge_dims(1, 2), WINDOW - 2
        starts = tf.ragged.range(0, tf.maximum(tokens.row_lengths(), 1), room)
        owners = starts.value_rowids()
        starts = starts.flat_values + tf.gather(tokens.row_starts(), owners)
        inner = tf.RaggedTensor.from_row_starts(tokens.flat_values, starts)
        ends = [tf.fill([inner.nrows(), 1], token) for token in (first, last)]
        whole = tf.concat([ends[0], inner, ends[1]], axis=1)
        own = tf.one_hot(owners, tf.size(texts), axis=0)
        return [whole.to_tensor(-1), own]

    return windows


def _respellings(tokenizer: Tokenizer) -> dict[str, str]:
    """What each character becomes inside a word, with spaces around one that ends it."""
    model, found = tokenizer.model, {}
    pieces = {token: piece for piece, token in model["vocab"].items()}
    letters = [chr(code) for code in range(_CHARACTERS) if not 0xD800 <= code < 0xE000]
    probes = tokenizer.compiled.encode_batch([f"q{x}q" for x in letters], add_special_tokens=False)
    for letter, probe in zip(letters, probes, strict=True):
        spelt = " ".join(pieces[token] for token in probe.ids)
        inner = spelt.replace(f" {model['continuing_subword_prefix']}", "")[1:-1]
        if spelt != model["unk_token"] and inner != letter:
            found[letter] = inner.replace(model["unk_token"], letter)
    return found


def _pieces(words: tf.Tensor, model: Mapping[str, Any]) -> tf.RaggedTensor:
    """Each word's tokens: the longest known start of what is left, again and again."""
    vocabulary = model["vocab"]
    lengths, sizes = (
        tf.strings.length(words),
        tf.range(1, max(len(x.encode()) for x in vocabulary) + 1),
    )
    unknown = tf.strings.length(words, "UTF8_CHAR") > model["max_input_chars_per_word"]

    def step(done: tf.Tensor, unknown: tf.Tensor, tokens: tf.Tensor) -> list[tf.Tensor]:
        rest = tf.strings.substr(words, done, lengths - done)
        starts = tf.stack(
            [tf.strings.substr(rest, 0, n + 1) for n in range(sizes.shape[0])], axis=1
        )
        marks = tf.where(done > 0, model["continuing_subword_prefix"], "")
        found = _look_up(
            vocabulary,
            tf.strings.join([tf.broadcast_to(marks[:, None], tf.shape(starts)), starts]),
            -1,
        )
        size = tf.reduce_max(
            tf.where((found >= 0) & (sizes <= (lengths - done)[:, None]), sizes, 0), axis=1
        )
        token = tf.where(size > 0, tf.gather(found, tf.maximum(size - 1, 0), batch_dims=1), -1)
        unknown |= (size == 0) & (done < lengths)
        return [
            tf.where(unknown, lengths, done + size),
            unknown,
            tf.concat([tokens, token[:, None]], 1),
        ]

    _, unknown, tokens = tf.while_loop(
        lambda done, *_: tf.reduce_any(done < lengths),
        step,
        [tf.zeros_like(lengths), unknown, tf.zeros([tf.size(words), 0], tf.int32)],
        [tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([None, None])],
    )
    instead = tf.where(unknown, vocabulary[model["unk_token"]], -1)[:, None]
    tokens = tf.concat([instead, tf.where(unknown[:, None], -1, tokens)], axis=1)
    return tf.ragged.boolean_mask(tokens, tokens >= 0)


def _look_up(table: Mapping[str, Any], texts: tf.Tensor, otherwise: Any) -> tf.Tensor:
    """By hashes in constants, which unlike a hash table need no resource in the export."""
    with tf.init_scope():
        keys = tf.strings.to_hash_bucket_fast(list(table), 2**62).numpy()
    order, hashes = np.argsort(keys), tf.strings.to_hash_bucket_fast(texts, 2**62)
    places = tf.searchsorted(keys[order][:-1], tf.reshape(hashes, [-1]))
    places, values = tf.reshape(places, tf.shape(hashes)), list(table.values())
    found = tf.gather(tf.constant([values[at] for at in order]), places)
    return tf.where(tf.gather(keys[order], places) == hashes, found, otherwise)
