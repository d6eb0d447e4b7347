"""The routes: the page, the health check, the metrics, the model, and predictions."""

import asyncio
import functools
import secrets
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from typing import Annotated

import fastapi
import prometheus_client
import pydantic
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.schema import Column
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.report.templates import template_environment
from keras_ensembles.web.serving import uploads
from keras_ensembles.web.serving.form import form_field
from keras_ensembles.web.serving.hosts import SameOriginMiddleware
from keras_ensembles.web.serving.metrics import RequestMetricsMiddleware
from keras_ensembles.web.serving.page_data import introduction
from keras_ensembles.web.serving.request_queue import BusyError, RequestQueue
from keras_ensembles.web.serving.responses import PredictRequest, max_heat_maps, respond
from keras_ensembles.web.serving.service import Served, Service
from keras_ensembles.web.serving.uploads import TooLargeError, TooSlowError, Upload

Fraction = Annotated[float | None, fastapi.Query(gt=0, lt=1)]
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; media-src data:; "
    "style-src 'unsafe-inline'"
)
_CLIENT_CLOSED_REQUEST = 499
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_FILE = {"type": "string", "format": "binary"}
_BODY_SCHEMAS = {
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
    "audio/*": _FILE,
}


class Prediction(pydantic.BaseModel, extra="allow"):
    """A row of `predict`. An input that cannot be read has `error`, and null elsewhere."""

    input: str
    label: str | None = None
    confidence: float | None = None
    disagreement: float | None = None
    prediction_set: list[str] | None = None
    unfamiliarity: float | None
    unfamiliar: bool | None
    error: str


class PredictResponse(pydantic.BaseModel):
    predictions: list[Prediction]


def application(service: Service, hosts: Collection[str] = (), token: str = "") -> fastapi.FastAPI:
    """Returns the app. `hosts` are its extra host names, and `token` its password, if any."""
    # FastAPI's own pages of docs load their scripts from the network.
    app = fastapi.FastAPI(title="keras_ensembles", docs_url=None, redoc_url=None)
    app.add_middleware(SameOriginMiddleware, hosts=hosts, token=token)
    app.add_middleware(RequestMetricsMiddleware, metrics=service.metrics)
    queue = RequestQueue(functools.partial(_respond, service))
    templates = template_environment("keras_ensembles.web.serving")

    @app.exception_handler(InputError)
    def refuse(request: fastapi.Request, error: InputError) -> JSONResponse:
        return JSONResponse(
            {"detail": str(error)}, 413 if isinstance(error, TooLargeError) else 422
        )

    @app.exception_handler(TooSlowError)
    def refuse_as_slow(request: fastapi.Request, error: TooSlowError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 408, {"Connection": "close"})

    @app.exception_handler(BusyError)
    def refuse_as_busy(request: fastapi.Request, error: BusyError) -> JSONResponse:
        return JSONResponse({"detail": "Too many requests wait."}, 503, {"Retry-After": "1"})

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    def page() -> HTMLResponse:
        nonce, run = secrets.token_hex(), service.current.run
        policy = f"{_CONTENT_SECURITY_POLICY}; script-src 'nonce-{nonce}'"
        text = templates.get_template("page.html").render(
            fields=list(map(form_field, _columns(run.predictor))),
            introduction=introduction(run.predictor.target, run.config.plan),
            name=run.directory.name,
            nonce=nonce,
        )
        return HTMLResponse(text, headers={"Content-Security-Policy": policy})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    async def model() -> JsonObject:
        """Gives the version, the classes, and the columns that a row needs, if any."""
        run = service.current.run
        return {
            "target": run.predictor.target.kind,
            "class_names": run.predictor.target.names,
            "columns": [column.name for column in _columns(run.predictor)],
            "version": run.config.version,
            "parent": run.config.parent,
        }

    @app.post("/reload")
    async def reload() -> JsonObject:
        """Moves to the run that is now in the server's folder, and then answers as `/model` does.

        If that run does not load, the status is 422, and the old one stays in service.
        """
        await asyncio.to_thread(service.switch)
        return await model()

    @app.get("/metrics", response_class=fastapi.Response)
    async def metrics() -> fastapi.Response:
        """Gives counts of requests and predictions, in Prometheus's text format."""
        text = prometheus_client.generate_latest(service.metrics.registry)
        return fastapi.Response(text, media_type=_PROMETHEUS_TEXT)

    body = {"required": True, "content": {kind: {"schema": x} for kind, x in _BODY_SCHEMAS.items()}}

    @app.post("/predict", response_model=PredictResponse, openapi_extra={"requestBody": body})
    async def predict(
        request: fastapi.Request,
        coverage: Fraction = None,
        probabilities: bool = False,
        min_accuracy: Fraction = None,
        min_recall: str | None = None,
        false_alarms: Fraction = None,
        encoding: str | None = None,
        page: Annotated[bool, fastapi.Query(include_in_schema=False)] = False,
    ) -> fastapi.Response:
        """Takes images or recordings, a table with any files that it names, or JSON rows.

        The limits are 32 MB, 256 files or 10,000 rows.
        """
        options = {
            "coverage": coverage,
            "probabilities": probabilities,
            "min_accuracy": min_accuracy,
            "min_recall": min_recall,
            "false_alarms": false_alarms,
        }
        with queue.reservation() as reserve:
            content = await _read_body(request, reserve)
            predictor = (served := service.current).run.predictor
            work = PredictRequest(content, options, encoding, page, page * max_heat_maps(predictor))
            kind = (served, *options.values()) if work.is_batchable(predictor.schema) else None
            text = await queue.submit((served, work), kind, request.is_disconnected)
        if text is None:
            return fastapi.Response(status_code=_CLIENT_CLOSED_REQUEST)
        headers = {"Model-Version": served.run.config.version}
        return fastapi.Response(text, media_type="application/json", headers=headers)

    return app


