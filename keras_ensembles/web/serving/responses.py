"""Turns prediction requests into the JSON text of their responses."""

import contextlib
import io
import json
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from keras_ensembles.aliases import JsonObject, Keywords
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import SIGNAL, Schema
from keras_ensembles.data.tables.cells import is_workbook, select_columns
from keras_ensembles.data.tables.rows import read_records
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.data.unlabelled import Inputs, read_chunks
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.heat_maps import HEAT_MAP, has_quick_heat_maps
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.tables import PredictionTables
from keras_ensembles.spreadsheets import write_rows
from keras_ensembles.web.serving.file_uploads import SavedFiles, split_uploads
from keras_ensembles.web.serving.form import cell_problems
from keras_ensembles.web.serving.page_data import row_reasons, rule_facts
from keras_ensembles.web.serving.uploads import Upload, read_json_rows, read_table_upload

PredictionsFactory = Callable[..., PredictionTables]  # It takes the options as keywords.
# This takes predictions and a function that gives their raw inputs, and returns what clients get.
Recorder = Callable[[list[JsonObject], Callable[[], Sequence[JsonObject]]], list[JsonObject]]

_MAX_BATCHED_BYTES = 20_000
_MAX_SHOWN = 100  # The page lists this many predictions.
_MAX_OCCLUSION_MAPS = 8


class PredictRequest(NamedTuple):
    """One request to `/predict`.

    Attributes:
        body: The uploaded files, or the text of the JSON.
        options: The options of `predict`.
        encoding: The text encoding of an uploaded table, if the client gave one.
        for_page: Whether the response also holds what the page shows: previews, each cell's
            problems and a CSV file.
        max_heat_maps: That includes heat maps for up to this many inputs.
    """

    body: list[Upload] | bytes
    options: Keywords
    encoding: str | None
    for_page: bool
    max_heat_maps: int = 0

    @property
    def size(self) -> int:
        body = self.body
        return len(body) if isinstance(body, bytes) else sum(len(file.content) for file in body)

    def is_batchable(self, schema: Schema) -> bool:
        """Returns whether it may be one row of plain cells, to be predicted in a batch."""
        is_plain = not (schema.files or self.for_page or self.encoding)
        return is_plain and self.size < _MAX_BATCHED_BYTES


def max_heat_maps(predictor: Predictor) -> int:
    """Returns how many inputs of a request get a heat map. A recording's is slower."""
    if has_quick_heat_maps(predictor):
        return _MAX_SHOWN
    return _MAX_OCCLUSION_MAPS if predictor.schema.files and not predictor.schema.shape else 0


def respond(
    predictions: PredictionsFactory,
    schema: Schema,
    requests: Sequence[PredictRequest],
    record: Recorder = lambda predictions, inputs: predictions,
) -> list[str | Exception]:
    """Returns each request's response or exception. The requests all have the same options."""
    responses: dict[int, str | Exception] = {}
    if requests[0].is_batchable(schema):
        responses |= _respond_in_one_batch(predictions, schema, requests, record)
    for index, request in enumerate(requests):
        try:
            if index not in responses:
                responses[index] = _respond(predictions, schema, request, record)
        except Exception as error:  # It belongs to this request, and must not fail the others.
            responses[index] = error
    return [responses[index] for index in range(len(requests))]


def _respond_in_one_batch(
    predictions: PredictionsFactory,
    schema: Schema,
    requests: Sequence[PredictRequest],
    record: Recorder,
) -> dict[int, str]:
    """Responds to the requests that hold one readable row. `_respond` reports any error."""
    records = {}
    for index, request in enumerate(requests):
        with contextlib.suppress(Exception):
            (records[index],) = _records(request.body, schema)
    with contextlib.suppress(Exception):
        indices, rows = read_records(records, schema)
        if indices:
            table = predictions(**requests[0].options).single_rows(rows)
            raw = [{name: records[x][name] for name in schema.names()} for x in indices]
            pairs = zip(indices, record(_json_records(table), lambda: raw), strict=True)
            return {index: _as_json({"predictions": [row]}) for index, row in pairs}
    return {}


def _records(body: list[Upload] | bytes, schema: Schema) -> list[dict[str, object]]:
    if isinstance(body, bytes):
        return read_json_rows(body, schema)
    cells = read_table_upload(body, schema)
    # A workbook's numbers are parsed differently, and a line with an error is not a row.
    return [] if is_workbook(cells) or cells.attrs["errors"] else cells.to_dict("records")


