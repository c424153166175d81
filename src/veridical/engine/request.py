"""A request from its conversation to its answer."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from veridical.engine.cache import Cache
from veridical.engine.method import Driver
from veridical.engine.reasoning import asked_in, reason
from veridical.engine.row import USUAL_ANSWER, Options, Row
from veridical.engine.spans import Background, Flow, Wait
from veridical.engine.transcript import Outlet, find_stop, safe_length
from veridical.models.prompt import Detail, Prompt, Turn
from veridical.models.vision_language import VisionLanguageModel
from veridical.records import Answer, FinishReason, Usage


def respond(
    model: VisionLanguageModel, cache: Cache, read: Callable[[], Sequence[Turn]], detail: Detail, options: Options
) -> Flow[Answer]:
    """`read` gives the conversation; it runs on another thread, since it opens the photos."""
    started = time.perf_counter()
    form, reasoning = options.form, None

    def prepare() -> tuple[Sequence[Turn], Prompt]:
        turns = read()
        return turns, model.prompt(asked_in(form, turns) if form else turns, detail)

    turns, prompt = yield Background(prepare)
    prompt_tokens = len(prompt)
    while not cache.has_room(len(prompt) + min(options.max_tokens, USUAL_ANSWER)):
        yield Wait(for_memory=True)
    if form:
        prompt, options, reasoning = yield from reason(model, cache, prompt, options, form)
    drive = next((method.drive for method in options.methods if isinstance(method, Driver)), write)
    with closing(Row(model, cache, prompt, options)) as row:
        row.turns = turns
        yield from row.start()
        answer = yield from drive(row)
        if options.logprobs is not None:
            answer = replace(answer, chances=(yield from row.log_probabilities(answer.tokens, options.logprobs)))
    names = [part.name for turn in prompt.turns for part in turn.parts if not isinstance(part, str)]
    return replace(
        answer,
        image=names[-1] if names else None,
        seconds=round(time.perf_counter() - started, 3),
        trace=list(row.traces.values()) if options.trace else None,
        reasoning=reasoning,
        usage=Usage(prompt_tokens, len(prompt.reply)),
    )


def write(row: Row) -> Flow[Answer]:
    """The plain loop: each token's text is released as soon as it is final."""
    stops, transcript = row.options.stop, row.transcript
    ending: FinishReason = "length"
    outlet, cut = Outlet(), None
    while len(row.tokens) < row.max_tokens:
        if not (yield from row.advance()) or (cut := find_stop(transcript.text, stops, outlet.released)) is not None:
            ending = "stop"
            break
        yield from outlet.release(transcript.text, safe_length(transcript.text, stops))
    text = transcript.text[:cut].rstrip()
    yield from outlet.release(text, len(text))
    return Answer(
        None, text.lstrip(), ending, len(row.tokens) if cut is None else transcript.tokens_covering(len(text))
    )
