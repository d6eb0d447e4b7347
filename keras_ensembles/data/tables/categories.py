"""Matches the spellings of a category, both in Python and as a regular expression for exports."""

import collections
import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CATEGORY, Column

MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "?", "<na>", "nat"}
MISSING |= {"#n/a", "#nv", "#value!", "#div/0!", "#ref!", "#num!"}
# These are missing values in a numeric column, but real values in a column of + and -.
SIGNS = {"-", "–", "—", "."}
BOOLEANS = dict.fromkeys(("1", "true", "t", "yes", "y", "wahr", "vrai", "ja"), "1")
BOOLEANS |= dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "faux", "nein"), "0")
# Every encoder keeps this many categories. A column with more is taken to be open-ended.
_MAX_KNOWN_CATEGORIES = 100
_FULL_WIDTH_OFFSET = 0xFEE0
# This translates the typographic minus and full-width characters to ASCII, and drops NUL.
TO_ASCII = {
    ord("−"): "-",
    0: "",
    **{code + _FULL_WIDTH_OFFSET: chr(code) for code in range(0x21, 0x7F)},
}
# This matches a whole number with zero decimals, except for three zeros, which may be a thousand.
WHOLE_NUMBER = re.compile(r"([-+]?[0-9]+)[.,](?:00?|0{4,})")


def plain_text(cell: object) -> str:
    """Returns the cell as lower-case NFC text with single spaces, or "" if it is missing."""
    text = "" if pd.isna(cell) else unicodedata.normalize("NFC", str(cell).translate(TO_ASCII))
    text = " ".join(text.lower().split())
    return "" if text in MISSING else text


def category_text(cell: object) -> str:
    """Returns `plain_text`, with the zero decimals of a whole number removed."""
    text = plain_text(cell)
    whole_number = WHOLE_NUMBER.fullmatch(text)
    return whole_number[1] if whole_number else text


def category_column(name: str, texts: pd.Series) -> Column:
    """Returns the description of a categorical column, from the results of `category_text`.

    Of several spellings of one value, the most frequent is kept.
    """
    counts = texts.value_counts()
    is_boolean = set(counts.index) <= {"", *BOOLEANS}
    keys = counts.index.map(lambda text: BOOLEANS.get(text, "") if is_boolean else _key(text))
    totals = counts.groupby(keys, sort=False).sum()
    # This is the Good–Turing estimate of how often a new row has an unseen value.
    unseen_rate = (sum(totals == 1) + 1) / (len(texts) + 2)
    values = sorted(counts.index[~keys.duplicated()])
    unseen_rate = unseen_rate if len(values) <= _MAX_KNOWN_CATEGORIES else 1.0
    return Column(
        name,
        CATEGORY,
        "" in values,
        typical=typical_values(texts),
        values=values,
        unseen_rate=float(unseen_rate),
    )


def typical_values(values: pd.Series, count: int = 8) -> list[object]:
    """Returns `count` evenly spaced quantiles of the values, which need not be numbers."""
    indices = ((np.arange(count) + 0.5) * len(values) / count).astype(int)
    return values.sort_values().iloc[indices].tolist() if len(values) else []


def category_reader(column: Column) -> Callable[[object], str]:
    """Returns a function that maps a cell to its category. An unseen value stays as it is."""
    known = _spellings(tuple(column.values))

    def read(cell: Any) -> str:
        text = category_text(cell)
        key = _key(text)
        return known.get(key, known.get(_strip_zeros(key), text))

    return read


def category_pattern(column: Column, chosen: Collection[str]) -> str:
    """Returns an RE2 pattern for the cells that `category_reader` maps to a `chosen` value."""
    known = _spellings(tuple(column.values))
    keys = {key for key, value in known.items() if value in chosen}
    if "" in keys:
        keys |= MISSING
    # Leading zeros are optional only where no other category has the same number.
    numbered_values = {(_strip_zeros(key), value) for key, value in known.items()}
    categories_per_number = collections.Counter(number for number, _ in numbered_values)

    def pattern(key: str) -> str:
        text = "".join(map(_letter_pattern, re.findall(r"ss|.[\u0300-\u036f]*", key, re.S)))
        if not re.fullmatch(r"[-+]?[0-9]+", key):
            return text
        zero = _letter_pattern("0")
        padding = f"{zero}*" if key.isdigit() and categories_per_number[key] == 1 else ""
        return f"{padding}{text}(?:[.,．，](?:{zero}{{1,2}}|{zero}{{4,}}))?"  # noqa: RUF001

    return rf"(?i)[\s\pZ]*(?:{'|'.join(map(pattern, sorted(keys)))})[\s\pZ]*"


@functools.lru_cache(maxsize=256)
def _spellings(values: tuple[str, ...]) -> dict[str, str]:
    """Maps the key of every accepted spelling to its category.

    This allows for a code that has lost its leading zeros, and for True that has become 1.
    """
    known = {_key(category_text(value)): value for value in reversed(values)}
    non_empty = {key: value for key, value in known.items() if key}
    aliases = dict.fromkeys(SIGNS, "") | {"": ""}
    if non_empty.keys() <= BOOLEANS.keys():
        meanings = {BOOLEANS[key]: value for key, value in non_empty.items()}
        aliases |= {word: meanings[truth] for word, truth in BOOLEANS.items() if truth in meanings}
    counts = collections.Counter(map(_strip_zeros, non_empty))
    for key, value in non_empty.items():
        if counts[_strip_zeros(key)] == 1:
            aliases[_strip_zeros(key)] = value
    return aliases | known


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _strip_zeros(key: str) -> str:
    """Removes the leading zeros from a key that consists of digits."""
    return key.lstrip("0") or "0" if key.isascii() and key.isdigit() else key


@functools.cache
def _letter_pattern(letter: str) -> str:
    """Returns a pattern for a letter in either case, with composed or decomposed accents.

    RE2 itself only folds the simple cases.
    """
    if letter == " ":
        return r"[\s\pZ]+"
    if letter == "ss":
        return f"(?:ß|{_letter_pattern('s') * 2})"
    forms = {
        unicodedata.normalize(form, x) for form in ("NFC", "NFD") for x in (letter, letter.upper())
    }
    forms = {form for form in forms if _key(form.lower()) == letter}
    forms |= {chr(code) for code, plain in TO_ASCII.items() if plain == letter}
    if all(len(form) == 1 for form in forms):
        return f"[{_escaped(sorted(forms))}]"
    return f"(?:{'|'.join(map(_escaped, sorted(forms)))})"


def _escaped(letters: Iterable[str]) -> str:
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in letters)
