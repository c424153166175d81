"""A reply that reasons before it answers. Once written, the reasoning is part of the prompt of an ordinary row."""

import json
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from veridical.engine.cache import Cache
from veridical.engine.grammar import json_rule
from veridical.engine.method import Driver
from veridical.engine.row import Options, Row
from veridical.engine.spans import Flow
from veridical.engine.transcript import END_OF_STRING
from veridical.errors import VeridicalError
from veridical.files.adapters import ReplyForm
from veridical.models.prompt import Prompt, Turn
from veridical.models.vision_language import VisionLanguageModel


def asked_in(form: ReplyForm, turns: Sequence[Turn]) -> list[Turn]:
    *earlier, last = turns
    photos = [part for part in last.parts if not isinstance(part, str)]
    return [*earlier, Turn(last.role, [*photos, form.asking(last.text)])]


def reason(
    model: VisionLanguageModel, cache: Cache, prompt: Prompt, options: Options, form: ReplyForm
) -> Flow[tuple[Prompt, Options, dict[str, Any]]]:
    """The prompt and options of the row that writes the answer, and the reasoning's fields."""
    steering = tuple(method for method in options.methods if not isinstance(method, Driver))
    grammar = _grammar(form, model.reply_frame.lead)
    # The grammar bounds the reasoning; `max_tokens` is for what the user sees.
    own = Options(steering, options.sampling, model.decoder.context_limit, grammar=grammar)
    with closing(Row(model, cache, prompt, own)) as row:
        yield from row.start()
        while len(row.tokens) < row.max_tokens and (yield from row.advance()):
            pass
        if len(row.tokens) >= row.max_tokens:
            raise VeridicalError("The model's context is full before its answer; shorten the prompt.")
        yield from row.context.span(row.tokens)  # the slot may lack dictated tokens, or hold wrong guesses
        prompt = prompt.continued(row.tokens)
        cache.remember(row.context.label, prompt.identity[: row.context.slot.length], row.context.slot)
    closer = END_OF_STRING if form.json_schema else form.closing
    stops = (*options.stop, closer) if closer else options.stop
    return prompt, replace(options, stop=stops), _fields(form, row.transcript.text.lstrip())


def _grammar(form: ReplyForm, lead: str) -> str:
    """All that comes before the answer's first character."""
    if form.json_schema is None:
        pattern = re.sub(r"\(\?P<\w+>", "(", str(form.opening)).replace("/", r"\/")
        return f"start: /{re.escape(lead)}{pattern}/"
    *fields, _ = form.json_schema["properties"].values()
    keys = [f"{',' if n else lead + '{'}{json.dumps(key)}:" for n, key in enumerate(form.json_schema["properties"])]
    start = "".join(f"{json.dumps(key)} field_{n} " for n, key in enumerate(keys[:-1])) + json.dumps(keys[-1] + '"')
    return "\n".join(
        [f"start: {start}", *(f"field_{n}: {json_rule(field, space='')}" for n, field in enumerate(fields))]
    )


def _fields(form: ReplyForm, text: str) -> dict[str, Any]:
    if form.json_schema is None:
        match = re.match(str(form.opening), text)
        return match.groupdict() if match else {}
    *fields, _ = json.loads(text + '"}').items()
    # The usual schema has one object before the answer, whose name says nothing.
    return fields[0][1] if len(fields) == 1 and isinstance(fields[0][1], dict) else dict(fields)
