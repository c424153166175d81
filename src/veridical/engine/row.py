"""One answer in the making: the token loop."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from veridical.engine.cache import Cache
from veridical.engine.context import Context
from veridical.engine.edits import Edit
from veridical.engine.grammar import Grammar
from veridical.engine.guessing import Lookahead
from veridical.engine.method import Method, Steering, Step, settle
from veridical.engine.sampling import Sampling, penalise_repeats
from veridical.engine.spans import Flow
from veridical.engine.transcript import Transcript, unquote
from veridical.errors import VeridicalError
from veridical.files.adapters import ReplyForm
from veridical.files.photos import Photo
from veridical.models.prompt import Prompt, Turn
from veridical.models.vision_language import VisionLanguageModel
from veridical.records import TokenChance

_QUESTIONS_AT_ONCE = 16  # they share one mask, which grows with the square of their number
_SCORED_AT_ONCE = 128  # tokens, each with a vocabulary of logits
USUAL_ANSWER = 256  # tokens of cache set aside for an answer; a longer one gets more as it grows


@dataclass(frozen=True)
class Options:
    methods: tuple[Method, ...] = ()
    sampling: Sampling = field(default_factory=Sampling)
    max_tokens: int = 512
    stop: tuple[str, ...] = ()
    trace: bool = False
    grammar: str | None = None  # in llguidance's Lark
    form: ReplyForm | None = None  # in which the model reasons before it answers
    logprobs: int | None = None  # how many likely tokens to report beside each chosen one

    def __post_init__(self) -> None:
        if self.max_tokens < 1:
            raise VeridicalError(f"max_tokens is {self.max_tokens}; it must be 1 or more.")
        if "" in self.stop:
            raise VeridicalError("A stop string is empty; remove it.")


class Row:
    """Everything about a row follows from its prompt and `tokens`, so to rewind is to shorten that list."""

    def __init__(self, model: VisionLanguageModel, cache: Cache, prompt: Prompt, options: Options) -> None:
        self.model, self.cache, self.prompt, self.options = model, cache, prompt, options
        self.max_tokens = min(options.max_tokens, model.decoder.context_limit - len(prompt))
        self.turns = prompt.turns  # as the user wrote them, where the prompt words them otherwise
        self._quoted = bool(options.form and options.form.json_schema)  # the row writes inside a JSON string
        self.transcript = Transcript((lambda tokens: unquote(model.decode(tokens))) if self._quoted else model.decode)
        self._grammar = Grammar(model, options.grammar) if options.grammar else None
        self.traces: dict[int, dict[str, Any]] = {}  # by token index
        self._resources = ExitStack()
        self._steerings: list[Steering] = []
        self._noise: tuple[int, Tensor | None] = (-1, None)
        self.context = self.open(prompt)
        self._lookahead = Lookahead(self.context)

    @property
    def tokens(self) -> list[int]:
        return self.transcript.tokens

    @property
    def photos(self) -> Sequence[Photo]:
        return self.prompt.album.photos

    def tokenize(self, text: str) -> list[int]:
        """The tokens that add this text to the answer."""
        return self.model.tokenize(json.dumps(text, ensure_ascii=False)[1:-1] if self._quoted else text)

    def need_image(self, method: str) -> None:
        if not self.prompt.image_end:
            raise VeridicalError(f"The method {method} needs an image; give one, or use the method plain.")

    def close(self) -> None:
        self._resources.close()
        self._steerings.clear()

    def open(self, prompt: Prompt, edits: tuple[Edit, ...] = ()) -> Context:
        """A branch with its own cache slot, freed with the row. `yield from branch.span(row.tokens)` keeps it level."""
        prompt = prompt.continued(self.prompt.reply)
        context = Context(self.model, self.cache, prompt, min(self.max_tokens, USUAL_ANSWER), edits)
        return self._resources.enter_context(closing(context))

    def start(self) -> Flow[None]:
        for method in self.options.methods:
            self._steerings.append((yield from settle(method.start(self))))

    def fork(self) -> Flow["Row"]:
        """A row that goes its own way from here, and is freed with this one."""
        twin = self._resources.enter_context(closing(Row(self.model, self.cache, self.prompt, self.options)))
        yield from twin.start()
        twin.context.copy_from(self.context)
        twin.extend(self.tokens)
        twin.traces = dict(self.traces)
        return twin

    def rewind(self, length: int) -> None:
        self.transcript.rewind(length)
        self.traces = {index: trace for index, trace in self.traces.items() if index < length}

    def extend(self, tokens: Sequence[int]) -> None:
        """Puts tokens in the model's mouth."""
        for token in tokens:
            self.transcript.append(token)

    def weigh(self, banned: Collection[int] = (), *, decisive: bool = False) -> Flow[Step]:
        """The next token's logits after all methods, in a fixed order: passes, bans, grammar, contrast, rescaling."""
        step = yield from self._run_model(may_guess=decisive)
        if self.model.repetition_penalty != 1:  # the checkpoint's own, which stock `generate` applies too
            step.logits = penalise_repeats(step.logits, self.prompt.tokens + self.tokens, self.model.repetition_penalty)
        if banned:
            step.logits = step.logits.index_fill(0, torch.tensor([*banned], device=step.logits.device), -torch.inf)
        if self._grammar:
            step.logits = self._grammar.apply(self.tokens, step.logits)
        for steering in self._steerings:
            yield from _reshape(steering.contrast, step)
        rescalers = self._overriding("rescale")
        for steering in rescalers:
            step.decisive = decisive and steering is rescalers[-1] and not self.options.sampling.truncates
            yield from _reshape(steering.rescale, step)
        return step

    def _overriding(self, hook: str) -> list[Steering]:
        return [own for own in self._steerings if getattr(type(own), hook) is not getattr(Steering, hook)]

    def _run_model(self, may_guess: bool) -> Flow[Step]:
        preparing = self._overriding("prepare")
        trace: dict[str, Any] | None = {} if self.options.trace else None
        if may_guess and not preparing and self.cache.slots_in_use == 1:
            step = Step(self, (yield from self._lookahead.run(self.tokens, self.max_tokens)), trace=trace)
        else:
            step = Step(self, (yield from self.context.span(self.tokens)), trace=trace)
            for steering in preparing:
                yield from settle(steering.prepare(step))
            yield step.branches if step.ran else [step.span, *step.branches]
        step.logits = step.span.logits[-1]
        return step

    def advance(self, banned: Collection[int] = ()) -> Flow[bool]:
        """Adds one token, or returns False where the model ends its answer."""
        if self._grammar and not self.options.trace:  # what the grammar dictates needs no logits
            if self._grammar.is_complete(self.tokens):
                return False
            if (forced := self._grammar.forced(self.tokens)) is not None:
                self.transcript.append(forced)
                return True
        step = yield from self.weigh(banned, decisive=True)
        token = self.pick(step.logits)
        if not step.logits[token].isfinite():
            raise VeridicalError("The model's logits are not numbers; try --dtype float32, or milder settings.")
        if token in self.model.end_tokens:
            return False
        if step.trace is not None:
            self.traces[len(self.tokens)] = {
                "token": self.model.decode([token], special=True),
                "id": token,
                **step.trace,
            }
        self.transcript.append(token)
        return True

    def log_probabilities(self, count: int, top: int) -> Flow[list[TokenChance]]:
        """The model's own chance of each of the first `count` tokens, before any method, with its `top` rivals."""
        chances = []
        for start in range(0, count, _SCORED_AT_ONCE):
            tokens = self.tokens[start : min(count, start + _SCORED_AT_ONCE)]
            span = yield from self.context.span(self.tokens[:start])
            span.tokens, span.outputs, span.keep = span.tokens + tokens[:-1], len(tokens), False
            yield [span]
            for token, logs in zip(tokens, span.logits.log_softmax(-1).cpu(), strict=True):
                rivals = {rival: float(logs[rival]) for rival in logs.topk(top).indices.tolist()}
                chances.append(TokenChance(token, float(logs[token]), rivals))
        return chances

    def noise(self, logits: Tensor) -> Tensor | None:
        """What sampling will add to this step's logits; None when decoding greedily."""
        if self._noise[0] != len(self.tokens):
            self._noise = (len(self.tokens), self.options.sampling.noise(len(self.tokens), logits))
        return self._noise[1]

    def pick(self, logits: Tensor) -> int:
        return self.options.sampling.pick(logits, self.noise(logits))

    def ask(self, questions: Sequence[str], about: Photo | None = None) -> Flow[list[Tensor]]:
        """The logits of the first token of the answer to each question about this row's photos, or another."""
        photos = [about] if about else self.photos
        detail = "low" if about else self.prompt.album.detail
        prompts = [self.model.prompt([Turn("user", [*photos, text])], detail) for text in questions]
        if self.context.slot.length < len(self.prompt) - 1:
            yield from self.context.span(self.tokens)
        spans = [self.context.side_span(prompt) for prompt in prompts]
        in_place = [span for span in spans if span]
        for start in range(0, len(in_place), _QUESTIONS_AT_ONCE):
            yield in_place[start : start + _QUESTIONS_AT_ONCE]
        answers = []
        for prompt, span in zip(prompts, spans, strict=True):
            if span is None:
                with closing(Context(self.model, self.cache, prompt, 0)) as apart:
                    span = yield from apart.span()
                    yield [span]
            answers.append(span.logits[-1])
        return answers


def _reshape(hook: Callable[[Step], Any], step: Step) -> Flow[None]:
    before = step.logits
    returned = yield from settle(hook(step))
    if step.logits is before and isinstance(returned, Tensor) and returned is not before:
        raise VeridicalError("A method's hook returned logits, which would be ignored; assign them to step.logits.")
