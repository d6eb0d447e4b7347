"""Turns a table's cells into numbers and categories. It asks where it would have to guess."""

import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import NUMBER, Schema
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "?", "-", "–", "—", ".", "<na>", "nat"}
MISSING |= {"#n/a", "#nv", "#value!", "#div/0!", "#ref!", "#num!"}
_SIGNS = {"-", "–", "—", "."}  # Missing among numbers, but values in a column of + and -.
_NO_NUMBER = {"none", "missing", "unknown", "inf", "-inf"}  # Missing only among numbers.
_DECORATION = "[\\s\u00a0\u202f'’$€£¥%]"
# The typographic minus, and full-width forms.
_TO_ASCII = {ord("−"): ord("-"), **{code + 0xFEE0: code for code in range(0x21, 0x7F)}}
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # Decimal mark, thousands mark.
_FEW_VALUES = 12  # With no more than this, "2, 3, 4, 5more" is a category and no typing slip.


def typed_frame(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Float columns with NaN, and lower-case text columns with "", for what is missing.

    Training finds out what each column holds, and leaves dates as text. Prediction is told.
    """
    numeric = schema.names(NUMBER) if schema.columns else None
    texts = {name: _texts(frame[name]) for name in frame if not _is_numeric(frame[name])}
    candidates = {name: text for name, text in texts.items() if numeric is None or name in numeric}
    readings = {name: _readings(text) for name, text in candidates.items()}
    mark = schema.decimal or _evident_mark(readings, frame.attrs.get("separator", ","))
    columns = {}
    for name in frame:
        if name not in texts and (numeric is None or name in numeric):
            columns[name] = frame[name].astype(float)
        elif name in readings and (numeric or _holds_numbers(texts[name], readings[name])):
            columns[name] = _numbers(texts[name], readings[name], mark, bool(schema.decimal))
        else:
            columns[name] = _texts(frame[name], MISSING - _SIGNS).str.normalize("NFC")
    typed = pd.DataFrame(columns, frame.index)
    typed.attrs = frame.attrs
    return typed


def _is_numeric(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "iuf")


def _texts(column: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    text = column.astype(object).where(column.notna(), "").astype(str).str.replace("\0", "")
    text = text.str.strip().str.lower()
    return text.where(~text.isin(missing), "")


def _readings(text: pd.Series) -> pd.DataFrame:
    """The filled cells under each decimal mark, with NaN where a cell is no number under it."""
    filled = text[(text != "") & ~text.isin(_NO_NUMBER)]
    codes, distinct = filled.factorize()
    bare = pd.Series(distinct, dtype=str).str.replace(_DECORATION, "", regex=True)
    bare = bare.str.translate(_TO_ASCII).str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    readings = {}
    for name, (mark, group) in _MARKS.items():
        whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\{group}[0-9]{{2,3}})*\{group}[0-9]{{3}})"
        valid = bare.str.fullmatch(rf"[-+]?{whole}(?:\{mark}[0-9]*)?(?:e[-+]?[0-9]+)?")
        plain = bare.where(valid).str.replace(group, "").str.replace(mark, ".")
        readings[name] = pd.to_numeric(plain, errors="coerce").astype(float)
    return pd.DataFrame(readings).iloc[codes].set_axis(filled.index)


def _evident_mark(readings: dict[str, pd.DataFrame], separator: str) -> str | None:
    """The mark that the file's plain columns prove, else the one that its separator implies."""
    fits = [reading.notna().all() for reading in readings.values()]
    proven = {fit.idxmax() for fit in fits if fit.sum() == 1}
    if proven:
        return str(proven.pop()) if len(proven) == 1 else None
    return "point" if separator in (",", "") else None


def _holds_numbers(text: pd.Series, readings: pd.DataFrame) -> bool:
    is_number = readings.notna().any(axis=1)
    share = is_number.mean()
    if 0.5 < share < 1 and not (share > 0.8 and text.nunique() > _FEW_VALUES):
        line = is_number.idxmin()
        message = "Column %r counts as categories, not numbers, since line %s has %r."
        _log.warning(message, text.name, line, text[line])
        return False
    return bool(share > 0.8)


def _numbers(text: pd.Series, readings: pd.DataFrame, mark: str | None, forced: bool) -> pd.Series:
    fitting = [name for name in ([mark] if forced else readings) if readings[name].notna().all()]
    if not fitting:
        best = readings[mark if forced else readings.notna().sum().idxmax()]
        line = best.index[best.isna()][0]
        raise InputError(
            f"Column {text.name!r} holds numbers, but line {line} has {text[line]!r}. Correct or "
            "empty that cell, or train with the column in --ignore_columns."
        )
    unclear = readings.index[readings["point"] != readings["comma"]]
    if len(fitting) == 2 and len(unclear) and mark is None:
        raise InputError(
            f"Column {text.name!r}, line {unclear[0]}: {text[unclear[0]]!r} may have a decimal or "
            "a thousands mark. Pass --decimal=point or --decimal=comma."
        )
    return readings[mark if mark in fitting else fitting[0]].reindex(text.index)


def looks_like_row_id(column: pd.Series) -> bool:
    """Whole numbers or texts that never repeat, and count up or are named as identifiers."""
    if len(column) < 10 or not column.is_unique:
        return False
    if not _is_numeric(column):
        return True
    named = re.search(r"(^|[\W_])(?i:id|index|no|nr|key)$|[a-z]I[dD]$", str(column.name))
    dense = np.ptp(column.to_numpy()) < 2 * len(column)
    return bool((column % 1 == 0).all() and (named or dense or column.is_monotonic_increasing))


def are_numbers(cells: pd.Series) -> pd.Series:
    return _readings(_texts(cells)).notna().any(axis=1).reindex(cells.index, fill_value=False)
