"""Reads multi-label targets: separated tags in one column, or a column of 0 and 1 per tag."""

import ast
import collections
import contextlib
import itertools
import json
import logging
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.tables.categories import BOOLEANS, category_text
from keras_ensembles.data.tables.cells import row_noun
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_SEPARATORS = (";", "|", ",", "\n")
# Any other mark separates tags if the labels show that it does. These need the most evidence.
_INSIDE_NAMES = ("-", "_", ".")
_MARK = re.compile(r"""[^\w\s'"()\[\]]+|_+|\t| and """)
# NumPy prints a list of strings without commas, and pandas writes such a cell to a CSV file.
_NUMPY_LIST = re.compile(r"""\[(?:(?:'[^']*'|"[^"]*")\s+)+(?:'[^']*'|"[^"]*")\]""")
_INDICATORS = BOOLEANS | {"x": "1", "✓": "1"}
_MAX_MISTYPED_SHARE = 0.2  # A column with more other values than this holds no indicators.


def split_tags(text: str, separator: str) -> list[str]:
    """Splits a cell into tags. A list in brackets, as `predict` and pandas write it, also works."""
    with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        if text.startswith("[") and text.endswith("]"):
            return [str(tag) for tag in _parse_list(text)]
    parts = (part.strip() for part in text.split(separator))
    return [part for part in parts if part]


def _parse_list(text: str) -> Any:
    if _NUMPY_LIST.fullmatch(text):
        return [item[1:-1] for item in re.findall(r"""'[^']*'|"[^"]*\"""", text)]
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def tag_separator(labels: Collection[str], requested: bool) -> str | None:
    """Returns the separator between tags, or None if the labels are single classes.

    Unless the user has `requested` tags, labels only count as tags if they are lists of names, or
    if their number varies between rows and the individual tags recur.
    """
    texts = [text for text in labels if text and not parse_number(text)]
    if _are_lists_of_names(texts):
        return _SEPARATORS[0]
    for separator in _SEPARATORS:
        tag_lists = [split_tags(text, separator) for text in texts]
        if requested and any(separator in text for text in labels):
            return separator
        if len(set(map(len, tag_lists))) > 1 and _tags_recur(tag_lists):
            return separator
    for separator in _other_separators(labels):
        tag_lists = [split_tags(text.casefold(), separator) for text in labels if text]
        if requested and separator not in _INSIDE_NAMES and _tags_recur(tag_lists):
            return separator
        if texts and _are_combinations(tag_lists, separator):
            if not requested:
                _log.warning(
                    "Labels such as %r are read as several, separated by %r. If each is one "
                    "class, pass --target=class.",
                    min(text for text in labels if len(split_tags(text, separator)) > 1),
                    separator,
                )
            return separator
    if requested and (spaced := [x for x in labels if " " in x and not x.startswith("[")]):
        _log.warning("%r is read as one tag. If it is several, put ; between them.", min(spaced))
    return _SEPARATORS[0] if requested else None


def _other_separators(labels: Collection[str]) -> list[str]:
    """Returns the marks that occur in the labels, with those that names often hold last."""
    marks = collections.Counter(x for text in labels for x in _MARK.findall(text))
    return [*sorted(marks, key=lambda x: (x in _INSIDE_NAMES, -marks[x], x)), " "]


def _are_lists_of_names(texts: Sequence[str]) -> bool:
    """Lists of numbers do not count, since `[0, 10]` may be the name of a range."""
    are_lists = all(re.fullmatch(r"""\[(['"].*['"])?\]""", text, re.S) for text in texts)
    return are_lists and any(len(split_tags(text, _SEPARATORS[0])) != 1 for text in texts)


def _tags_recur(tag_lists: Sequence[list[str]]) -> bool:
    """Returns whether most lists of several tags hold only tags that are in other lists too."""
    counts = collections.Counter(tag.casefold() for tags in tag_lists for tag in tags)
    recurring = [
        all(counts[tag.casefold()] > 1 for tag in tags) for tags in tag_lists if len(tags) > 1
    ]
    return bool(recurring and np.mean(recurring) >= 0.5)


def _are_combinations(tag_lists: Sequence[list[str]], separator: str) -> bool:
    """Returns whether the labels are combinations of parts, rather than names such as `sea lake`.

    They are if the parts of most longer labels are also labels by themselves, or if there are more
    labels than parts, in at least three lengths. `good` and `very good` meet neither condition.
    """
    distinct = set(map(tuple, tag_lists))
    singles = {parts[0] for parts in distinct if len(parts) == 1}
    longer = [parts for parts in distinct if len(parts) > 1]
    if not longer or np.mean([bool(parse_number(separator.join(x))) for x in longer]) > 0.5:
        return False
    are_made_of_labels = np.mean([len(set(x)) > 1 and set(x) <= singles for x in longer]) > 0.5
    if separator in _INSIDE_NAMES or separator == "/":
        # Grades such as `low-medium` lie between two others, so there are fewer of them.
        return bool(
            are_made_of_labels and len(longer) >= len(singles) - (max(map(len, longer)) > 2)
        )
    vocabulary = {part for parts in distinct for part in parts}
    has_many = len(distinct) > 1.25 * len(vocabulary) and len(set(map(len, distinct))) >= 3
    return bool(are_made_of_labels or has_many)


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
        if (~indicators[name].isin(["0", "1", ""])).mean() > _MAX_MISTYPED_SHARE:
            raise InputError(
                f"Column {name!r} holds values such as {texts[name][line]!r}, and --label_columns "
                "takes only columns of 0 and 1. Several targets of numbers or classes in one run "
                "are not supported. Train a run for each, with --label_column, and name the other "
                "targets in --ignore_columns."
            )
        raise InputError(
            f"On {row_noun(cells)} {line}, {texts[name][line]!r} in column {name!r} is neither 0 "
            "nor 1. Fill in all of a row's tags, or none."
        )
    tag_lists = [
        json.dumps(list(itertools.compress(names, row))) for row in (indicators == "1").to_numpy()
    ]
    return pd.Series(tag_lists, cells.index).where(~unlabelled, "")
