"""Decides which columns of a training table are inputs, and of which kind each one is."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.formatting import format_flag
from keras_ensembles.data.images.path_columns import find_files, find_stem_column, names_inputs
from keras_ensembles.data.inputs.kind import InputKind
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import DATE, IMAGE, TEXT, Column, Schema
from keras_ensembles.data.tables.identifiers import row_identifier, subject_column
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.data.unsupported import check_no_regions, unsupported_files
from keras_ensembles.errors import InputError


class InferredInputs(NamedTuple):
    """The result of `infer_inputs`.

    Attributes:
        schema: The schema, with a fitted column for each input.
        left_out: The columns that identify rows or subjects, each with the reason.
        subject_column: The column that names subjects such as patients, if one was found.
        exempt: The inputs that need not be checked for naming subjects.
    """

    schema: Schema
    left_out: dict[str, str]
    subject_column: str | None
    exempt: list[str]


def declared_kinds(settings: Settings) -> dict[str, InputKind]:
    """Returns the kinds that the user gave with flags such as `--number_columns`, by column."""
    return {
        name: kind
        for kind in INPUT_KINDS.values()
        if kind.setting
        for name in getattr(settings, kind.setting)
    }


def infer_inputs(
    cells: pd.DataFrame,
    labels: np.ndarray,
    settings: Settings,
    schema: Schema,
    *,
    has_groups: bool,
    in_user_order: bool,
) -> InferredInputs:
    """Fits a schema to a training table.

    Args:
        cells: The table, without its labels and the columns that the user left out.
        labels: An integer for each row's label.
        settings: The user's settings.
        schema: A schema without columns, which says how the file is read.
        has_groups: Whether the user named a column of subjects, so that none is searched for.
        in_user_order: Whether the rows are still in the order in which the user gave them.
    """
    declared = {column_key(name): kind for name, kind in declared_kinds(settings).items()}
    kinds = {name: declared[column_key(name)] for name in cells if column_key(name) in declared}
    # The paper's recipe has no text encoder, so there a column of text is categorical.
    candidates = [k for k in INPUT_KINDS.values() if k.name != TEXT or settings.recipe != "paper"]
    left_out = {
        name: advice
        for name in cells.select_dtypes(exclude="number")
        if name not in kinds and (advice := unsupported_files(map(str, cells[name].iloc[:100])))
    }
    cells = cells.drop(columns=list(left_out))
    # Dates come first, since they may look like identifiers, like numbers or like phrases.
    kinds |= _detect(cells.drop(columns=list(kinds)), [INPUT_KINDS[DATE]])
    kinds |= _detect(
        cells.drop(columns=list(kinds)), (k for k in candidates if k.values_are_unique)
    )
    kinds |= _detect_file_stems(cells, kinds)
    if INPUT_KINDS[IMAGE] in kinds.values():
        check_no_regions(name for name in cells if column_key(name) not in declared)
    exempt = list(kinds)

    remaining = cells.drop(columns=exempt)
    if subject := None if has_groups else subject_column(remaining):
        left_out[subject] = "its rows share a fold"
    for name in remaining.columns.difference(list(left_out), sort=False):
        if reason := row_identifier(cells[name], labels, in_order=in_user_order):
            left_out[name] = reason
    kinds |= _detect(
        remaining.drop(columns=list(left_out), errors="ignore"),
        (k for k in candidates if not k.values_are_unique),
    )

    fitted: dict[str, Column] = {}
    for kind in dict.fromkeys(kinds.values()):
        columns = kind.fit(cells[[name for name in cells if kinds.get(name) is kind]], schema)
        fitted |= {column.name: column for column in columns}
    schema = dataclasses.replace(schema, columns=tuple(fitted[n] for n in cells if n in fitted))
    return InferredInputs(schema, left_out, subject, exempt)


def _detect(cells: pd.DataFrame, candidates: Iterable[InputKind]) -> dict[str, InputKind]:
    """Returns the first of the candidates that detects each column, where one does."""
    candidates = list(candidates)
    kinds = {name: next((k for k in candidates if k.detect(cells[name])), None) for name in cells}
    return {name: kind for name, kind in kinds.items() if kind}


def _detect_file_stems(cells: pd.DataFrame, kinds: dict[str, InputKind]) -> dict[str, InputKind]:
    """Finds a column that names images without their suffix, in a table that has no paths.

    Beside other columns it could as well be a plain identifier, so the user must decide.
    """
    if any(names_inputs(cells[name]) for name in kinds) or not (name := find_stem_column(cells)):
        return {}
    if others := [other for other in cells if other != name]:
        files = find_files(cells[name]) or []
        raise InputError(
            f"Column {name!r} names images such as {files[0]}. To train on the images alone, pass "
            f"{format_flag('ignore_columns', *others)}. For the table alone, "
            f"{format_flag('ignore_columns', name)}. To use both, write the files' paths in the "
            "column, with their suffix."
        )
    return {name: INPUT_KINDS[IMAGE]}
