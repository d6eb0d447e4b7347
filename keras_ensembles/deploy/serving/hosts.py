"""Keeps other sites' pages away: they may post to any address, or point their own name at it."""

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
class OwnRequestsOnly:
    app: ASGIApp
    hosts: Collection[str]  # The names that it answers to, beside localhost and any address.
    token: str = ""  # If there is one, every route but the health check needs it.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (cause := self._refusal(Headers(scope=scope))):
            return await JSONResponse({"detail": cause}, 403)(scope, receive, send)
        if (
            self.token
            and scope["type"] == "http"
            and scope["path"] != "/health"
            and not self._has_token(Headers(scope=scope))
        ):
            asking = {"WWW-Authenticate": 'Basic realm="Any name, and the token as the password"'}
            reply = JSONResponse({"detail": "Send `Authorization: Bearer TOKEN`."}, 401, asking)
            return await reply(scope, receive, send)
        return await self.app(scope, receive, send)

    def _has_token(self, headers: Headers) -> bool:
        kind, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if kind.lower() == b"basic":  # As a browser sends it.
            with contextlib.suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        return secrets.compare_digest(given, self.token.encode())

    def _refusal(self, headers: Headers) -> str | None:
        host, names = headers.get("host", ""), {name.lower() for name in self.hosts}
        try:
            origin = urlsplit(headers.get("origin", f"//{host}"))
            if origin.netloc != host and origin.netloc not in names:
                return "Requests from another site's page are refused."
            if (name := urlsplit(f"//{host}").hostname) not in {"localhost", *names}:
                ipaddress.ip_address(name or "")
        except ValueError:
            return "This server does not answer to that host name. Name it in --allowed_hosts."
        return None
