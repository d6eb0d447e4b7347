"""From what requests hold to the text of their replies."""

import contextlib
import io
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import Schema
from keras_ensembles.deploy.serving import uploads
from keras_ensembles.deploy.serving.uploads import Upload
from keras_ensembles.errors import InputError
from keras_ensembles.spreadsheets import write_rows

Predict = Callable[..., pd.DataFrame]
_SHOWN = 100  # Answers that the page lists.
_POSTSCRIPT = "it is PostScript, a program. Send it as PNG or JPEG"


class Question(NamedTuple):
    given: list[Upload] | bytes  # Files, or the text of JSON.
    options: dict[str, Any]  # Of `predict`.
    encoding: str | None
    for_page: bool


def replies(predict: Predict, schema: Schema, questions: Sequence[Question]) -> list[Any]:
    """Each one's text or exception. They have the same options."""
    found = _together(predict, schema, questions) if len(questions) > 1 else {}
    for at in sorted(set(range(len(questions))) - set(found)):
        try:
            found[at] = _alone(predict, schema, questions[at])
        except Exception as error:  # It belongs to this request, and must not fail the others.
            found[at] = error
    return [found[at] for at in range(len(questions))]


def _together(predict: Predict, schema: Schema, questions: Sequence[Question]) -> dict[int, Any]:
    """Those that hold one whole, readable row. Whatever is wrong with another is said alone."""
    rows, names = {}, schema.names()
    for at, question in enumerate(questions):
        with contextlib.suppress(Exception):
            (row,) = _rows(question, schema)
            rows[at] = [row[name] for name in names]
    with contextlib.suppress(Exception):
        table = predict(pd.DataFrame(rows.values(), None, names, object), **questions[0].options)
        lines = table.assign(input="0").to_json(orient="records", lines=True).split("\n")
        answered = zip(rows, lines, table["error"], strict=False)
        return {at: f'{{"predictions":[{line}]}}' for at, line, error in answered if not error}
    return {}


def _rows(question: Question, schema: Schema) -> list[dict[str, Any]]:
    if isinstance(question.given, bytes):
        return uploads.json_rows(question.given, schema)
    cells = uploads.as_table(question.given, schema)
    # A workbook's numbers are read otherwise, and a line with an error is no row.
    return (
        cells.to_dict("records") if cells.attrs["separator"] and not cells.attrs["errors"] else []
    )


def _alone(predict: Predict, schema: Schema, question: Question) -> str:
    (given, options, encoding, page), extra = question, dict[str, Any]()
    if isinstance(given, bytes):
        rows = uploads.json_rows(given, schema)
        table = predict(pd.DataFrame(rows, range(len(rows)), dtype=object), **options)
    elif not given:
        raise InputError("The request holds no file. Send some in the field `files`.")
    elif schema.columns:
        table = predict(
            uploads.as_table(given, schema.overruled(Settings(encoding=encoding))), **options
        )
    else:
        with tempfile.TemporaryDirectory() as folder:
            table = predict(paths := uploads.as_image_files(given, Path(folder)), **options)
            table["input"] = [upload.name for upload in given]
            table.loc[list(map(uploads.is_postscript, given)), "error"] = _POSTSCRIPT
            shown = zip(paths[: _SHOWN * page], table["error"], strict=False)
            extra["previews"] = ["" if bad else uploads.preview(x, schema) for x, bad in shown]
    if not page and (table["error"] != "").all():
        reasons = (f"{row.input}: {row.error}" for row in table[:_SHOWN].itertuples())
        raise InputError(f"The input cannot be read. {'; '.join(reasons)}.")
    if page:
        write_rows(table, csv := io.StringIO())
        extra["csv"] = csv.getvalue()
    rest = f",{json.dumps(extra)[1:-1]}" * page
    return f'{{"predictions":{table.to_json(orient="records")}{rest}}}'
