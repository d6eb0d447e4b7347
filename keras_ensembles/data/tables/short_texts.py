"""Detects short cells whose parts recur although the whole seldom does, to read them as text."""

import collections
import itertools
import re

import numpy as np
import pandas as pd

from keras_ensembles.data.tables.identifiers import is_named_like_id
from keras_ensembles.data.tables.number_columns import FEW_VALUES, parse_distinct

_LIST_SEPARATOR = re.compile(r"\s*[,;|/+#&]\s*")
_MAX_OPTIONS = 40
_MIN_PAIRS = 5
# Decimal numbers would seldom give this many pairs with no `3,3` and no `3,0` among them.
_MIN_UNORDERED_PAIRS = 40
_WORD = re.compile(r"[^\W\d_]{4,}|\b[^\W\d_]{3}\b")
_MIN_RECURRING_WORDS = 3
_SAMPLED_VALUES = 2000


def are_lists(cells: pd.Series) -> bool:
    """Returns whether each cell lists some of a few options, as `2,7` or `email;phone` do."""
    parsed = parse_distinct(cells)
    texts = [x.strip("[]() ") for x in itertools.islice(parsed, _SAMPLED_VALUES) if type(x) is str]
    has_marks = any(map(_LIST_SEPARATOR.search, texts))
    lists = [_LIST_SEPARATOR.split(text) if has_marks else text.split() for text in texts]
    several = [items for items in lists if len(items) > 1]
    options = {item for items in lists for item in items}
    # A few lists of words do well as categories, but lists of digits would be read as decimals.
    are_numbers = all(parsed.values())
    needed = _MIN_PAIRS if are_numbers else FEW_VALUES + 1
    if len(several) < needed or len(options) > min(_MAX_OPTIONS, len(lists) / 1.5):
        return False
    if any(len(set(items)) < len(items) for items in several):
        return False
    # An option may stand first or last, which the parts of a date, a size or a price do not.
    leading, following = (
        {x for items in several for x in items[part]} for part in (slice(-1), slice(1, None))
    )
    if len(leading & following) < len(options) / 2:
        return False
    if not are_numbers:
        return True
    are_ascending = all(sorted(items, key=lambda x: (len(x), x)) == items for items in several)
    return are_ascending or len(several) >= _MIN_UNORDERED_PAIRS


def have_recurring_words(cells: pd.Series) -> bool:
    """Returns whether the cells join a few words with references, as a bank statement's lines do.

    `cat_001` and `dog_001` are identifiers, since their numbers count rows.
    """
    parsed = parse_distinct(cells)
    texts = [x.lower() for x, number in parsed.items() if type(x) is str and not number]
    if len(texts) < max(cells.count() / 2, FEW_VALUES) or is_named_like_id(str(cells.name)):
        return False
    texts = texts[:: len(texts) // _SAMPLED_VALUES + 1]
    numbers = [int(max(x, key=len)[:18]) for text in texts if (x := re.findall(r"[0-9]+", text))]
    if len(numbers) < len(texts) / 2 or max(numbers) - min(numbers) < 3 * len(cells):
        return False
    word_sets = [set(_WORD.findall(text)) for text in texts if "@" not in text]
    counts = collections.Counter(word for words in word_sets for word in words)
    recurring = {word for word, count in counts.items() if 3 <= count < 0.9 * len(texts)}
    has_enough = len(recurring) >= _MIN_RECURRING_WORDS
    return bool(has_enough and np.mean([bool(words & recurring) for words in word_sets]) > 0.5)
