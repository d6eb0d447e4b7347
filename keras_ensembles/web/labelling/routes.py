"""The labelling page's routes. Of the user's files, they serve only pictures of the inputs."""

import base64
import importlib.resources
import json
import secrets
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi.responses import HTMLResponse

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.inputs.kinds import read_shown
from keras_ensembles.errors import InputError
from keras_ensembles.report.templates import template_environment
from keras_ensembles.storage import layout
from keras_ensembles.web.labelling.actions import Action, perform
from keras_ensembles.web.labelling.label_file import ConflictError
from keras_ensembles.web.labelling.model_routes import PRIVATE_HEADERS, add_model_routes
from keras_ensembles.web.labelling.reader import Reader
from keras_ensembles.web.labelling.store import LabelStore
from keras_ensembles.web.labelling.trainer import Trainer
from keras_ensembles.web.labelling.views import Views
from keras_ensembles.web.serving.file_uploads import thumbnail
from keras_ensembles.web.serving.hosts import SameOriginMiddleware

_PAGE_PACKAGE = f"{__package__}.page"
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src 'self' data:; media-src 'self'; "
    "style-src 'unsafe-inline'; "
    "frame-src 'self'; frame-ancestors 'none'"
)
_HOST_ADVICE = "Open it at 127.0.0.1. From another machine, forward its port with `ssh -L`."
_THUMBNAIL_SIZE, _ENLARGED_SIZE = 320, 1600

Ids = Annotated[list[str], fastapi.Body(default_factory=list)]


def application(store: LabelStore, reader: Reader, trainer: Trainer) -> fastapi.FastAPI:
    app, views = fastapi.FastAPI(openapi_url=None), Views(store, reader)
    app.add_middleware(SameOriginMiddleware, hosts=(), host_advice=_HOST_ADVICE)
    _add_page_routes(app, store, reader)
    add_model_routes(app, trainer)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def refuse(request: fastapi.Request, error: Exception) -> fastapi.Response:
        return _json({"detail": str(error)}, 409 if isinstance(error, ConflictError) else 422)

    def full_state() -> JsonObject:
        state = views.state()
        return state | trainer.state(state["version"]) | {"model_bytes": _model_bytes(trainer)}

    @app.get("/state")
    def state() -> fastapi.Response:
        return _json(full_state())

    @app.post("/actions")
    def act(action: Annotated[Action, fastapi.Body()]) -> fastapi.Response:
        notice = perform(action, store)
        return _json(full_state() | {"notice": notice})

    @app.post("/batch")
    def batch(keep: Ids, unskip: Annotated[bool, fastapi.Body()] = False) -> fastapi.Response:
        if unskip:
            store.clear_skipped()
        return _json(views.batch(keep))

    @app.get("/review")
    def review() -> fastapi.Response:
        return _json(views.review())

    return app


def _add_page_routes(app: fastapi.FastAPI, store: LabelStore, reader: Reader) -> None:
    template = template_environment(_PAGE_PACKAGE).get_template("page.html")
    page_files = importlib.resources.files(_PAGE_PACKAGE).iterdir()
    scripts = {file.name: file.read_bytes() for file in page_files if file.name.endswith(".js")}

    @app.get("/")
    def page() -> HTMLResponse:
        nonce = secrets.token_hex()
        policy = f"{_CONTENT_SECURITY_POLICY}; script-src 'nonce-{nonce}'"
        text = template.render(output=str(store.path), nonce=nonce).encode(errors="replace")
        return HTMLResponse(text, headers=PRIVATE_HEADERS | {"Content-Security-Policy": policy})

    @app.get("/scripts/{name}")
    async def script(name: str) -> fastapi.Response:
        if name not in scripts:
            raise fastapi.HTTPException(404)
        return fastapi.Response(scripts[name], 200, PRIVATE_HEADERS, "text/javascript")

    def path_of(input_id: str) -> Path:
        row = store.identities.rows.get(input_id)
        if row is None or row in reader.pool.errors or not (path := reader.pool.file_path(row)):
            raise fastapi.HTTPException(404)
        return path

    @app.get("/audio/{input_id}")
    def audio(input_id: str) -> fastapi.Response:
        url = read_shown(path_of(input_id), reader.pool.schema)[1]
        content = base64.b64decode(url.partition(",")[2])
        return fastapi.Response(content, 200, PRIVATE_HEADERS, "audio/mpeg")

    @app.get("/picture/{input_id}")
    def picture(input_id: str, large: bool = False) -> fastapi.Response:
        size = _ENLARGED_SIZE if large else _THUMBNAIL_SIZE
        content = thumbnail(path_of(input_id), reader.pool.schema, size)
        return fastapi.Response(content, 200, PRIVATE_HEADERS, "image/jpeg")


def _model_bytes(trainer: Trainer) -> int:
    """Returns the size of the trained model, whose weights make up nearly all of an export."""
    try:
        return (trainer.run_dir / layout.MODEL).stat().st_size
    except OSError:
        return 0


def _json(content: dict[str, object], status: int = 200) -> fastapi.Response:
    """The text is ASCII, since a file's name or a hand-edited label may not be valid Unicode."""
    return fastapi.Response(json.dumps(content), status, PRIVATE_HEADERS, "application/json")
