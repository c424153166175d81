"""Turns a request into the flows that answer it."""

import asyncio
import copy
import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

from veridical.api import VLM
from veridical.engine.grammar import checked, json_rule
from veridical.engine.row import Options
from veridical.engine.spans import Flow
from veridical.grounding.grounded import Checking
from veridical.models.prompt import Turn
from veridical.records import Answer
from veridical.server.faults import Fault
from veridical.server.images import ImageGate
from veridical.server.menu import Menu
from veridical.server.protocol import ChatRequest, CheckRequest, Detail, Message

ANY_MODEL = "veridical"  # names whichever model is served


@dataclass(frozen=True)
class Intake:
    vlm: VLM
    menu: Menu
    gate: ImageGate
    defaults: Options
    seed: int | None  # the operator's; with none, each request draws its own
    token_limit: int

    async def chat(self, request: ChatRequest) -> list[Flow[Answer]]:
        self.check_model(request.model)
        options = await asyncio.to_thread(self._options, request)
        images = [image for message in request.messages for image in message.images]
        vlm = self._at(image.detail for image in images)
        files = await self.gate.gather([image.url for image in images])
        read, asked = _reader(vlm, request.messages, files), request.messages[-1].text if images else None
        samplings = [replace(options.sampling, seed=options.sampling.seed + index) for index in range(request.n)]
        # With an adapter, `respond` parses the question, which takes a while if it is long.
        flows = (vlm.respond(read, replace(options, sampling=sampling), asked) for sampling in samplings)
        return await asyncio.to_thread(list, flows)

    async def check(self, request: CheckRequest) -> Flow[Answer]:
        self.check_model(request.model)
        grounded: Any = (await asyncio.to_thread(self.menu.choose, "grounded", request.settings))[0]
        options = Options((Checking(text=request.text, grounded=grounded),), max_tokens=1)
        return self._at([request.detail]).request(await self.gate.gather([request.image]), "", options)

    def check_model(self, name: str | None) -> None:
        if name not in (None, ANY_MODEL, self.vlm.model.name):
            message = f"This server has one model; ask for '{self.vlm.model.name}' or '{ANY_MODEL}'."
            raise Fault(404, "model_not_found", message, "model")

    def _options(self, request: ChatRequest) -> Options:
        methods = self.menu.choose(request.method, request.settings)
        caps = request.model_dump(include={"max_tokens", "max_completion_tokens"}, exclude_none=True)
        for name, cap in caps.items():
            if cap > self.token_limit:
                raise Fault(400, "too_many_tokens", f"{name} is {cap}, and the limit is {self.token_limit}.", name)
        seed = secrets.randbits(63) if self.seed is None else self.seed
        given = request.model_dump(include={"temperature", "top_k", "top_p", "seed"}, exclude_none=True)
        schema = request.response_format.definition
        return Options(
            methods,
            replace(self.defaults.sampling, **{"seed": seed} | given),
            min(caps.values(), default=self.defaults.max_tokens),
            self.defaults.stop if request.stop is None else tuple(request.stop),
            grammar=None if schema is None else checked(f"start: {json_rule(schema)}"),
            logprobs=request.top_logprobs if request.logprobs else None,
        )

    def _at(self, details: Iterable[Detail]) -> VLM:
        """The same model and scheduler at the request's detail, where `auto` stands for the operator's."""
        wanted = set(details) - {"auto"}
        if len(wanted) > 1:
            raise Fault(400, "invalid_value", "A request's images share one detail; choose low or high.", "messages")
        vlm = copy.copy(self.vlm)
        vlm.detail = wanted.pop() if wanted else vlm.detail
        return vlm


def _reader(vlm: VLM, messages: Sequence[Message], files: Sequence[bytes]) -> Callable[[], list[Turn]]:
    """The first of a request's choices to join the batch decodes the images, and the others share them."""
    lock = threading.Lock()

    @cache
    def turns() -> list[Turn]:
        photos = map(vlm.open, files)
        return [
            Turn("system" if m.role == "developer" else m.role, [*islice(photos, len(m.images)), m.text])
            for m in messages
        ]

    def read() -> list[Turn]:
        with lock:
            return turns()

    return read
