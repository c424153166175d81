"""`lmms-eval --model veridical`: that harness's tasks under any of our methods."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from lmms_eval.api.instance import GenerationResult, Instance
from lmms_eval.api.model import lmms

from veridical.api import load, make_options
from veridical.cli.progress import with_progress
from veridical.engine.method import Driver
from veridical.engine.row import Options, Row
from veridical.engine.sampling import Sampling
from veridical.engine.spans import Flow
from veridical.errors import PromptTooLongError, VeridicalError
from veridical.grounding.grounded import Grounded
from veridical.methods.plain import Plain
from veridical.models.prompt import Turn
from veridical.pairs import parse_pairs
from veridical.records import DEFAULT_METHOD, Answer

T = TypeVar("T")
Messages = Sequence[Mapping[str, Any]]  # lmms-eval's own: each has a role, and content whose parts have a type

_PARAGRAPH = "\n\n"  # lmms-eval makes it the stop of every task that names none, which would cut descriptions short


def manifest() -> Any:
    """A function, because importing `lmms_eval.models` loads the entry points, and so this module."""
    from lmms_eval.models.registry_v2 import ModelManifest

    return ModelManifest("veridical", simple_class_path=f"{__name__}.Simple", chat_class_path=f"{__name__}.Chat")


class Chat(lmms):
    """`settings` is METHOD.KEY=VALUE with semicolons between, since commas part the harness's own arguments."""

    is_simple = False

    def __init__(
        self,
        model: str | None = None,
        adapter: str | None = None,
        method: str = DEFAULT_METHOD,
        settings: str = "",
        detail: str = "auto",
        dtype: str = "auto",
        device: str = "auto",
        seed: int = 0,
        batch_size: int | str = 1,
        **unknown: Any,
    ) -> None:
        super().__init__()
        if unknown:
            raise VeridicalError(
                f"Unknown model argument '{min(unknown)}'; "
                "use model, adapter, method, settings, detail, dtype, device or seed."
            )
        given = parse_pairs(str(settings).split(";"), "METHOD.KEY=VALUE;METHOD.KEY=VALUE")
        self._options = make_options(method=method, settings=given, seed=seed)
        # The harness passes the number 1 when the user says nothing, and a string otherwise.
        rows = None if batch_size == 1 or str(batch_size).startswith("auto") else int(batch_size)
        self._vlm = load(model, adapter=adapter, device=device, dtype=dtype, detail=detail, batch_size=rows)
        self.device = self._vlm.model.decoder.device

    def generate_until(self, requests: Sequence[Instance]) -> list[str]:
        return [answer.text for answer in self._run(map(self._generate, requests), len(requests))]

    def loglikelihood(self, requests: Sequence[Instance]) -> list[tuple[float, bool]]:
        """Minus the log-likelihood, since the harness picks the least; and whether greedy decoding gives the reply."""
        if not all(isinstance(method, Plain | Grounded) for method in self._options.methods):
            raise VeridicalError("A likelihood is the model's own, which no method changes; use method=plain.")
        return self._run(map(self._score, requests), len(requests))

    def generate_until_multi_round(self, requests: Sequence[Instance]) -> NoReturn:
        raise VeridicalError(f"{requests[0].task_name} has several rounds; choose a task with one.")

    def _run(self, flows: Iterable[Flow[T]], count: int) -> list[T]:
        return list(with_progress(self._vlm.scheduler.map(flows), "Answering", count))

    def _unpack(self, request: Instance) -> tuple[Messages, Mapping[str, Any]]:
        _, to_messages, generation, doc_id, task, split = request.args
        return to_messages(self.task_dict[task][split][doc_id]), generation

    def _generate(self, request: Instance) -> Flow[Answer]:
        messages, generation = self._unpack(request)
        if (generation.get("num_beams") or 1) > 1:
            raise VeridicalError(f"{request.task_name} asks for beams; add --gen_kwargs num_beams=1.")
        until = generation.get("until") or ()
        stops = tuple(stop for stop in ([until] if isinstance(until, str) else until) if stop not in ("", _PARAGRAPH))
        temperature = (generation.get("temperature") or 0.0) if generation.get("do_sample", True) else 0.0
        # Each request draws its own noise, as in `eval`.
        seed = zlib.crc32(f"{self._options.sampling.seed}/{request.task_name}/{request.doc_id}".encode())
        sampling = Sampling(temperature, generation.get("top_k") or None, generation.get("top_p") or 1.0, seed)
        max_tokens = int(generation.get("max_new_tokens") or self._options.max_tokens)
        return self._respond(messages, replace(self._options, sampling=sampling, max_tokens=max_tokens, stop=stops))

    def _score(self, request: Instance) -> Flow[tuple[float, bool]]:
        context, target, *source = request.args
        visuals = None
        if source:  # a choice's chance with no context comes with no document
            to_visuals, doc_id, task, split = source
            doc = self.task_dict[task][split][doc_id]
            visuals, target = to_visuals(doc), target(doc) if callable(target) else target
        room = self._vlm.model.decoder.context_limit
        options = Options((_Dictation(str(target)),), max_tokens=room, logprobs=1)
        chances = (yield from self._respond(_user_turn(visuals, context), options)).chances or []
        greedy = all(chance.token in chance.rivals for chance in chances)
        return _Score((-sum(chance.logprob for chance in chances), greedy))

    def _respond(self, messages: Messages, options: Options) -> Flow[Answer]:
        """As `VLM.conversation`, but with images left in their places within the text."""
        vlm, turns = self._vlm, [Turn(message["role"], _parts(message["content"])) for message in messages]
        has_photo = any(isinstance(part, _Image) for turn in turns for part in turn.parts)

        def opened(part: Any) -> Any:
            return vlm.open(part.source) if isinstance(part, _Image) else part

        def read() -> list[Turn]:
            return [Turn(turn.role, [*map(opened, turn.parts)]) for turn in turns]

        return vlm.respond(read, options, turns[-1].text if has_photo else None)


