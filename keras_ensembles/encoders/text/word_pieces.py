"""Implements WordPiece in TensorFlow's own operations, so that a SavedModel takes raw text.

Its tables come from the `tokenizers` library, and every export is checked against that library.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.encoders.text.tokens import WINDOW, Tokenizer
from keras_ensembles.engine.libraries import tf

# The tables cover Unicode's first three planes.
_CODE_POINTS = 0x30000


def window_maker(tokenizer: Tokenizer) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    """Returns a function that tokenises a tensor of texts.

    That function returns the tokens as `[window, token]`, and a `[text, window]` matrix that is 1
    where a window belongs to a text.
    """
    replacements = _character_replacements(tokenizer)
    ((first, last),) = tokenizer.encode([""])

    def windows(texts: tf.Tensor) -> list[tf.Tensor]:
        letters = tf.strings.unicode_split(texts, "UTF-8")
        flat = letters.flat_values
        letters = letters.with_flat_values(_look_up(replacements, flat, flat))
        words = tf.strings.split(tf.strings.reduce_join(letters, axis=1))
        tokens = words.with_flat_values(_pieces(words.flat_values, tokenizer.model))
        tokens = tokens.merge_dims(1, 2)
        capacity = WINDOW - 2
        starts = tf.ragged.range(0, tf.maximum(tokens.row_lengths(), 1), capacity)
        text_indices = starts.value_rowids()
        starts = starts.flat_values + tf.gather(tokens.row_starts(), text_indices)
        inner = tf.RaggedTensor.from_row_starts(tokens.flat_values, starts)
        ends = [tf.fill([inner.nrows(), 1], token) for token in (first, last)]
        window_tokens = tf.concat([ends[0], inner, ends[1]], axis=1)
        membership = tf.one_hot(text_indices, tf.size(texts), axis=0)
        return [window_tokens.to_tensor(-1), membership]

    return windows


def _character_replacements(tokenizer: Tokenizer) -> dict[str, str]:
    """Returns the tokeniser's normalisation, as the replacement of each character that it changes.

    A character that ends a word, such as punctuation, gets spaces around it.
    """
    model = tokenizer.model
    replacements = {}
    pieces = {token: piece for piece, token in model["vocab"].items()}
    letters = [chr(code) for code in range(_CODE_POINTS) if not 0xD800 <= code < 0xE000]
    probes = tokenizer.encode([f"q{x}q" for x in letters], add_special_tokens=False)
    for letter, probe in zip(letters, probes, strict=True):
        decoded = " ".join(pieces[token] for token in probe)
        inner = decoded.replace(f" {model['continuing_subword_prefix']}", "")[1:-1]
        if decoded != model["unk_token"] and inner != letter:
            replacements[letter] = inner.replace(model["unk_token"], letter)
    return replacements


def _pieces(words: tf.Tensor, model: JsonObject) -> tf.RaggedTensor:
    """Returns each word's tokens, by repeatedly taking the longest prefix in the vocabulary."""
    vocabulary = model["vocab"]
    lengths = tf.strings.length(words)
    sizes = tf.range(1, max(len(piece.encode()) for piece in vocabulary) + 1)
    unknown = tf.strings.length(words, "UTF8_CHAR") > model["max_input_chars_per_word"]

    def step(consumed: tf.Tensor, unknown: tf.Tensor, tokens: tf.Tensor) -> list[tf.Tensor]:
        rest = tf.strings.substr(words, consumed, lengths - consumed)
        prefixes = tf.stack(
            [tf.strings.substr(rest, 0, n + 1) for n in range(sizes.shape[0])], axis=1
        )
        continuation = tf.where(consumed > 0, model["continuing_subword_prefix"], "")
        token_ids = _look_up(
            vocabulary,
            tf.strings.join([tf.broadcast_to(continuation[:, None], tf.shape(prefixes)), prefixes]),
            -1,
        )
        size = tf.reduce_max(
            tf.where((token_ids >= 0) & (sizes <= (lengths - consumed)[:, None]), sizes, 0), axis=1
        )
        token = tf.where(size > 0, tf.gather(token_ids, tf.maximum(size - 1, 0), batch_dims=1), -1)
        unknown |= (size == 0) & (consumed < lengths)
        return [
            tf.where(unknown, lengths, consumed + size),
            unknown,
            tf.concat([tokens, token[:, None]], 1),
        ]

    _, unknown, tokens = tf.while_loop(
        lambda consumed, *_: tf.reduce_any(consumed < lengths),
        step,
        [tf.zeros_like(lengths), unknown, tf.zeros([tf.size(words), 0], tf.int32)],
        [tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([None, None])],
    )
    unknown_token = tf.where(unknown, vocabulary[model["unk_token"]], -1)[:, None]
    tokens = tf.concat([unknown_token, tf.where(unknown[:, None], -1, tokens)], axis=1)
    return tf.ragged.boolean_mask(tokens, tokens >= 0)


def _look_up(table: Mapping[str, object], texts: tf.Tensor, default: object) -> tf.Tensor:
    """Looks up strings in a table, and returns `default` for those that it lacks.

    It searches a constant of sorted hashes, which unlike a hash table needs no resource in the
    export.
    """
    with tf.init_scope():
        keys = tf.strings.to_hash_bucket_fast(list(table), 2**62).numpy()
    order = np.argsort(keys)
    hashes = tf.strings.to_hash_bucket_fast(texts, 2**62)
    indices = tf.searchsorted(keys[order][:-1], tf.reshape(hashes, [-1]))
    indices = tf.reshape(indices, tf.shape(hashes))
    values = list(table.values())
    matches = tf.gather(tf.constant([values[index] for index in order]), indices)
    return tf.where(tf.gather(keys[order], indices) == hashes, matches, default)
