"""Columns of free text: how one is known, and how its cells are read."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CellError
from keras_ensembles.data.tables.categories import MISSING
from keras_ensembles.data.tables.date_parsing import is_date
from keras_ensembles.data.tables.number_parsing import parse_number

_MOST_CHARACTERS = 100_000
_LEAST_VALUES = 13
# A run of letters, or one letter of a script that has no spaces.
_WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]|(?<![\w/.@-])[^\W\d_]+(?![\w/@])")


def read_text(cell: Any) -> str:
    text = "" if pd.isna(cell) else str(cell).encode(errors="replace").decode()
    if len(text) > _MOST_CHARACTERS:
        raise CellError(f"has over {_MOST_CHARACTERS:,} characters, the limit. Split it")
    text = " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())
    return "" if text.lower() in MISSING else text


def is_free_text(cells: pd.Series) -> bool:
    """Phrases that seldom repeat, or many sentences. Names of two words are none."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    filled = cells[cells.notna() & (cells != "")]
    texts = [str(cell)[:1000] for cell in filled.unique()]
    if len(texts) < (_LEAST_VALUES if len(texts) < len(filled) else 4):
        return False
    sample = sorted(texts)[:: len(texts) // 200 + 1]
    words = np.mean([len(_WORD.findall(text)) for text in sample])
    if words < (2.5 if len(texts) > len(filled) / 2 else 6):
        return False
    return bool(np.mean([bool(parse_number(x) or is_date(x.lower())) for x in sample]) < 0.5)
