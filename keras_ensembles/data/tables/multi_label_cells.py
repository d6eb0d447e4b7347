"""Reads multi-label targets: separated tags in one column, or a column of 0 and 1 per tag."""

import ast
import collections
import contextlib
import itertools
import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.tables.categories import BOOLEANS, category_text
from keras_ensembles.data.tables.cells import row_noun
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.errors import InputError

_SEPARATORS = (";", "|", ",")
_INDICATORS = BOOLEANS | {"x": "1", "✓": "1"}


def split_tags(text: str, separator: str) -> list[str]:
    """Splits a cell into tags. A list in brackets, as `predict` and pandas write it, also works."""
    with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        if text.startswith("[") and text.endswith("]"):
            return [str(tag) for tag in _parse_list(text)]
    parts = (part.strip() for part in text.split(separator))
    return [part for part in parts if part]


def _parse_list(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def tag_separator(labels: Collection[str], requested: bool) -> str | None:
    """Returns the separator between tags, or None if the labels are single classes.

    Unless the user has `requested` tags, labels only count as tags if their number varies between
    rows and the individual tags recur.
    """
    for separator in _SEPARATORS:
        tag_lists = [
            split_tags(text, separator) for text in labels if text and not parse_number(text)
        ]
        counts = collections.Counter(tag.casefold() for tags in tag_lists for tag in tags)
        recurring = [
            all(counts[tag.casefold()] > 1 for tag in tags) for tags in tag_lists if len(tags) > 1
        ]
        varied = len(set(map(len, tag_lists))) > 1
        if requested and any(separator in text for text in labels):
            return separator
        if varied and recurring and np.mean(recurring) >= 0.5:
            return separator
    return _SEPARATORS[0] if requested else None


def joined_tags(cells: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """Joins indicator columns into a JSON list of tags per row, or "" for an unlabelled row."""
    texts = cells.astype(object).map(category_text)
    indicators = texts.map(lambda text: _INDICATORS.get(text, text))
    # In a column that has explicit zeros, a blank is a missing value and not a zero.
    missing = (indicators == "") & (indicators == "0").any()
    unlabelled = missing.any(axis=1) & (indicators == "").all(axis=1)
    invalid = (~indicators.isin(["0", "1", ""]) | missing)[~unlabelled].stack()
    if invalid.any():
        line, name = invalid.idxmax()
        raise InputError(
            f"On {row_noun(cells)} {line}, {texts[name][line]!r} in column {name!r} is neither 0 "
            "nor 1. Fill in all of a row's tags, or none."
        )
    tag_lists = [
        json.dumps(list(itertools.compress(names, row))) for row in (indicators == "1").to_numpy()
    ]
    return pd.Series(tag_lists, cells.index).where(~unlabelled, "")
