"""Which spellings are one category: for Python, and as a pattern for the exports."""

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
SIGNS = {"-", "–", "—", "."}  # Missing among numbers, but values in a column of + and -.
TRUTHS = dict.fromkeys(("1", "true", "t", "yes", "y", "wahr", "vrai", "ja"), "1")
TRUTHS |= dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "faux", "nein"), "0")
_MOST_KNOWN = 100  # That every encoder keeps. A longer list is taken to be open.
_FULL_WIDTH = 0xFEE0
# The typographic minus, and full-width forms.
TO_ASCII = {ord("−"): "-", 0: "", **{code + _FULL_WIDTH: chr(code) for code in range(0x21, 0x7F)}}
# A whole number with a fraction of zeros. Three zeros may be a thousand.
WHOLE = re.compile(r"([-+]?[0-9]+)[.,](?:00?|0{4,})")


def plain_text(cell: Any) -> str:
    """In lower case and one form of each letter, with single spaces. "" for what is missing."""
    text = "" if pd.isna(cell) else unicodedata.normalize("NFC", str(cell).translate(TO_ASCII))
    return "" if (text := " ".join(text.lower().split())) in MISSING else text


def category_text(cell: Any) -> str:
    return whole[1] if (whole := WHOLE.fullmatch(text := plain_text(cell))) else text


def category_column(name: str, texts: pd.Series) -> Column:
    """`texts` are from `category_text`. Spellings of one value keep the commonest."""
    counts = texts.value_counts()
    truths = set(counts.index) <= {"", *TRUTHS}
    keys = counts.index.map(lambda text: TRUTHS.get(text, "") if truths else _key(text))
    totals = counts.groupby(keys, sort=False).sum()
    unseen_rate = (sum(totals == 1) + 1) / (len(texts) + 2)  # Good and Turing's estimate.
    values = sorted(counts.index[~keys.duplicated()])
    unseen_rate = unseen_rate if len(values) <= _MOST_KNOWN else 1.0
    return Column(
        name,
        CATEGORY,
        "" in values,
        typical=evenly(texts),
        values=values,
        unseen_rate=float(unseen_rate),
    )


def evenly(values: pd.Series, count: int = 8) -> list[Any]:
    places = ((np.arange(count) + 0.5) * len(values) / count).astype(int)
    return values.sort_values().iloc[places].tolist() if len(values) else []


def category_reader(column: Column) -> Callable[[Any], str]:
    """A value that training did not see stays as it is."""
    known = _spellings(tuple(column.values))

    def read(cell: Any) -> str:
        key = _key(text := category_text(cell))
        return known.get(key, known.get(_unpadded(key), text))

    return read


def category_pattern(column: Column, chosen: Collection[str]) -> str:
    """For RE2: the cells that `category_reader` reads as one of the `chosen` values."""
    known = _spellings(tuple(column.values))
    keys = {key for key, value in known.items() if value in chosen}
    keys |= MISSING if "" in keys else set()
    sharing = collections.Counter(
        number for number, _ in {(_unpadded(k), v) for k, v in known.items()}
    )

    def pattern(key: str) -> str:
        text = "".join(map(_letter, re.findall(r"ss|.[\u0300-\u036f]*", key, re.S)))
        if not re.fullmatch(r"[-+]?[0-9]+", key):
            return text
        zero = _letter("0")
        lead = f"{zero}*" * (key.isdigit() and sharing[key] == 1)
        return f"{lead}{text}(?:[.,．，](?:{zero}{{1,2}}|{zero}{{4,}}))?"  # noqa: RUF001

    return rf"(?i)[\s\pZ]*(?:{'|'.join(map(pattern, sorted(keys)))})[\s\pZ]*"


@functools.lru_cache(maxsize=256)
def _spellings(values: tuple[str, ...]) -> dict[str, str]:
    """From a key to its value. A code may have lost its zeros, and True may have become 1."""
    known = {_key(category_text(value)): value for value in reversed(values)}
    filled = {key: value for key, value in known.items() if key}
    loose = dict.fromkeys(SIGNS, "") | {"": ""}
    if filled.keys() <= TRUTHS.keys():
        meanings = {TRUTHS[key]: value for key, value in filled.items()}
        loose |= {word: meanings[truth] for word, truth in TRUTHS.items() if truth in meanings}
    counts = collections.Counter(map(_unpadded, filled))
    return loose | {_unpadded(k): v for k, v in filled.items() if counts[_unpadded(k)] == 1} | known


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _unpadded(key: str) -> str:
    return key.lstrip("0") or "0" if key.isascii() and key.isdigit() else key


@functools.cache
def _letter(letter: str) -> str:
    """A letter with its accents, composed or not. RE2 itself folds only the simple cases."""
    if letter == " ":
        return r"[\s\pZ]+"
    if letter == "ss":
        return f"(?:ß|{_letter('s') * 2})"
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
