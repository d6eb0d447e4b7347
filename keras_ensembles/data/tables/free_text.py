"""Detects columns of free text, and reads their cells."""

import re
import unicodedata

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CellError
from keras_ensembles.data.tables.categories import MISSING
from keras_ensembles.data.tables.date_parsing import is_date
from keras_ensembles.data.tables.number_parsing import parse_number

_MAX_CHARACTERS = 100_000
_SAMPLED_VALUES = 1000
# A column with repeated values needs this many distinct ones to count as free text.
_MIN_DISTINCT_VALUES = 13
# A word is a run of letters, or a single letter of a script that has no spaces.
_WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]|(?<![\w/.@-])[^\W\d_]+(?![\w/@])")


def read_text(cell: object) -> str:
    """Returns the cell as NFC text with single spaces, or "" if it is missing."""
    text = "" if pd.isna(cell) else str(cell).encode(errors="replace").decode()
    if len(text) > _MAX_CHARACTERS:
        raise CellError(f"has over {_MAX_CHARACTERS:,} characters, the limit. Split it")
    text = " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())
    return "" if text.lower() in MISSING else text


def is_free_text(cells: pd.Series) -> bool:
    """Returns whether a column holds phrases that seldom repeat, or many distinct sentences.

    Names of two words do not count as free text.
    """
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    non_empty = cells[cells.notna() & (cells != "")]
    texts = [str(cell)[:1000] for cell in non_empty.unique()]
    if len(texts) < (_MIN_DISTINCT_VALUES if len(texts) < len(non_empty) else 4):
        return False
    sample = sorted(texts)[:: len(texts) // _SAMPLED_VALUES + 1]
    mean_words = np.mean([len(_WORD.findall(text)) for text in sample])
    if mean_words < (2.5 if len(texts) > len(non_empty) / 2 else 6):
        return False
    return bool(
        np.mean([bool(parse_number(text) or is_date(text.lower())) for text in sample]) < 0.5
    )