def _respond(
    predictions: PredictionsFactory, schema: Schema, request: PredictRequest, record: Recorder
) -> str:
    extras: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder:
        saved = SavedFiles(Path(folder), schema)
        inputs = _inputs(request, schema, saved)
        chunks = read_chunks(inputs, schema)
        with_heat_maps = 0 < len(inputs) <= request.max_heat_maps  # type: ignore[arg-type]
        maker = predictions(**request.options)
        table = pd.concat(maker.tables(chunks, with_heat_maps=with_heat_maps), ignore_index=True)
        if request.for_page:
            extras |= rule_facts(maker)
            if (
                isinstance(request.body, bytes)
                and isinstance(inputs, pd.DataFrame)
                and len(inputs) == 1
            ):
                extras["reasons"] = row_reasons(maker, inputs)
            grids = table.pop(HEAT_MAP) if with_heat_maps else None
            extras["heat_maps"] = [] if grids is None else saved.previews(table, list(grids))
            extras["previews"] = saved.previews(table[:_MAX_SHOWN])
            extras["audio"] = saved.audio(table[:_MAX_SHOWN])
            extras["problems"] = (
                cell_problems(inputs[:_MAX_SHOWN], schema)
                if isinstance(inputs, pd.DataFrame)
                else []
            )
        table = saved.with_client_names(table)
        rows = record(_json_records(table), lambda: _raw_inputs(inputs, schema, saved))
    if not request.for_page and (table["error"] != "").all():
        reasons = (f"{row.input}: {row.error}" for row in table[:_MAX_SHOWN].itertuples())
        raise InputError(f"The input cannot be read. {'; '.join(reasons)}.")
    if request.for_page:
        table = table.drop(columns=[x for x in table if x not in rows[0]])
        if isinstance(inputs, pd.DataFrame):  # The download keeps columns such as the user's IDs.
            others = inputs.drop(columns=list(schema.names())).reset_index(drop=True)
            table = table.join(others.rename(columns={x: f"{x}_given" for x in table}))
        write_rows(table, csv := io.StringIO())
        extras["csv"] = csv.getvalue()
    return _as_json({"predictions": rows, **extras})


def _raw_inputs(inputs: Inputs, schema: Schema, saved: SavedFiles) -> list[JsonObject]:
    """Returns each example's cells as they were sent, with a file as its name and content."""
    names = list(schema.names())
    cells = inputs[names] if isinstance(inputs, pd.DataFrame) else pd.DataFrame({names[0]: inputs})
    return [
        row | {name: saved.encoded(row[name]) for name in schema.files}
        for row in _json_records(cells)
    ]


def _json_records(table: pd.DataFrame) -> list[JsonObject]:
    """Returns the rows with None for what JSON cannot hold. pandas' `to_json` would round them."""

    def plain(value: object) -> object:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return [{name: plain(x) for name, x in row.items()} for row in table.to_dict("records")]


def _as_json(content: dict[str, object]) -> str:
    return json.dumps(content, separators=(",", ":"), default=lambda array: array.tolist())


def _inputs(request: PredictRequest, schema: Schema, saved: SavedFiles) -> Inputs:
    """Returns the inputs of `predict`, in which every path is one that `saved` has saved."""
    body, has_files = request.body, bool(schema.files)
    if not body and not isinstance(body, bytes):
        raise InputError("The request holds no file. Send some in the field `files`.")
    if kind := schema.lone_file_kind:
        if isinstance(body, bytes):
            raise InputError(f"This model takes {kind}s. Send the files themselves, not JSON.")
        return [saved.save(upload) for upload in body]
    if isinstance(body, bytes):
        rows = read_json_rows(body, schema)
        cells = pd.DataFrame(rows, range(len(rows)), dtype=object)
        return saved.decode_cells(select_columns(cells, schema.names()))

    tables, named = split_uploads(body, bool(schema.names(SIGNAL)))
    if not tables or (named and not has_files):
        raise InputError(
            f"This model needs a table with the columns {', '.join(schema.names())}"
            f"{', beside the files that it names' if has_files else ', and takes no images'}."
        )
    cells = read_table_upload(tables, schema.with_settings(Settings(encoding=request.encoding)))
    keys = set(map(column_key, schema.names()))
    others = {name: cells[name] for name in cells if column_key(str(name)) not in keys}
    return saved.link_by_name(select_columns(cells, schema.names()), named).assign(**others)
