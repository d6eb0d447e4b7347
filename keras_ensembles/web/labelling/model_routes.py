"""The routes that train the page's model, show its report, try it and export it."""

import threading

import fastapi
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from keras_ensembles.errors import InputError
from keras_ensembles.exports.formats import named_format
from keras_ensembles.report.page import write_report
from keras_ensembles.storage import layout
from keras_ensembles.storage.run import Run
from keras_ensembles.web.labelling.trainer import Trainer
from keras_ensembles.web.serving.routes import application as prediction_application
from keras_ensembles.web.serving.service import Service

PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NO_MODEL = "There is no model yet. Train one first."


def add_model_routes(app: fastapi.FastAPI, trainer: Trainer) -> None:
    @app.post("/train")
    def train() -> None:
        trainer.train()

    @app.post("/cancel")
    def cancel() -> None:
        trainer.cancel()

    @app.post("/export/{format_name}")
    def export(format_name: str) -> None:
        named_format(format_name)
        trainer.export(format_name)

    @app.get("/export/{format_name}")
    def download(format_name: str) -> FileResponse:
        if not (path := trainer.download(format_name)):
            raise fastapi.HTTPException(404, "This model has no such export yet.")
        return FileResponse(path, filename=path.name, headers=PRIVATE_HEADERS)

    @app.get("/report")
    def report() -> FileResponse:
        if not trainer.version:
            raise fastapi.HTTPException(404, _NO_MODEL)
        path = trainer.run_dir / layout.REPORT
        return FileResponse(
            path if path.exists() else write_report(trainer.run_dir), headers=PRIVATE_HEADERS
        )

    app.mount("/try", _PredictionApp(trainer))


class _PredictionApp:
    """The application of `serve`, for whichever model the page trained last."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._lock = trainer, threading.Lock()
        self._loaded: tuple[str, ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await run_in_threadpool(self._current))(scope, receive, send)

    def _current(self) -> ASGIApp:
        with self._lock:
            if not (version := self._trainer.version):
                return JSONResponse({"detail": _NO_MODEL}, 404)
            if not self._loaded or self._loaded[0] != version:
                self._loaded = None  # This frees the earlier model before the next one loads.
                try:
                    run = Run.open(self._trainer.run_dir)
                except InputError as error:
                    return JSONResponse({"detail": str(error)}, 422)
                app = prediction_application(Service(run))
                self._loaded = version, app
            return self._loaded[1]
