"""Turns a labelled table into a data set."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.images.path_columns import find_file_column
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.bookkeeping import bookkeeping_columns
from keras_ensembles.data.tables.categories import category_text
from keras_ensembles.data.tables.identifiers import check_no_subjects, subject_column
from keras_ensembles.data.tables.repeated_measures import check_no_repeated_measures
from keras_ensembles.data.tables.rows import check_rows, read_rows_strictly
from keras_ensembles.data.tables.schema_inference import declared_kinds, infer_inputs
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError, unknown_name


def table_dataset(
    name: str, cells: pd.DataFrame, labels: pd.Series, settings: Settings, schema: Schema
) -> Dataset:
    """Reads a table by a stored run's schema or, if `schema` has no columns, fits one first."""
    all_cells = cells
    cells, groups, left_out = _apply_column_settings(cells, settings, schema)
    label_texts, (label_indices,) = index_labels(labels)
    if schema.columns:
        cells = with_run_column_names(cells, schema)
        rows = read_rows_strictly(cells, schema)
        check_rows(rows, schema)
        if groups is None and (
            subject := subject_column(cells.drop(columns=[*rows], errors="ignore"))
        ):
            groups = _as_groups(cells[subject])
    else:
        # A pair of arrays has no label column, and the estimators have sorted its rows.
        inferred = infer_inputs(
            cells,
            label_indices,
            settings,
            schema,
            has_groups=groups is not None,
            in_user_order=labels.name is not None,
        )
        schema, left_out = inferred.schema, left_out | inferred.left_out
        if not schema.columns:
            raise InputError(
                f"{name} has no usable column beside the labels. Left out: {left_out}. Add "
                "features, or keep one with --number_columns, --category_columns or --text_columns."
            )
        if inferred.subject_column:
            groups = _as_groups(cells[inferred.subject_column])
        cells = cells[list(schema.names())]
        rows = read_rows_strictly(cells, schema)
        if groups is None:
            comparable = rows.drop(columns=list(schema.files))
            if len(comparable.columns):
                check_no_subjects(comparable, label_indices, inferred.exempt)
                check_no_repeated_measures(comparable, labels, inferred.exempt)

    names = list(map(str, labels.index))
    return Dataset(
        name,
        label_texts,
        Split(
            label_indices, rows.iloc.__getitem__, names, groups, cells=cells, all_cells=all_cells
        ),
        None,
        schema,
        label_column=labels.name,
        left_out=left_out,
        sentinels=_sentinels_in(cells, schema),
        averaged_labels=all_cells.attrs.get("averaged_labels", False),
    )


def with_test_table(
    dataset: Dataset, cells: pd.DataFrame, labels: pd.Series, settings: Settings
) -> Dataset:
    """Adds a test split, which is read by the schema of the training table."""
    test = table_dataset(dataset.name, cells, labels, settings, dataset.schema).train
    train_labels = np.array(dataset.label_texts, object)[dataset.train.labels]
    label_texts, (train_indices, test_indices) = index_labels(train_labels, labels)
    return dataclasses.replace(
        dataset,
        label_texts=label_texts,
        train=dataclasses.replace(dataset.train, labels=train_indices),
        test=dataclasses.replace(test, labels=test_indices),
    )


def with_run_column_names(cells: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Lets a run whose only input is a file take it from a column of any name."""
    kind = schema.lone_file_kind
    if not kind or column_key(name := schema.names()[0]) in map(column_key, cells):
        return cells
    if (found := find_file_column(cells[(cells != "").any(axis=1)])) is None:
        raise InputError(f"This run predicts from {kind}s, and no column of the table names any.")
    return cells.assign(**{name: cells[found]})


def as_frame(rows: np.ndarray | pd.DataFrame) -> pd.DataFrame:
    """Returns rows from Python as cells, with strings for column names and a plain index."""
    frame = pd.DataFrame(rows).infer_objects().reset_index(drop=True)
    frame.columns = names = pd.Index(list(map(str, frame.columns)), dtype=object)
    if names.has_duplicates:
        raise InputError(f"Two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return frame


def array_as_frame(rows: object, schema: Schema) -> pd.DataFrame:
    """An array's columns go by position, unless the run was trained on an array too."""
    cells = as_frame(rows)
    if not set(schema.names()) <= set(cells) and cells.shape[1] == len(schema.columns):
        cells.columns = schema.names()
    return cells


def name_by_position(
    inputs: np.ndarray | pd.DataFrame, names: Sequence[str] | None
) -> np.ndarray | pd.DataFrame:
    """Names a table's columns by their position, as scikit-learn does. Images are unchanged."""
    if np.ndim(inputs) != 2:
        return inputs
    are_distinct = names is not None and len(set(names)) == inputs.shape[1]
    columns = names if are_distinct else range(inputs.shape[1])
    return as_frame(pd.DataFrame(inputs).set_axis(columns, axis=1))


def _apply_column_settings(
    cells: pd.DataFrame, settings: Settings, schema: Schema
) -> tuple[pd.DataFrame, np.ndarray | None, dict[str, str]]:
    """Applies `--ignore_columns` and `--group_column`, and drops an annotation tool's columns.

    Args:
        cells: The table.
        settings: The user's settings.
        schema: A stored run's schema. Without one, every column that the settings name must exist.

    Returns:
        The remaining cells, each row's group if there is a group column, and the reason for each
        column that was removed.
    """
    reasons = dict.fromkeys(settings.ignore_columns, "--ignore_columns")
    if settings.group_column:
        reasons[settings.group_column] = "--group_column"
    by_key = {column_key(name): name for name in cells}
    for name in (*declared_kinds(settings), *map(str, reasons)):
        if not schema.columns and column_key(name) not in by_key:
            raise unknown_name("column", name, cells.columns)
    wanted = set(map(column_key, (*declared_kinds(settings), *schema.names())))
    unwanted = (name for name in bookkeeping_columns(cells) if column_key(name) not in wanted)
    left_out, groups = dict.fromkeys(unwanted, "it describes the labelling"), None
    for name, reason in reasons.items():
        if (column := by_key.get(column_key(str(name)))) is not None:
            left_out[column] = reason
            if name == settings.group_column:
                groups = _as_groups(cells[column])
    return cells.drop(columns=list(left_out)), groups, left_out


def _sentinels_in(cells: pd.DataFrame, schema: Schema) -> list[tuple[str, float]]:
    """Returns each number that was read as a missing value, with its column's name."""
    sentinels = []
    for column in schema.columns:
        if column.sentinels and column.has_blanks and column.name in cells:
            literal = column._replace(sentinels=())
            values, _ = INPUT_KINDS[column.kind].read(cells[column.name], literal, schema)
            sentinels += [(column.name, x) for x in np.intersect1d(column.sentinels, values)]
    return sentinels


def _as_groups(cells: pd.Series) -> np.ndarray:
    return cells.astype(object).map(category_text).to_numpy(str)