def _columns(predictor: Predictor) -> tuple[Column, ...]:
    return () if predictor.schema.lone_file_kind else predictor.schema.columns


def _respond(
    service: Service, batch: Sequence[tuple[Served, PredictRequest]]
) -> list[str | Exception]:
    """Responds to a batch, whose requests all started with the same run."""
    served, requests = batch[0][0], [request for _, request in batch]
    record = functools.partial(service.record, served.run)
    return respond(served.predictions, served.run.predictor.schema, requests, record)


async def _read_body(
    request: fastapi.Request, reserve: Callable[[int], None]
) -> list[Upload] | bytes:
    """Returns the uploaded files, or the text of the JSON."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "multipart/form-data":
        content = b"".join([part async for part in _limited_stream(request, reserve)])
        return (
            content if kind == "application/json" else [Upload("upload", content)] * bool(content)
        )
    try:
        parser = MultiPartParser(
            request.headers, _limited_stream(request, reserve), max_files=uploads.MAX_FILES
        )
        form = await parser.parse()
    except InputError:
        raise
    except (MultiPartException, ValueError) as error:
        raise InputError(f"The form cannot be read: {error}") from error
    files = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
    uploaded = [
        Upload(file.filename or str(index), await file.read()) for index, file in enumerate(files)
    ]
    await form.close()
    return uploaded


async def _limited_stream(
    request: fastapi.Request, reserve: Callable[[int], None]
) -> AsyncGenerator[bytes, None]:
    """Yields the body's parts, within the limits on its size and its time."""
    size, parts, clock = 0, request.stream(), asyncio.get_running_loop().time
    deadline = clock() + uploads.MAX_UPLOAD_SECONDS
    while True:
        try:
            async with asyncio.timeout_at(min(clock() + uploads.MAX_PAUSE_SECONDS, deadline)):
                part = await anext(parts, None)
        except ClientDisconnect:
            raise InputError("The request was cut off.") from None
        except TimeoutError:
            raise TooSlowError(
                f"The upload paused for {uploads.MAX_PAUSE_SECONDS} seconds, or took over "
                f"{uploads.MAX_UPLOAD_SECONDS}. Send it again."
            ) from None
        if part is None:
            return
        if (size := size + len(part)) > uploads.MAX_BYTES:
            raise TooLargeError(f"A request holds up to {uploads.MAX_BYTES >> 20} MB. Send less.")
        reserve(len(part))
        yield part
