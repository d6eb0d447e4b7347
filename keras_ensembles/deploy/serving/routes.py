"""The routes: the page, the health check, the model's description, and predictions."""

import asyncio
import secrets
import tempfile
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import fastapi
import jinja2
import pandas as pd
import pydantic
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from keras_ensembles.data.schema import CATEGORY
from keras_ensembles.deploy.serving import uploads
from keras_ensembles.deploy.serving.uploads import TooLargeError, Upload
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError

Predict = Callable[..., pd.DataFrame]
Share = Annotated[float | None, fastapi.Query(gt=0, lt=1)]
_POLICY = "default-src 'none'; connect-src 'self'; img-src blob: data:; style-src 'unsafe-inline'"
_FILE = {"type": "string", "format": "binary"}
_BODIES = {
    "multipart/form-data": {
        "type": "object",
        "properties": {"files": {"type": "array", "items": _FILE}},
    },
    "application/json": {
        "type": "object",
        "properties": {"rows": {"type": "array", "items": {"type": "object"}}},
    },
    "text/csv": {"type": "string"},
    "image/*": _FILE,
}


class Prediction(pydantic.BaseModel, extra="allow"):
    """A row of `predict`. An input that cannot be read has `error`, and null elsewhere."""

    input: str
    label: str | None
    confidence: float | None
    disagreement: float | None
    prediction_set: list[str] | None = None
    unfamiliarity: float | None
    unfamiliar: bool | None
    error: str


class Predictions(pydantic.BaseModel):
    predictions: list[Prediction]


def application(predict: Predict, predictor: Predictor) -> fastapi.FastAPI:
    # FastAPI's own pages of docs load their scripts from the network.
    app = fastapi.FastAPI(title="keras_ensembles", docs_url=None, redoc_url=None)
    schema, working = predictor.schema, ThreadPoolExecutor(1)  # One request at a time.
    categories = dict(
        zip(schema.names(CATEGORY), predictor.encoder.text_inputs.values(), strict=True)
    )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_ensembles.deploy.serving", ""), autoescape=True
    )

    @app.exception_handler(InputError)
    def refuse(request: fastapi.Request, error: InputError) -> JSONResponse:
        return JSONResponse(
            {"detail": str(error)}, 413 if isinstance(error, TooLargeError) else 422
        )

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    def page() -> HTMLResponse:
        nonce = secrets.token_hex()
        policy = f"{_POLICY}; script-src 'nonce-{nonce}'"
        text = templates.get_template("page.html").render(
            columns=schema.columns, categories=categories, nonce=nonce
        )
        return HTMLResponse(text, headers={"Content-Security-Policy": policy})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    async def model() -> dict[str, Any]:
        """The classes, and the columns that a row needs. A model of images has none."""
        return {"class_names": predictor.target.names, "columns": schema.names()}

    def answer(given: list[Upload] | bytes, options: dict[str, Any]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            try:
                if isinstance(given, bytes):
                    table = predict(uploads.from_json(given, schema), **options)
                else:
                    table = predict(uploads.from_files(given, schema, Path(folder)), **options)
            except InputError as error:
                error.args = (str(error).replace(f"{folder}/", ""),)
                raise
        if schema.shape and not isinstance(given, bytes):
            table["input"] = [upload.name for upload in given]
        if (table["error"] != "").all():
            raise InputError(f"{table['input'][0]} cannot be read: {table['error'][0]}.")
        return f'{{"predictions":{table.to_json(orient="records")}}}'

    body = {"required": True, "content": {kind: {"schema": x} for kind, x in _BODIES.items()}}

    @app.post("/predict", response_model=Predictions, openapi_extra={"requestBody": body})
    async def predictions(
        request: fastapi.Request,
        coverage: Share = None,
        probabilities: bool = False,
        min_accuracy: Share = None,
    ) -> fastapi.Response:
        """Takes image files, a CSV file or JSON rows: up to 32 MB, 256 files or 10,000 rows."""
        options = {
            "coverage": coverage,
            "probabilities": probabilities,
            "min_accuracy": min_accuracy,
        }
        given = await _content(request)
        text = await asyncio.get_running_loop().run_in_executor(working, answer, given, options)
        return fastapi.Response(text, media_type="application/json")

    return app


async def _content(request: fastapi.Request) -> list[Upload] | bytes:
    """The files, or the text of the JSON."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "multipart/form-data":
        content = b"".join([part async for part in _limited(request)])
        return content if kind == "application/json" else [Upload("0", content)] * bool(content)
    try:
        parser = MultiPartParser(request.headers, _limited(request), max_files=uploads.MAX_FILES)
        form = await parser.parse()
    except TooLargeError:
        raise
    except (MultiPartException, ValueError) as error:
        raise InputError(f"The form cannot be read: {error}") from error
    files = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
    found = [Upload(file.filename or str(at), await file.read()) for at, file in enumerate(files)]
    await form.close()
    return found


async def _limited(request: fastapi.Request) -> AsyncGenerator[bytes, None]:
    size = 0
    try:
        async for part in request.stream():
            if (size := size + len(part)) > uploads.MAX_BYTES:
                raise TooLargeError(
                    f"A request holds up to {uploads.MAX_BYTES >> 20} MB. Send less."
                )
            yield part
    except ClientDisconnect:
        raise InputError("The request was cut off.") from None
