"""Tags in a table: as separated names in one column, or as columns of 0 and 1."""

import ast
import collections
import contextlib
import itertools
import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.tables.categories import TRUTHS, category_text
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.data.tables.rows import row_noun
from keras_ensembles.errors import InputError

_SEPARATORS = (";", "|", ",")
_TICKS = TRUTHS | {"x": "1", "✓": "1"}


def split_tags(text: str, separator: str) -> list[str]:
    """A list in brackets, as `predict` and pandas write it, needs no separator."""
    with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        if text.startswith("[") and text.endswith("]"):
            return [str(tag) for tag in _list(text)]
    parts = (part.strip() for part in text.split(separator))
    return [part for part in parts if part]


def _list(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def tag_separator(labels: Collection[str], asked: bool) -> str | None:
    """Unasked, it is plain only if the number of names varies and the names recur."""
    for separator in _SEPARATORS:
        lists = [split_tags(text, separator) for text in labels if text and not parse_number(text)]
        counts = collections.Counter(tag.casefold() for tags in lists for tag in tags)
        several = [
            all(counts[tag.casefold()] > 1 for tag in tags) for tags in lists if len(tags) > 1
        ]
        varied = len(set(map(len, lists))) > 1
        if (asked and any(separator in text for text in labels)) or (
            varied and several and np.mean(several) >= 0.5
        ):
            return separator
    return _SEPARATORS[0] if asked else None


def joined_tags(cells: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """Each row's tags as a JSON list, or "" where the row is not labelled."""
    texts = cells.astype(object).map(category_text)
    ticks = texts.map(lambda text: _TICKS.get(text, text))
    # Where some cells say no, a blank says nothing.
    unsaid = (ticks == "") & (ticks == "0").any()
    unlabelled = unsaid.any(axis=1) & (ticks == "").all(axis=1)
    wrong = (~ticks.isin(["0", "1", ""]) | unsaid)[~unlabelled].stack()
    if wrong.any():
        line, name = wrong.idxmax()
        raise InputError(
            f"On {row_noun(cells)} {line}, {texts[name][line]!r} in column {name!r} is neither 0 "
            "nor 1. Fill in all of a row's tags, or none."
        )
    lists = [json.dumps(list(itertools.compress(names, row))) for row in (ticks == "1").to_numpy()]
    return pd.Series(lists, cells.index).where(~unlabelled, "")
