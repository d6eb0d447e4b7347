"""Binds the address and runs the server on it."""

import asyncio
import atexit
import contextlib
import ipaddress
import os
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import fastapi
import uvicorn

from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.web.serving.handle import ServerHandle
from keras_ensembles.web.serving.routes import application
from keras_ensembles.web.serving.service import Service

_log = get_logger(__name__)

_TOKEN = "KERAS_ENSEMBLES_TOKEN"


def serve(service: Service, host: str, port: int, hosts: Sequence[str]) -> ServerHandle:
    """Serves a run's predictions. See `run` for when it returns."""
    with contextlib.ExitStack() as resources:
        server_socket = resources.enter_context(listening_socket(host, port))
        service.warm_up()
        token, login = required_token(server_socket.getsockname()[0])
        url = server_url(host, server_socket)
        _log.info("Serving on %s, %s.", url, login)
        app = application(service, [host, *hosts], token)
        return run(app, server_socket, resources, url, token, service.switch)


def server_url(host: str, server_socket: socket.socket) -> str:
    url_host = f"[{host}]" if ":" in host else host
    return f"http://{url_host}:{server_socket.getsockname()[1]}"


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


def run(
    app: fastapi.FastAPI,
    server_socket: socket.socket,
    resources: contextlib.ExitStack,
    url: str,
    token: str = "",
    switch: Callable[[Path], None] | None = None,
) -> ServerHandle:
    """Runs the app until it is interrupted or, in a notebook, starts it in the background.

    A notebook is recognised by its running event loop, which must not be blocked.

    Args:
        app: The application.
        server_socket: The socket, which already accepts connections.
        resources: What must stay open while the server runs. This function takes it over, and
            closes it once the server has stopped.
        url: The address of the page.
        token: The password that the application asks for, if any.
        switch: Moves the application to another run, if it can.
    """
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=3)
    )
    owned = resources.pop_all()

    def serve_until_stopped() -> None:
        with owned:
            server.run([server_socket])

    if not _has_running_loop():
        serve_until_stopped()
        return ServerHandle(url, token, lambda: None)

    thread = threading.Thread(target=serve_until_stopped, name=f"server at {url}", daemon=True)

    def stop() -> None:
        atexit.unregister(stop)
        server.should_exit = True
        thread.join()

    thread.start()
    atexit.register(stop)
    return ServerHandle(url, token, stop, switch)


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
