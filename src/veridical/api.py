"""The Python door: `load`, `wrap`, and what a loaded model can do."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
import torch
from PIL.Image import Image

from veridical.catalog import MethodChoice, Settings, resolve
from veridical.engine.request import respond
from veridical.engine.row import Options
from veridical.engine.sampling import Sampling
from veridical.engine.scheduler import Scheduler
from veridical.engine.spans import Flow
from veridical.errors import ImageError, PromptTooLongError, VeridicalError
from veridical.files.adapters import ReplyForm, model_for, read_form
from veridical.files.photos import ImageSource, Photo, find_photos, open_photo
from veridical.grounding.grounded import Checking
from veridical.grounding.language import is_question
from veridical.models.hardware import choose_device, choose_dtype
from veridical.models.prompt import Turn
from veridical.models.vision_language import VisionLanguageModel, check_detail, load_checkpoint
from veridical.records import DEFAULT_METHOD, DEFAULT_PROMPT, Answer, Failure

Images: TypeAlias = ImageSource | Photo | Sequence[ImageSource | Photo] | None
# {"role": "user", "text": "...", "images": [...]}; the text and the images are each optional.
Message: TypeAlias = dict[str, Any]

_ENOUGH_PIXELS = 1024  # along a side, for every model below `high` detail


class Generation(TypedDict, total=False):
    method: MethodChoice
    settings: Settings
    max_tokens: int
    temperature: float
    top_k: int | None
    top_p: float
    seed: int
    stop: str | Sequence[str]
    trace: bool


def make_options(
    *,
    method: MethodChoice = DEFAULT_METHOD,
    settings: Settings | None = None,
    max_tokens: int = 512,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int = 0,
    stop: str | Sequence[str] = (),
    trace: bool = False,
) -> Options:
    stops = (stop,) if isinstance(stop, str) else tuple(stop)
    return Options(resolve(method, settings), Sampling(temperature, top_k, top_p, seed), max_tokens, stops, trace)


def checking(text: str, settings: Settings | None = None) -> Options:
    grounded: Any = resolve("grounded", settings)[0]
    return Options((Checking(text=text, grounded=grounded),), max_tokens=1)


class VLM:
    """A vision-language model. Calls from several threads share its batch."""

    def __init__(
        self,
        model: VisionLanguageModel,
        detail: str = "auto",
        batch_size: int | None = None,
        form: ReplyForm | None = None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise VeridicalError(f"The batch size is {batch_size}; it must be 1 or more.")
        self.model, self.form = model, form
        self.detail = check_detail(form.detail if form and detail == "auto" else detail)
        self.scheduler = Scheduler(model, batch_size)

    def ask(self, image: Images, prompt: str = DEFAULT_PROMPT, **options: Unpack[Generation]) -> Answer:
        return self.scheduler.run(self.request(image, prompt, make_options(**options)))

    def stream(self, image: Images, prompt: str = DEFAULT_PROMPT, **options: Unpack[Generation]) -> "Stream":
        return Stream(self.scheduler, self.request(image, prompt, make_options(**options)))

    def chat(self, messages: Sequence[Message], **options: Unpack[Generation]) -> Answer:
        """The next turn of a conversation. Earlier turns about the same images are not run again."""
        for message in messages:
            if message.get("role") not in ("system", "user", "assistant") or set(message) - {"role", "text", "images"}:
                raise VeridicalError("A message has a role (system, user or assistant), and may have text and images.")
        if not messages or messages[-1]["role"] != "user":
            raise VeridicalError("The conversation must end with a message from the user.")

        return self.scheduler.run(self.conversation(messages, make_options(**options)))

    def caption(
        self,
        images: Iterable[ImageSource] | ImageSource,
        prompt: str = DEFAULT_PROMPT,
        **options: Unpack[Generation],
    ) -> Iterator[Answer | Failure]:
        """An answer for each image, in order. A folder stands for its photos; an unreadable one gives a `Failure`."""
        made = make_options(**options)
        sources: Any = [images] if _is_one(images) else images
        photos = (photo for source in sources for photo in _photos_in(source))
        return self.scheduler.map(or_failure(self.request(photo, prompt, made), photo) for photo in photos)

    def check(self, image: Images, text: str, *, settings: Settings | None = None) -> Answer:
        """The claims of any text about an image, each with its risk."""
        return self.scheduler.run(self.request(image, "", checking(text, settings)))

    def request(self, image: Images, prompt: str, options: Options) -> Flow[Answer]:
        """One question as the scheduler runs it."""
        return self.conversation([{"role": "user", "images": image, "text": prompt}], options)

    def conversation(self, messages: Sequence[Message], options: Options) -> Flow[Answer]:
        def read() -> list[Turn]:
            return [self._turn(m["role"], m.get("images"), m.get("text", "")) for m in messages]

        has_photo = any(_several(message.get("images")) for message in messages)
        return self.respond(read, options, messages[-1].get("text", "") if has_photo else None)

    def respond(self, read: Callable[[], Sequence[Turn]], options: Options, asked: str | None) -> Flow[Answer]:
        """`asked` is the last text, if there is a photo. An adapter reasons about questions only."""
        if self.form and asked and not options.grammar and is_question(asked):
            options = replace(options, form=self.form)
        return respond(self.model, self.scheduler.cache, read, self.detail, options)

    def open(self, image: ImageSource | Photo) -> Photo:
        if isinstance(image, Photo):
            return image
        return open_photo(image, longest=None if self.detail == "high" else _ENOUGH_PIXELS)

    def _turn(self, role: str, images: Images, text: str) -> Turn:
        return Turn(role, [*map(self.open, _several(images)), text])


class Stream:
    """Iterate over it for pieces of text, which join up to `answer.text`."""

    answer: Answer  # once the last piece has been taken

    def __init__(self, scheduler: Scheduler, flow: Flow[Answer]) -> None:
        self._pieces = self._follow(scheduler, flow)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as finished:
            if finished.value is not None:
                self.answer = finished.value
            raise StopIteration from None

    def close(self) -> None:
        self._pieces.close()

    @staticmethod
    def _follow(scheduler: Scheduler, flow: Flow[Answer]) -> Generator[str, None, Answer]:
        job = scheduler.submit(flow)
        yield from scheduler.follow(job)
        return job.outcome.result()


def or_failure(flow: Flow[Answer], image: object) -> Flow[Answer | Failure]:
    try:
        return (yield from flow)
    except (ImageError, PromptTooLongError) as error:
        return Failure(os.fspath(image) if isinstance(image, str | os.PathLike) else None, str(error))


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    adapter: str | os.PathLike[str] | None = None,
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "auto",
    detail: str = "auto",
    batch_size: int | None = None,
) -> VLM:
    """A stock transformers checkpoint, by its name on the hub or its folder. An adapter knows its own."""
    check_detail(detail)
    name, folder = model_for(model, adapter), Path(adapter) if adapter else None
    form, where = read_form(folder or name), choose_device(device)
    stock = load_checkpoint(name, where, choose_dtype(dtype, where), folder)
    return VLM(VisionLanguageModel(*stock), detail, batch_size, form)


def wrap(model: Any, processor: Any, *, detail: str = "auto", batch_size: int | None = None) -> VLM:
    """A model that you have loaded. It is left as it is; wrap it again after changing its weights."""
    return VLM(VisionLanguageModel(model, processor), detail, batch_size)


def check(image: Images, text: str, *, settings: Settings | None = None, **loading: Any) -> Answer:
    """`load(**loading).check(image, text)`. The model stays loaded for the next call."""
    return _last_loaded(**loading).check(image, text, settings=settings)


_last_loaded = lru_cache(maxsize=1)(load)


def _is_one(images: Any) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim in (2, 3)
    return isinstance(images, str | os.PathLike | bytes | Image)


def _several(images: Any) -> Sequence[Any]:
    return [] if images is None else images if isinstance(images, list | tuple) else [images]


def _photos_in(source: Any) -> Iterable[Any]:
    return find_photos([source]) if isinstance(source, str | os.PathLike) and Path(source).is_dir() else [source]