class Simple(Chat):
    """What `--force_simple` chooses. The harness runs tasks that are scored by likelihood in this way only."""

    is_simple = True

    def _unpack(self, request: Instance) -> tuple[Messages, Mapping[str, Any]]:
        context, generation, to_visuals, doc_id, task, split = request.args
        return _user_turn(to_visuals(self.task_dict[task][split][doc_id]), context), generation


class _Dictation(Driver):
    """Puts a given reply in the model's mouth, spaced as its chat template would."""

    def __init__(self, reply: str) -> None:
        self.reply = reply

    def drive(self, row: Row) -> Flow[Answer]:
        lead = "" if row.prompt.reply else row.model.reply_frame.lead
        row.extend(row.tokenize(lead + self.reply.lstrip()))
        if len(row.tokens) > row.max_tokens:
            raise PromptTooLongError("A question and its reply do not fit the model's context; lower the detail.")
        yield from ()
        return Answer(None, self.reply, tokens=len(row.tokens))


class _Score(tuple[float, bool], GenerationResult):
    """lmms-eval 0.7.3 turns a plain pair into a string and then fails on it, but passes this class's `text` on."""

    def __init__(self, pair: tuple[float, bool]) -> None:
        GenerationResult.__init__(self, text=pair)


class _Image:
    """Not yet read. Its path would otherwise pass for text."""

    def __init__(self, source: Any) -> None:
        self.source = source


def _user_turn(visuals: Iterable[Any] | None, text: str) -> Messages:
    images = [{"type": "image", "url": visual} for visual in visuals or ()]
    return [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]


def _parts(content: str | Iterable[Mapping[str, Any]]) -> list[Any]:
    if isinstance(content, str):
        return [content]
    if others := [part["type"] for part in content if part["type"] not in ("text", "image")]:
        raise VeridicalError(f"This task has {others[0]}, and Veridical reads images and text; choose another task.")
    return [part["text"] if part["type"] == "text" else _Image(part["url"]) for part in content]
