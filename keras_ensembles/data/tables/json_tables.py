"""Reads JSON and JSON Lines as a table, with a row for each object."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.tables.label_studio_json import annotation_records, is_task
from keras_ensembles.data.tables.workbooks import MAX_CELLS, Row, cell_text, check_size
from keras_ensembles.errors import InputError

_Record = tuple[int, Any]  # An object with its line or, in an array, its position from 1.


def json_rows(path: Path, text: str) -> list[Row]:
    """Returns the header as line 0, and then the rows. A key that an object lacks is blank."""
    records = _parse(path, text)
    for line, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{path}, entry {line} is not an object such as {{"label": "cat"}}.')
    if records and all(is_task(record) for _, record in records):
        records = list(enumerate((x for _, task in records for x in annotation_records(task)), 1))
    flat = [_flattened(record) for _, record in records]
    names = list(dict.fromkeys(name for record in flat for name in record))
    check_size(path, len(flat) * len(names), MAX_CELLS)
    columns = [column_texts([record.get(name) for record in flat]) for name in names]
    rows = zip(records, *columns, strict=True)
    return [(0, list(map(cell_text, names))), *((line, cells) for (line, _), *cells in rows)]


def column_texts(values: Sequence[Any]) -> list[str]:
    """Returns typed values as cells. Lists become JSON, unless each of them holds one value."""
    values = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    if all(len(value) == 1 for value in values if isinstance(value, list)):
        values = [value[0] if isinstance(value, list) else value for value in values]
    return [
        cell_text(json.dumps(x, ensure_ascii=False, default=str) if type(x) in (list, dict) else x)
        for x in values
    ]


def _parse(path: Path, text: str) -> list[_Record]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if not text.lstrip().startswith("["):
            return _parse_lines(path, text)
        raise InputError(f"{path} is not valid JSON: {error}. Export it again.") from error
    if not isinstance(document, dict):
        return list(enumerate(document if isinstance(document, list) else [document], start=1))
    if is_task(document) or ".jsonl" in path.suffixes or ".ndjson" in path.suffixes:
        return [(1, document)]
    arrays = [x for x in document.values() if isinstance(x, list) and x and isinstance(x[0], dict)]
    if len(arrays) != 1:
        raise InputError(
            f"{path} is one JSON object with the keys {list(document)[:5]}, and not a table. Write "
            "an object for each example, as pandas does with to_json(orient='records')."
        )
    return list(enumerate(arrays[0], start=1))


def _parse_lines(path: Path, text: str) -> list[_Record]:
    records = []
    # `splitlines` would also split at the Unicode separators that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if line.strip():
                records.append((number, json.loads(line)))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number} is not valid JSON ({error.msg}). Put one whole object on "
                "each line."
            ) from error
    return records


def _flattened(record: JsonObject, prefix: str = "") -> JsonObject:
    """Gives a nested key a column such as `meta.dose`. Label Studio's `choices` stay one cell."""
    flat: JsonObject = {}
    for key, value in record.items():
        if isinstance(value, dict) and list(value) != ["choices"]:
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
