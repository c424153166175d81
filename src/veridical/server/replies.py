"""Answers as OpenAI's completions and chunks."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from functools import cache
from typing import Any

from veridical.models.vision_language import VisionLanguageModel
from veridical.records import Answer
from veridical.server.faults import as_fault

_LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


class Reply:
    def __init__(self, model: VisionLanguageModel, choices: int = 1) -> None:
        self._model, self._choices = model, choices
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model.name}

    def whole(self, answers: Sequence[Answer]) -> str:
        choices = [
            {"index": index, "message": {"role": "assistant", "content": answer.text}} | self._ending(answer)
            for index, answer in enumerate(answers)
        ]
        return json.dumps({**self._head, "object": "chat.completion", "choices": choices, "usage": _usage(answers)})

    async def events(
        self, first: tuple[int, str | Answer], rest: AsyncIterator[tuple[int, str | Answer]], *, with_usage: bool
    ) -> AsyncIterator[str]:
        """The status has been sent by now, so an error becomes the last event."""
        answers: list[Answer] = []
        item: tuple[int, str | Answer] | None = first
        for index in range(self._choices):  # OpenAI's client needs them to open in order
            yield self._delta(index, {"role": "assistant", "content": ""})
        try:
            while item:
                index, news = item
                if isinstance(news, str):
                    yield self._delta(index, {"content": news})
                else:
                    answers.append(news)
                    yield await asyncio.to_thread(self._delta, index, {}, news)
                item = await anext(rest, None)
        except Exception as error:
            yield _event(as_fault(error).body())
            return
        if with_usage:
            yield self._chunk(choices=[], usage=_usage(answers))
        yield "data: [DONE]\n\n"

    def _delta(self, index: int, delta: dict[str, str], answer: Answer | None = None) -> str:
        ending = self._ending(answer) if answer else {"finish_reason": None}
        return self._chunk(choices=[{"index": index, "delta": delta} | ending])

    def _chunk(self, **fields: Any) -> str:
        return _event({**self._head, "object": "chat.completion.chunk", **fields})

    def _ending(self, answer: Answer) -> dict[str, Any]:
        logprobs = None
        if answer.chances is not None:
            content = [
                self._chance(chance.token, chance.logprob)
                | {"top_logprobs": [self._chance(*rival) for rival in chance.rivals.items()]}
                for chance in answer.chances
            ]
            logprobs = {"content": content}
        return {"finish_reason": answer.finish_reason or "stop", "logprobs": logprobs, "veridical": answer.to_dict()}

    def _chance(self, token: int, logprob: float) -> dict[str, Any]:
        text = _spell(self._model, token)
        whole = "\N{REPLACEMENT CHARACTER}" not in text
        return {"token": text, "logprob": max(_LEAST_LOGPROB, logprob), "bytes": list(text.encode()) if whole else None}


@cache
def _spell(model: VisionLanguageModel, token: int) -> str:
    """As it reads after other text: alone, a SentencePiece token loses its leading space."""
    lead = model.tokenize("0")
    return model.decode([*lead, token], special=True)[len(model.decode(lead)) :]


def _usage(answers: Sequence[Answer]) -> dict[str, Any]:
    prompt, reasoning = answers[0].usage.prompt, sum(answer.usage.reasoning for answer in answers)
    written = reasoning + sum(answer.tokens for answer in answers)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": written,
        "total_tokens": prompt + written,
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
