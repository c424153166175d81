"""A client for any OpenAI-compatible chat endpoint, with replies cached on disk."""

import base64
import hashlib
import io
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openai
from PIL import Image

from veridical.errors import VeridicalError, first_line

CACHE_VERSION = 1


@dataclass(frozen=True)
class Question:
    text: str
    images: Sequence[Image.Image] = ()


@dataclass(frozen=True)
class Reply:
    """Either `text` or `error` is None, so a failure cannot be mistaken for what a model said."""

    text: str | None
    error: str | None = None
    cached: bool = False


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "veridical" / "replies"


class Chat:
    """One model at one endpoint. `url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY."""

    def __init__(
        self,
        model: str,
        url: str | None = None,
        *,
        api_key: str | None = None,
        cache: Path | None = None,
        concurrency: int = 4,
        max_tokens: int = 1024,
        temperature: float = 0.0,
        timeout: float = 120.0,
        retries: int = 2,
    ) -> None:
        url = url or os.environ.get("OPENAI_BASE_URL")
        api_key = api_key or os.environ.get("OPENAI_API_KEY")
        if not url and not api_key:
            raise VeridicalError(f"no endpoint for {model}; give its URL, or set OPENAI_API_KEY to use OpenAI's")
        if url and not url.startswith(("http://", "https://")):
            raise VeridicalError(f"{url} is not a URL; write it as http://HOST:PORT/v1")
        self.model = model
        self._concurrency = concurrency
        self._cache = cache or default_cache()
        self._options = {"model": model, "max_tokens": max_tokens, "temperature": temperature}
        # The client insists on a key, which local servers ignore.
        self._client = openai.OpenAI(base_url=url, api_key=api_key or "none", timeout=timeout, max_retries=retries)

    def ask(self, question: Question, usable: Callable[[str], bool] = bool) -> Reply:
        """A reply that is cut off, or that `usable` rejects, is a failure. No failure is cached."""
        request = {**self._options, "messages": [{"role": "user", "content": _content(question)}]}
        identity = json.dumps([CACHE_VERSION, str(self._client.base_url), request], sort_keys=True)
        entry = self._cache / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"
        with suppress(FileNotFoundError, ValueError):  # an entry that a kill cut short is no valid JSON
            if usable(text := json.loads(entry.read_bytes())["text"]):
                return Reply(text, cached=True)
        reply = self._call(request)
        if reply.text is None:
            return reply
        if not usable(reply.text):
            return Reply(None, f"unparsable reply: {reply.text[:80]!r}")
        self._cache.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps({"version": CACHE_VERSION, "text": reply.text}))
        return reply

    def ask_all(self, questions: Iterable[Question], usable: Callable[[str], bool] = bool) -> Iterator[Reply]:
        """Replies in the questions' order. Questions are drawn as needed, so few images are in memory at once."""
        with ThreadPoolExecutor(self._concurrency) as pool:
            waiting: deque[Future[Reply]] = deque()
            for question in questions:
                waiting.append(pool.submit(self.ask, question, usable))
                if len(waiting) >= 2 * self._concurrency:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _call(self, request: dict[str, Any]) -> Reply:
        url = self._client.base_url
        try:
            completion = self._client.chat.completions.create(**request)
        # These would fail for every question alike.
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise VeridicalError(f"{url} refused the API key; set OPENAI_API_KEY to one that it accepts") from error
        except openai.NotFoundError as error:
            raise VeridicalError(f"{url} has no model {self.model}; check the name and the URL's /v1") from error
        except (openai.OpenAIError, ValueError) as error:
            return Reply(None, f"{url}: {first_line(error)[:200]}")
        choice = next(iter(getattr(completion, "choices", None) or ()), None)  # the client does not validate replies
        if choice is None or choice.message is None or not choice.message.content:
            return Reply(None, f"{url} sent no text")
        if choice.finish_reason == "length":
            return Reply(None, f"the reply was cut off at {request['max_tokens']} tokens")
        return Reply(choice.message.content)


def _content(question: Question) -> str | list[dict[str, Any]]:
    if not question.images:
        return question.text
    images = [{"type": "image_url", "image_url": {"url": _data_url(image)}} for image in question.images]
    return [*images, {"type": "text", "text": question.text}]


def _data_url(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.convert("RGB").save(encoded, "JPEG", quality=92)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
