"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from veridical.server.faults import Fault, as_fault
from veridical.server.guard import Guard
from veridical.server.intake import Intake
from veridical.server.metrics import Metrics
from veridical.server.policy import Policy
from veridical.server.protocol import ChatRequest, CheckRequest
from veridical.server.replies import Reply
from veridical.server.runner import Runner
from veridical.server.site import page_files
from veridical.server.visit import Visit


def make_app(intake: Intake, runner: Runner, policy: Policy) -> FastAPI:
    model, metrics, page, visits = intake.vlm.model, Metrics(intake.vlm.scheduler), page_files(), set[Visit]()
    metrics.requests.set_function(lambda: len(visits))
    card = {"id": model.name, "object": "model", "created": int(time.time()), "owned_by": "veridical"}
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # FastAPI's own pages load scripts from a CDN
    app.add_middleware(Guard, policy=policy, metrics=metrics, public={"/health", *page})
    app.add_exception_handler(HTTPException, lambda _, error: as_fault(error).response())

    async def enter(request: Request) -> AsyncIterator[Visit]:
        """A place is taken before the body is read, so that the places bound memory too."""
        if len(visits) >= policy.requests:
            raise Fault(429, "queue_full", f"The queue is full, with {policy.requests} requests; try again shortly.")
        with closing(Visit(request, runner, metrics, policy.body_bytes)) as visit:
            visits.add(visit)
            try:
                yield visit
            finally:
                visits.remove(visit)

    @app.post("/v1/chat/completions")
    async def chat(visit: Annotated[Visit, Depends(enter)]) -> Response:
        request = await visit.read(ChatRequest)
        flows, reply = await intake.chat(request), Reply(model, request.n)
        if not request.stream:
            whole = await asyncio.to_thread(reply.whole, await visit.answers(flows))
            return Response(whole, media_type="application/json")
        # The status waits for the first text, so that a broken image or a long prompt is still a 400.
        news = visit.follow(flows)
        events = reply.events(await anext(news), news, with_usage=request.stream_options.include_usage)
        return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    @app.post("/v1/check")
    async def check(visit: Annotated[Visit, Depends(enter)]) -> Response:
        (answer,) = await visit.answers([await intake.check(await visit.read(CheckRequest))])
        return JSONResponse(answer.to_dict())

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [await one_model(model.name)]}

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> dict[str, Any]:
        intake.check_model(name)
        return card | {"methods": intake.menu.names}

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def report() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def page_file(request: Request) -> Response:
        content, media_type = page[request.scope["path"]]
        return Response(content, media_type=media_type)

    for path in page:
        app.add_route(path, page_file)
    return app
