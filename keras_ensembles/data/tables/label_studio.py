"""Turns a Label Studio export, which has a row for each annotation, into a row for each task."""

import collections
import contextlib
import hashlib
import json
import logging
import statistics
from collections.abc import Collection
from typing import Any

import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.dataset import as_label_texts
from keras_ensembles.data.images.path_columns import names_inputs
from keras_ensembles.data.images.server_paths import holds_addresses, with_local_images
from keras_ensembles.data.tables.bookkeeping import bookkeeping_columns
from keras_ensembles.data.tables.free_text import is_free_text
from keras_ensembles.data.tables.number_columns import FEW_VALUES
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


def tasks_table(
    cells: pd.DataFrame, label: str, named: Collection[str], target: str | None
) -> pd.DataFrame:
    """Returns the annotated tasks, with local paths and plain labels.

    Args:
        cells: The export.
        label: The column of labels.
        named: The `column_key` of each column that the settings or the run name. Other answers
            than these and the labels are dropped, since a new example would not have them.
        target: The kind of target, if the user has named one.
    """
    is_open = (cells[[*EXPORT_COLUMNS, label]].fillna("") == "").all(axis=1)
    if is_open.all():
        raise InputError("No task of this Label Studio export has an annotation.")
    if is_open.any():
        _log.warning("%d tasks have no annotation, and are skipped.", is_open.sum())
    cells = cells[~is_open]
    may_average = target == "number" or (target is None and _are_numbers(cells[label]))
    for name in cells:
        is_used = name == label or column_key(name) in named
        if name == label or cells[name].map(_results).any():
            cells = (
                cells.assign(**{name: _plain(cells[name])}) if is_used else cells.drop(columns=name)
            )
    numbers = pd.to_numeric(cells[label][cells[label] != ""], errors="coerce")
    return with_local_images(_one_row_per_task(cells, label, may_average and numbers.notna().all()))


def _holds_inputs(cells: pd.Series) -> bool:
    return names_inputs(cells) or holds_addresses(cells) or is_free_text(cells)


def _results(cell: Any) -> list[JsonObject]:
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


def _are_numbers(cells: pd.Series) -> bool:
    """Returns whether the answers are ratings or numbers, rather than choices."""
    results = [result for cell in cells for result in _results(cell)]
    if results:
        return all({"rating", "number"} & set(result) for result in results)
    numbers = pd.to_numeric(cells[cells.fillna("") != ""], errors="coerce")
    is_quantity = cells.name in ("rating", "number") or numbers.nunique() > FEW_VALUES
    return bool(numbers.notna().all() and (is_quantity or (numbers % 1).any()))


def _one_row_per_task(cells: pd.DataFrame, label: str, average: bool) -> pd.DataFrame:
    """Keeps one row of each task, with the mean of its answers or else the most frequent one.

    A tie is settled by the task's hash. Skipping such tasks would leave only the easy ones.
    """
    rows_by_task = collections.defaultdict(list)
    for row, task in enumerate(cells["id"]):
        rows_by_task[(row,) if pd.isna(task) or task == "" else task].append(row)
    labels, merged, tied, has_means = cells[label].tolist(), [], 0, False
    for task, rows in rows_by_task.items():
        answers = [labels[row] for row in rows if labels[row]]
        if average and len(set(answers)) > 1:
            merged.append(as_label_texts([statistics.fmean(map(float, answers))], 1)[0])
            has_means = True
            continue
        winners = sorted(statistics.multimode(answers)) or [""]
        tied += len(winners) > 1
        merged.append(winners[hashlib.sha256(str(task).encode()).digest()[0] % len(winners)])
    if tied:
        _log.warning(
            "The annotators are evenly split on %d of %d tasks. Each gets one of its answers at "
            "random, so the estimate includes their disagreement.",
            tied,
            len(merged),
        )
    tasks = cells.iloc[[rows[0] for rows in rows_by_task.values()]].assign(**{label: merged})
    tasks.attrs["averaged_labels"] = has_means
    return tasks
