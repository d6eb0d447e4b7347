"""From what requests hold to the text of their replies."""

import contextlib
import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.rows import readable_records
from keras_ensembles.data.unlabelled import Chunk, read_chunks
from keras_ensembles.deploy.serving import uploads
from keras_ensembles.deploy.serving.uploads import Upload
from keras_ensembles.errors import InputError
from keras_ensembles.spreadsheets import write_rows


class Answers(Protocol):
    """`predict` under one set of options."""

    def tables(self, chunks: Iterable[Chunk]) -> Iterator[pd.DataFrame]: ...

    def single_rows(self, rows: pd.DataFrame) -> pd.DataFrame: ...


Predict = Callable[..., Answers]  # It takes the options.
_SMALL_BYTES = 20_000
_SHOWN = 100  # Answers that the page lists.
_POSTSCRIPT = "it is PostScript, a program. Send it as PNG or JPEG"


class PredictRequest(NamedTuple):
    given: list[Upload] | bytes  # Files, or the text of JSON.
    options: dict[str, Any]  # Of `predict`.
    encoding: str | None
    for_page: bool

    @property
    def size(self) -> int:
        given = self.given
        return len(given) if isinstance(given, bytes) else sum(len(x.content) for x in given)

    def may_share(self, schema: Schema) -> bool:
        """Whether it may be a single row, which can be answered together with others."""
        return (
            bool(schema.columns)
            and self.size < _SMALL_BYTES
            and not (self.for_page or self.encoding)
        )


def replies(predict: Predict, schema: Schema, questions: Sequence[PredictRequest]) -> list[Any]:
    """Each one's text or exception. They have the same options."""
    found = _together(predict, schema, questions) if questions[0].may_share(schema) else {}
    for at in sorted(set(range(len(questions))) - set(found)):
        try:
            found[at] = _alone(predict, schema, questions[at])
        except Exception as error:  # It belongs to this request, and must not fail the others.
            found[at] = error
    return [found[at] for at in range(len(questions))]


def _together(
    predict: Predict, schema: Schema, questions: Sequence[PredictRequest]
) -> dict[int, Any]:
    """Those that hold one whole, readable row. Whatever is wrong with another is said alone."""
    records = {}
    for at, (given, *_) in enumerate(questions):
        with contextlib.suppress(Exception):
            (records[at],) = (
                uploads.json_rows(given, schema)
                if isinstance(given, bytes)
                else uploads.plain_rows(given, schema)
            )
    with contextlib.suppress(Exception):
        places, rows = readable_records(records, schema)
        if not places:
            return {}
        table = predict(**questions[0].options).single_rows(rows)
        lines = table.to_json(orient="records", lines=True).split("\n")
        return {at: f'{{"predictions":[{line}]}}' for at, line in zip(places, lines, strict=False)}
    return {}


def _alone(predict: Predict, schema: Schema, question: PredictRequest) -> str:
    (given, options, encoding, page), extra = question, dict[str, Any]()

    def answered(inputs: Any) -> pd.DataFrame:
        return pd.concat(predict(**options).tables(read_chunks(inputs, schema)), ignore_index=True)

    if isinstance(given, bytes):
        rows = uploads.json_rows(given, schema)
        table = answered(pd.DataFrame(rows, range(len(rows)), dtype=object))
    elif not given:
        raise InputError("The request holds no file. Send some in the field `files`.")
    elif schema.columns:
        table = answered(uploads.as_table(given, schema.overruled(Settings(encoding=encoding))))
    else:
        with tempfile.TemporaryDirectory() as folder:
            table = answered(paths := uploads.as_image_files(given, Path(folder)))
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
