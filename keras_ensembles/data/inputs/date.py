"""Date and time inputs, whose values are timestamps without a time zone."""

import numpy as np
import pandas as pd

from keras_ensembles.data.inputs.kind import InputKind
from keras_ensembles.data.schema import DATE, Column, Schema
from keras_ensembles.data.tables.categories import plain_text
from keras_ensembles.data.tables.date_forms import lack_years, number_format, text_format
from keras_ensembles.data.tables.date_parsing import (
    as_days,
    date_column,
    is_date,
    possible_orders,
    read_date,
)
from keras_ensembles.data.tables.number_columns import parse_distinct
from keras_ensembles.data.tables.number_parsing import with_value_range

_SAMPLED_VALUES = 200


class DateInput(InputKind):
    name, heading, dtype, placeholder = DATE, "Dates", "datetime64[s]", "2024-12-31"

    def detect(self, cells: pd.Series) -> bool:
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return False
        if _column_format(cells):
            return True
        texts = [plain_text(cell) for cell in parse_distinct(cells)]
        sample = texts[:: len(texts) // _SAMPLED_VALUES + 1]
        return bool(sample and np.mean(list(map(is_date, sample))) > 0.8 and not lack_years(texts))

    def fit(self, cells: pd.DataFrame, schema: Schema) -> list[Column]:
        texts = {name: list(map(plain_text, cells[name].unique())) for name in cells}
        orders = {name: possible_orders(dates) for name, dates in texts.items()}
        # A column that does not prove whether the day or the month is first follows the others.
        shared_orders = set.intersection(*orders.values())
        columns = []
        for name in cells:
            allowed = {schema.date_order} if schema.date_order else shared_orders or orders[name]
            column = date_column(name, texts[name], allowed)
            column = column._replace(date_format=_column_format(cells[name]))
            days = as_days(pd.Series(self.read(cells[name], column, schema)[0]))
            columns.append(with_value_range(column, days, sentinels=()))
        return columns

    def parse(
        self, cell: object, column: Column, schema: Schema, in_workbook: bool = False
    ) -> object:
        return read_date(cell, column, schema.date_order)

    def with_parts(
        self, value: object, column: Column, is_kept: np.ndarray, share: float
    ) -> object:
        days = super().with_parts(value, column, is_kept, share)
        return value if is_kept.all() else pd.to_datetime(days, unit="D").floor("s")

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        return super().drift_statistics(as_days(values), column)


def _column_format(cells: pd.Series) -> str | None:
    """Returns how the cells stand for dates, if only the whole column shows that they do."""
    if cells.dtype.kind in "iuf":
        return number_format(str(cells.name), cells.astype(float))
    parsed = parse_distinct(cells)
    form = text_format(str(cells.name), list(map(plain_text, parsed)))
    if form or not all(parsed.values()):
        return form
    numbers = {cell: x.point for cell, x in parsed.items() if x and not x.unit}
    return number_format(str(cells.name), cells.map(numbers).astype(float))
