"""What every request passes before any route sees it."""

import asyncio
import secrets
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veridical.server.faults import Fault, as_fault
from veridical.server.metrics import Metrics
from veridical.server.policy import Policy, is_loopback

_LINGER_SECONDS = 10
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    """Checks who is asking, answers any error, and counts the outcome. `public` paths need no key."""

    def __init__(self, app: ASGIApp, policy: Policy, metrics: Metrics, public: Collection[str]) -> None:
        self._app, self._key, self._metrics, self._public = app, policy.api_key, metrics, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(receive, send, uploading=scope["method"] == "POST")
        try:
            self._admit(scope["method"], scope["path"], Headers(scope=scope))
            await self._app(scope, exchange.receive, exchange.send)
        except Exception as error:
            if exchange.status:
                raise
            await as_fault(error).response()(scope, exchange.receive, exchange.send)
        finally:
            self._metrics.responses.labels(exchange.status).inc()
        await exchange.finish()

    def _admit(self, method: str, path: str, headers: Headers) -> None:
        # A site can point its own name at 127.0.0.1, and its pages would then count as ours.
        if not self._key and not is_loopback(_part_of(f"//{headers.get('host', '')}", "hostname")):
            raise Fault(403, "unknown_host", "With no --api-key, the Host header must name localhost or its address.")
        if method not in ("GET", "HEAD") and _from_another_site(headers):
            raise Fault(403, "cross_origin", "Pages of other sites cannot use this server; call it from a program.")
        if self._key and path not in self._public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._key.encode()):
                raise Fault(401, "invalid_api_key", "The API key is missing or wrong; send Authorization: Bearer KEY.")


def _from_another_site(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):  # it holds behind a proxy too, but browsers send it only where secure
        return site != "same-origin"
    return "origin" in headers and _part_of(headers["origin"], "netloc") != headers.get("host")


def _part_of(url: str, name: str) -> str:
    try:
        return getattr(urlsplit(url), name) or ""
    except ValueError:
        return ""


class _Exchange:
    """Keeps the connection open under a client that is still sending, which would see a reset and not its refusal."""

    def __init__(self, receive: Receive, send: Send, *, uploading: bool) -> None:
        self._receive, self._send, self._uploading = receive, send, uploading
        self._lingering = False
        self.status = 0

    async def receive(self) -> Message:
        message = await self._receive()
        self._uploading = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            MutableHeaders(scope=message).update(_HEADERS)
        elif self._uploading:
            message["more_body"] = self._lingering = True
        await self._send(message)

    async def finish(self) -> None:
        if self._lingering:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while self._uploading:
                        await self.receive()
            await self._send({"type": "http.response.body"})
