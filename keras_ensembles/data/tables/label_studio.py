"""Turns a Label Studio export, which has a row for each annotation, into a row for each task."""

import collections
import contextlib
import json
import logging
from collections.abc import Collection
from typing import Any

import pandas as pd

from keras_ensembles.data.images.path_columns import names_images
from keras_ensembles.data.images.server_paths import holds_addresses, with_local_images
from keras_ensembles.data.tables.bookkeeping import bookkeeping_columns
from keras_ensembles.data.tables.free_text import is_free_text
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

EXPORT_COLUMNS = ("annotation_id", "annotator")
# Label Studio's own templates give their choices these names.
_TEMPLATE_NAMES = ("choice", "choices", "sentiment")


def is_export(cells: pd.DataFrame) -> bool:
    return {*EXPORT_COLUMNS, "id"} <= set(cells)


def answer_columns(cells: pd.DataFrame) -> list[str]:
    """Returns the columns that may hold the labels. A project can give them any name."""
    others = cells.columns.difference(bookkeeping_columns(cells), sort=False)
    answers = [name for name in others if cells[name].map(_results).any()]
    plain = [name for name in others if name not in answers and not _holds_inputs(cells[name])]
    # The full JSON export marks every answer. The others write a single choice as plain text.
    if answers and "lead_time" not in cells:
        return answers
    return answers + ([name for name in plain if name in _TEMPLATE_NAMES] or plain)


def tasks_table(cells: pd.DataFrame, label: str, named: Collection[str]) -> pd.DataFrame:
    """Returns the annotated tasks, with local paths and plain labels.

    Args:
        cells: The export.
        label: The column of labels.
        named: The `column_key` of each column that the settings or the run name. Other answers
            than these and the labels are dropped, since a new example would not have them.
    """
    is_open = (cells[[*EXPORT_COLUMNS, label]].fillna("") == "").all(axis=1)
    if is_open.all():
        raise InputError("No task of this Label Studio export has an annotation.")
    if is_open.any():
        _log.warning("%d tasks have no annotation, and are skipped.", is_open.sum())
    cells = cells[~is_open]
    for name in cells:
        is_used = name == label or column_key(name) in named
        if name == label or cells[name].map(_results).any():
            cells = (
                cells.assign(**{name: _plain(cells[name])}) if is_used else cells.drop(columns=name)
            )
    return with_local_images(_by_majority(cells, label))


def _holds_inputs(cells: pd.Series) -> bool:
    return names_images(cells) or holds_addresses(cells) or is_free_text(cells)


def _results(cell: Any) -> list[dict[str, Any]]:
    """Returns the results that a cell holds as JSON, or none if it is a plain value."""
    with contextlib.suppress(ValueError):
        if isinstance(cell, str) and cell.startswith(('{"', '[{"')):
            parsed = json.loads(cell)
            return parsed if isinstance(parsed, list) else [parsed]
    return []


def _answers(cell: Any, column: str) -> list[str]:
    if not (results := _results(cell)):
        return [] if pd.isna(cell) or cell == "" else [str(cell)]
    answers = []
    for result in results:
        match result:
            case {"choices": choices} if not {"x", "start", "points"} & set(result):
                answers += [x if isinstance(x, str) else "/".join(x) for x in choices]
            case {"taxonomy": paths}:
                answers += ["/".join(path) for path in paths]
            case {"rating": number} | {"number": number}:
                answers.append(str(number))
            case _:
                raise InputError(
                    f"Column {column!r} holds regions or free text, with the keys {list(result)}. "
                    "Labels must describe a whole example: name a column of choices, a taxonomy, "
                    "ratings or numbers in --label_column."
                )
    return sorted(set(answers))


def _plain(cells: pd.Series) -> list[str]:
    """Returns each cell's one answer or, if any cell has several, its list of answers."""
    answers = [_answers(cell, str(cells.name)) for cell in cells]
    if max(map(len, answers)) > 1:
        return [json.dumps(own, ensure_ascii=False) for own in answers]
    return ["".join(own) for own in answers]


def _by_majority(cells: pd.DataFrame, label: str) -> pd.DataFrame:
    """Keeps one row of each task, with its most frequent label. A task with a tie is skipped."""
    rows_by_task = collections.defaultdict(list)
    for row, task in enumerate(cells["id"]):
        rows_by_task[(row,) if pd.isna(task) or task == "" else task].append(row)
    labels, kept, tied = cells[label].tolist(), [], []
    for task, rows in rows_by_task.items():
        votes = collections.Counter(labels[row] for row in rows if labels[row]).most_common(2)
        if len(votes) == 2 and votes[0][1] == votes[1][1]:
            tied.append(str(task))
        else:
            kept.append(next(row for row in rows if not votes or labels[row] == votes[0][0]))
    if tied:
        message = "The annotators are evenly split on %d tasks, which are skipped: id %s."
        _log.warning(message, len(tied), ", ".join(tied[:10]))
    return cells.iloc[sorted(kept)]
