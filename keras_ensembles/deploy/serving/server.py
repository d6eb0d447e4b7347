"""Binds the address and runs the server on it."""

import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import Sequence

import fastapi
import uvicorn

from keras_ensembles.deploy.serving.responses import PredictionsFactory
from keras_ensembles.deploy.serving.routes import application
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_TOKEN = "KERAS_ENSEMBLES_TOKEN"


def serve(
    predictions: PredictionsFactory,
    predictor: Predictor,
    name: str,
    host: str,
    port: int,
    hosts: Sequence[str],
) -> None:
    with listening_socket(host, port) as server_socket:
        # This traces the graphs, so that the first request does not wait for that.
        rows = predictor.preprocessor.synthetic_inputs()[0][:1]
        predictor.predict(predictor.preprocessor.encode_online(rows))
        url_host = f"[{host}]" if ":" in host else host
        token, login = required_token(server_socket.getsockname()[0])
        _log.info("Serving on http://%s:%d, %s.", url_host, server_socket.getsockname()[1], login)
        run(application(predictions, predictor, name, [host, *hosts], token), server_socket)


def required_token(address: str) -> tuple[str, str]:
    """Returns the token and a phrase about it. Only the loopback address may go without one."""
    if token := os.environ.get(_TOKEN):
        return token, f"with the token in {_TOKEN}"
    if ipaddress.ip_address(address).is_loopback:
        return "", "without a login"
    return (token := secrets.token_urlsafe(24)), f"with the token {token}"


def listening_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_socket = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --port."
        ) from error
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket


def run(app: fastapi.FastAPI, server_socket: socket.socket) -> None:
    uvicorn.Server(
        uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=3)
    ).run([server_socket])
