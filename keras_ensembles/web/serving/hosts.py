"""Protects the server from cross-site requests and DNS rebinding, and checks its token.

A page on another site can post to any address, or point its own host name at this server.
"""

import base64
import contextlib
import dataclasses
import ipaddress
import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


@dataclasses.dataclass
class SameOriginMiddleware:
    """ASGI middleware that refuses requests from other origins or for unknown host names.

    Attributes:
        app: The application that it wraps.
        hosts: The host names that it accepts, besides localhost and any IP address.
        token: If it is not empty, every route but the health check requires this token.
        host_advice: What a client that uses another host name is told to do.
    """

    app: ASGIApp
    hosts: Collection[str]
    token: str = ""
    host_advice: str = "Name it in --allowed_hosts."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (cause := self._refusal(Headers(scope=scope))):
            return await JSONResponse({"detail": cause}, 403)(scope, receive, send)
        if (
            self.token
            and scope["type"] == "http"
            and scope["path"] != "/health"
            and not self._has_token(Headers(scope=scope))
        ):
            challenge = {
                "WWW-Authenticate": 'Basic realm="Any name, and the token as the password"'
            }
            reply = JSONResponse({"detail": "Send `Authorization: Bearer TOKEN`."}, 401, challenge)
            return await reply(scope, receive, send)
        return await self.app(scope, receive, send)

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, credentials = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":  # A browser sends the token as the password.
            with contextlib.suppress(ValueError):
                credentials = base64.b64decode(credentials).partition(b":")[2]
        return secrets.compare_digest(credentials, self.token.encode())

    def _refusal(self, headers: Headers) -> str | None:
        """Returns the reason to refuse a request's Origin or Host header, or None to accept it."""
        host = headers.get("host", "")
        names = {name.lower() for name in self.hosts}
        try:
            origin = urlsplit(headers.get("origin", f"//{host}"))
            if origin.netloc != host and origin.netloc not in names:
                return "Requests from another site's page are refused."
            if (name := urlsplit(f"//{host}").hostname) not in {"localhost", *names}:
                ipaddress.ip_address(name or "")
        except ValueError:
            return f"This server does not answer to that host name. {self.host_advice}"
        return None
