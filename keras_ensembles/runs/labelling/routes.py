"""The labelling page's routes. The only files that they serve are thumbnails of the inputs."""

import secrets
import threading
from collections.abc import Callable
from typing import Annotated, Any

import fastapi
import jinja2
from fastapi.responses import HTMLResponse, JSONResponse

from keras_ensembles.deploy.serving.hosts import SameOriginMiddleware
from keras_ensembles.deploy.serving.image_uploads import thumbnail
from keras_ensembles.errors import InputError
from keras_ensembles.runs.labelling.session import Session

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src 'self'; style-src 'unsafe-inline'"
)
_HOST_ADVICE = "Open it at 127.0.0.1. From another machine, forward its port with `ssh -L`."


def application(session: Session, output: str) -> fastapi.FastAPI:
    app, lock = fastapi.FastAPI(openapi_url=None), threading.Lock()
    app.add_middleware(SameOriginMiddleware, hosts=(), host_advice=_HOST_ADVICE)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__), ""), autoescape=True
    )

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def refuse(request: fastapi.Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    def state_after(change: Callable[..., None], *arguments: Any) -> dict[str, Any]:
        with lock:
            change(*arguments)
            return session.state()

    @app.get("/")
    def page() -> HTMLResponse:
        nonce = secrets.token_hex()
        policy = f"{_CONTENT_SECURITY_POLICY}; frame-ancestors 'none'; script-src 'nonce-{nonce}'"
        text = templates.get_template("page.html").render(output=output, nonce=nonce)
        return HTMLResponse(text, headers={"Content-Security-Policy": policy})

    @app.get("/picture/{row}")
    def picture(row: int) -> fastapi.Response:
        if row not in session.pool.embeddings or not (path := session.pool.image_path(row)):
            raise fastapi.HTTPException(404)
        content = thumbnail(path, session.pool.schema, 320)
        headers = {"Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store"}
        return fastapi.Response(content, headers=headers, media_type="image/jpeg")

    @app.get("/state")
    def state() -> dict[str, Any]:
        return state_after(lambda: None)

    @app.post("/labels")
    def labels(labels_by_row: dict[int, str | None]) -> dict[str, Any]:
        return state_after(session.set_labels, labels_by_row)

    @app.post("/classes")
    def classes(name: Annotated[str, fastapi.Body(embed=True)]) -> dict[str, Any]:
        return state_after(session.add_class, name)

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        return state_after(session.undo)

    return app
