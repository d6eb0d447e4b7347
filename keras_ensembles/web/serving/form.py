"""The fields of the prediction page's form, and what is wrong or unusual in each of them."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_number
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import NUMBER, Column, Schema

_MAX_CHOICES = 1000
_MAX_CHOICES_IN_HINT = 5


class Field(NamedTuple):
    """The field of one input. `type` and `placeholder` are those of its HTML element."""

    column: str
    label: str
    type: str
    placeholder: str
    choices: Sequence[str]
    hint: str


class Problem(TypedDict):
    """Something about one cell. With `is_error`, its row has no prediction."""

    column: str
    message: str
    is_error: bool
    is_out_of_distribution: bool


def form_field(column: Column) -> Field:
    """Returns a field that says what the training data held, and whether it may stay empty."""
    kind, choices = INPUT_KINDS[column.kind], [value for value in column.values if value]
    hints = []
    if len(choices) > _MAX_CHOICES_IN_HINT:
        hints.append(f"Type or pick one of {len(choices):,} values, such as {choices[0]}.")
    elif choices:
        separator = "; " if any("," in choice for choice in choices) else ", "
        hints.append(f"One of: {separator.join(choices)}.")
    elif column.kind == NUMBER and column.span:
        hints.append(f"Training had {' to '.join(map(format_number, column.span))}.")
    if column.has_blanks:
        hints.append("Leave it empty if it is unknown.")
    label = f"{column.name} ({column.unit})" if column.unit else column.name
    hint = " ".join(hints)
    return Field(
        column.name, label, kind.field_type, kind.placeholder, choices[:_MAX_CHOICES], hint
    )


def cell_problems(cells: pd.DataFrame, schema: Schema) -> list[list[Problem]]:
    """Returns each row's problems in all columns, whereas `predict` stops at its first error."""
    problems: list[list[Problem]] = [[] for _ in range(len(cells))]
    for column in schema.columns:
        kind = INPUT_KINDS[column.kind]
        values, errors = kind.read(cells[column.name], column, schema)
        found = {row: (error, False) for row, error in enumerate(errors) if error}
        is_missing = kind.is_missing(values)
        for note in kind.notes(values, column) if column.name not in schema.files else ():
            for row in np.flatnonzero(note.mask).tolist():
                text = note.describe(values[row])
                if is_missing[row]:
                    text = "It is empty, and every training example had a value"
                if note.is_out_of_distribution:
                    text += ", so the prediction is less reliable"
                found.setdefault(row, (f"{text}.", note.is_out_of_distribution))
        for row, (message, is_out_of_distribution) in found.items():
            problems[row].append(
                Problem(
                    column=column.name,
                    message=message,
                    is_error=bool(errors[row]),
                    is_out_of_distribution=bool(is_out_of_distribution),
                )
            )
    return problems
