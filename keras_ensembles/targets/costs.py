"""Reads the costs of mistakes, from a table with the columns `true`, `predicted` and `cost`."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import listed
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.cells import is_workbook, row_noun
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.data.tables.table_files import MissingColumnError, column_key, read_cells
from keras_ensembles.errors import InputError
from keras_ensembles.targets.spellings import label_indices

# Costs are a file, a data frame with the same columns, a list of such rows, or a mapping from
# `(true, predicted)`.
Costs: TypeAlias = (
    str
    | os.PathLike[str]
    | pd.DataFrame
    | list[tuple[str, str, float]]
    | Mapping[tuple[object, object], float]
)

_MAX_COST = 1e30  # Costs are added up in float32.
_COLUMNS = ("true", "predicted", "cost")


def cost_matrix(costs: Costs, names: Sequence[str]) -> np.ndarray:
    """Returns the costs as `[true, predicted]`. An unlisted mistake costs 1.

    Raises:
        InputError: With the line, for an unknown class, a bad number or a repeated pair.
    """
    source, cells = _cells(costs)
    matrix, first_lines = 1 - np.eye(len(names)), dict[tuple[int, int], object]()
    problems = dict(cells.attrs.get("errors", {}))
    for line, true, predicted, cost in cells.drop(index=list(problems)).itertuples():
        texts = [str(cell).strip() for cell in (true, predicted, cost)]
        if not any(texts):
            continue
        row, column = label_indices(names, texts[:2]).tolist()
        value = _number(texts[2], is_workbook(cells) or not isinstance(cost, str))
        if min(row, column) < 0:
            unknown = texts[0] if row < 0 else texts[1]
            problems[line] = f"{unknown[:40]!r} is none of the run's classes, {listed(names)}"
        elif not 0 <= value < _MAX_COST:
            problems[line] = (
                f"the cost {texts[2][:40]!r} is not plainly a number of 0 or more, such as 2.5"
            )
        elif (first := first_lines.setdefault((row, column), line)) != line:
            if value != matrix[row, column]:
                problems[line] = f"this pair has another cost on {row_noun(cells)} {first}"
        else:
            matrix[row, column] = value
    if problems:
        line = min(problems)
        raise InputError(f"On {row_noun(cells)} {line} of {source}, {problems[line]}. Correct it.")
    if not first_lines:
        raise InputError(f"No cost is listed in {source}. Add a row such as: {_example(names)}")
    return matrix


def _cells(costs: Costs) -> tuple[str, pd.DataFrame]:
    """Returns a name for the costs, and their three columns."""
    source = "the costs"
    if isinstance(costs, pd.DataFrame):
        cells = costs.reset_index(drop=True)
    elif isinstance(costs, list):
        cells = pd.DataFrame(costs, columns=_COLUMNS)
    elif isinstance(costs, Mapping):
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in costs):
            raise InputError("A mapping of costs is written as {(true, predicted): cost}.")
        cells = pd.DataFrame([(*pair, cost) for pair, cost in costs.items()], columns=_COLUMNS)
    else:
        source, path = os.fspath(costs), Path(costs).expanduser()
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check --costs.")
        try:
            cells = read_cells(path, _COLUMNS, Schema())
        except MissingColumnError:
            raise InputError(
                f"On line 1 of {source}, the header is missing. Write: {','.join(_COLUMNS)}"
            ) from None
    headings = {column_key(str(heading)): heading for heading in cells}
    if missing := [name for name in _COLUMNS if name not in headings]:
        line = cells.attrs.get("header_line")
        where = f"On line {line} of {source}, the header" if line else "The table of costs"
        raise InputError(f"{where} lacks {listed(missing)}. It needs: {','.join(_COLUMNS)}")
    return source, cells[[headings[name] for name in _COLUMNS]]


def _number(text: str, has_decimal_point: bool) -> float:
    """Returns NaN for anything but a number. `1,000` is none, since it could mean 1 or 1000."""
    number = parse_number(text, has_decimal_point)
    if number is None or number.is_ambiguous:
        return math.nan
    return number.comma if math.isnan(number.point) else number.point


def _example(names: Sequence[str]) -> str:
    return f"{names[0]},{names[-1]},10"
