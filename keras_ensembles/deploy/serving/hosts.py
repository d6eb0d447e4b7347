"""Keeps other sites' pages away: they may post to any address, or point their own name at it."""

import dataclasses
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


@dataclasses.dataclass
class OwnRequestsOnly:
    app: ASGIApp
    hosts: Collection[str]  # The names that it answers to, beside localhost and any address.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (cause := self._refusal(Headers(scope=scope))):
            return await JSONResponse({"detail": cause}, 403)(scope, receive, send)
        return await self.app(scope, receive, send)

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
