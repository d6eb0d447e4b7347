"""Numerical inputs, whose values are floats with NaN for a missing one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_number, listed
from keras_ensembles.data.inputs.kind import DriftCheck, InputKind, Note
from keras_ensembles.data.schema import NUMBER, Column, Schema
from keras_ensembles.data.tables.cells import raise_first_error, row_noun
from keras_ensembles.data.tables.missing_codes import missing_codes
from keras_ensembles.data.tables.number_columns import (
    FEW_VALUES,
    ambiguous_column,
    are_codes,
    parse_distinct,
)
from keras_ensembles.data.tables.number_parsing import (
    MAX_VALUE,
    has_one_unit,
    proven_decimal_marks,
    read_number,
    with_value_range,
)


class NumberInput(InputKind):
    name, heading, setting = NUMBER, "Numbers", "number_columns"

    def detect(self, cells: pd.Series) -> bool:
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return False
        parsed = parse_distinct(cells)
        numbers = [number for number in parsed.values() if number]
        if len(numbers) == len(parsed) and are_codes(cells, parsed):
            return False
        if not parsed:
            return True
        if len(parsed) > FEW_VALUES:
            return len(numbers) > 0.8 * len(parsed)
        # Among few values, a word makes the column categorical unless it is a single typo.
        words = cells.isin([cell for cell, number in parsed.items() if not number]).sum()
        has_one_typo = len(numbers) > 2 and words == 1 and len(cells) > 20
        return has_one_unit(numbers) and (not words or has_one_typo)

    def fit(self, cells: pd.DataFrame, schema: Schema) -> list[Column]:
        # A column that does not prove its decimal mark follows the others, and then the separator.
        marks: set[str] = set()
        for name in cells:
            marks |= proven_decimal_marks(filter(None, parse_distinct(cells[name]).values()))
        if not marks and cells.attrs.get("separator", ",") in (",", ""):
            marks = {"point"}
        return [self.fit_column(cells[name], schema, marks) for name in cells]

    def fit_column(self, cells: pd.Series, schema: Schema, table_marks: set[str]) -> Column:
        """Fits one column. `table_marks` are the decimal marks of the rest of the table."""
        name = str(cells.name)
        numbers = [number for number in parse_distinct(cells).values() if number]
        if not has_one_unit(numbers):
            raise ambiguous_column(name, "mixes units", cells)
        marks = {schema.decimal} if schema.decimal else proven_decimal_marks(numbers) or table_marks
        column = Column(
            name,
            NUMBER,
            unit=max((number.unit for number in numbers), default=""),
            decimal=next(iter(marks)) if len(marks) == 1 else None,
        )
        values, errors = self.read(cells, column, schema)
        raise_first_error(pd.Series(errors, cells.index), row_noun(cells))
        return with_value_range(column, pd.Series(values), missing_codes(pd.Series(values)))

    def parse(self, cell: Any, column: Column, schema: Schema, in_workbook: bool = False) -> float:
        return read_number(cell, column, schema.decimal, in_workbook)

    def read(
        self, cells: pd.Series, column: Column, schema: Schema
    ) -> tuple[np.ndarray, np.ndarray]:
        if cells.dtype.kind in "iuf":  # Numbers from Python need no parsing.
            values = cells.to_numpy(float, na_value=np.nan)
            if not (np.abs(values) >= MAX_VALUE).any():
                values = np.where(np.isin(values, column.sentinels), np.nan, values)
                return values, np.full(len(cells), "")
        return super().read(cells.rename(column.name), column, schema)

    def overview(self, schema: Schema) -> dict[str, str]:
        names = (f"{c.name} (in {c.unit})" if c.unit else c.name for c in schema.columns)
        return {self.heading: listed(names)}

    def notes(self, values: np.ndarray, column: Column) -> Iterator[Note]:
        yield from super().notes(values, column)
        if column.span:
            low, high = column.bounds
            span = " to ".join(map(format_number, column.span))
            yield Note(
                (values < low) | (values > high),
                lambda value: f"{format_number(value)} is far out of range ({span})",
                is_out_of_distribution=True,
            )

    def drift_checks(self, column: Column) -> list[DriftCheck | None]:
        return [DriftCheck(lambda old, new: f"column {column.name!r} {_describe_drift(old, new)}")]


def _describe_drift(old: np.ndarray, new: np.ndarray) -> str:
    missing_now, missing_before = np.isnan(new).mean(), np.isnan(old).mean()
    if abs(missing_now - missing_before) > 0.25 or max(missing_now, missing_before) == 1:
        return f"is blank in {missing_now:.0%} of the rows, and was in {missing_before:.0%}"
    range_now, range_before = (
        " to ".join(map(format_number, np.nanquantile(values, [0.1, 0.9]))) for values in (new, old)
    )
    return f"is mostly {range_now}, and was {range_before}"
