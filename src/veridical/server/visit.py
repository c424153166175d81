"""One request's stay: from reading its body to freeing its rows."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from veridical.engine.spans import Flow
from veridical.records import Answer
from veridical.server.faults import Fault
from veridical.server.metrics import Metrics
from veridical.server.protocol import Body
from veridical.server.runner import News, Runner

B = TypeVar("B", bound=Body)

_UPLOAD_SECONDS = 120  # a stalled upload would hold its place for ever


class Visit:
    def __init__(self, request: Request, runner: Runner, metrics: Metrics, body_bytes: int) -> None:
        self._request, self._runner, self._metrics, self._body_bytes = request, runner, metrics, body_bytes
        self._arrived: float | None = time.perf_counter()
        self._news: asyncio.Queue[tuple[int, News]] = asyncio.Queue()
        self._flows: Sequence[Flow[Answer]] = ()
        self._watch: asyncio.Task[None] | None = None

    async def read(self, kind: type[B]) -> B:
        headers, body = self._request.headers, bytearray()
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Fault(415, "not_json", "Send the body as JSON, with Content-Type: application/json.")
        self._check_size(int(headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in self._request.stream():
                    body += chunk
                    self._check_size(len(body))
        except TimeoutError:
            raise Fault(408, "slow_upload", f"The body took over {_UPLOAD_SECONDS} seconds to arrive.") from None
        return await asyncio.to_thread(kind.read, body)

    async def follow(self, flows: Sequence[Flow[Answer]]) -> AsyncIterator[tuple[int, str | Answer]]:
        """Each flow's pieces of text and then its answer, with its index, as they come."""
        self._flows, self._watch = flows, asyncio.create_task(self._notice_leaving())
        for index, flow in enumerate(flows):
            self._runner.submit(flow, partial(self._hear, asyncio.get_running_loop(), index))
        unfinished = len(flows)
        while unfinished:
            index, news = await self._news.get()
            if isinstance(news, BaseException):
                raise news
            if isinstance(news, Answer):
                unfinished -= 1
                self._metrics.count(news)
            elif self._arrived is not None:
                self._metrics.first_text.observe(time.perf_counter() - self._arrived)
                self._arrived = None
            yield index, news

    async def answers(self, flows: Sequence[Flow[Answer]]) -> list[Answer]:
        done = {index: news async for index, news in self.follow(flows) if isinstance(news, Answer)}
        return [done[index] for index in range(len(flows))]

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()
        for flow in self._flows:
            self._runner.cancel(flow)

    def _check_size(self, size: int) -> None:
        if size > self._body_bytes:
            raise Fault(413, "body_too_large", f"The body is over {self._body_bytes:,} bytes; send smaller images.")

    def _hear(self, loop: asyncio.AbstractEventLoop, index: int, news: News) -> None:
        with suppress(RuntimeError):  # the loop closes once the last client has left
            loop.call_soon_threadsafe(self._news.put_nowait, (index, news))

    async def _notice_leaving(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._news.put_nowait((0, ClientDisconnect()))
