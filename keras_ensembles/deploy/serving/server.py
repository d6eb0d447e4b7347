"""Binds the address and runs the service on it."""

import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import Sequence

import fastapi
import uvicorn

from keras_ensembles.deploy.serving.responses import Predict
from keras_ensembles.deploy.serving.routes import application
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_TOKEN = "KERAS_ENSEMBLES_TOKEN"


def serve(
    predict: Predict, predictor: Predictor, name: str, host: str, port: int, hosts: Sequence[str]
) -> None:
    with listening(host, port) as bound:
        raw, _ = next(predictor.encoder.probes())
        predictor.predict(predictor.encoder.encode_few(raw[:1]))  # Traced before any request.
        shown = f"[{host}]" if ":" in host else host
        token, login = required_token(bound.getsockname()[0])
        _log.info("Serving on http://%s:%d, %s.", shown, bound.getsockname()[1], login)
        run(application(predict, predictor, name, [host, *hosts], token), bound)


def required_token(address: str) -> tuple[str, str]:
    """The token, and what to tell of it. Only the loopback address may go without."""
    if token := os.environ.get(_TOKEN):
        return token, f"with the token in {_TOKEN}"
    if ipaddress.ip_address(address).is_loopback:
        return "", "without a login"
    return (token := secrets.token_urlsafe(24)), f"with the token {token}"


def listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --port."
        ) from error
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def run(app: fastapi.FastAPI, bound: socket.socket) -> None:
    uvicorn.Server(
        uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=3)
    ).run([bound])
