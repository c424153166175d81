"""A vision-language checkpoint, as the engine uses it."""

import copy
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, get_args

import torch
from transformers import AutoConfig, AutoProcessor, BatchFeature

from veridical.errors import ImageError, PromptTooLongError, VeridicalError, first_line
from veridical.files.photos import Photo
from veridical.models.adapters import merged
from veridical.models.checkpoints import loading
from veridical.models.decoder import Decoder, check_decoder
from veridical.models.families import family_of
from veridical.models.literal import LiteralText
from veridical.models.packed import worth_packing
from veridical.models.prompt import Album, Detail, Features, Prompt, ReplyFrame, Turn, image_key

T = TypeVar("T")

MAX_PROMPT_CHARACTERS = 1_000_000
_RECENT_ALBUMS = 8
_LEAD = "0"  # tokenizers seldom join a digit to what follows


def load_checkpoint(
    name: str, device: torch.device, dtype: torch.dtype, adapter: str | Path | None = None
) -> tuple[Any, Any]:
    with loading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        _check_config(config)
        model = family_of(config.model_type).load(name, dtype)
        model = merged(model, adapter) if adapter else model
        return model.to(device), AutoProcessor.from_pretrained(name, trust_remote_code=False)


def check_detail(detail: str) -> Detail:
    if detail not in get_args(Detail):
        raise VeridicalError(f"Unknown detail '{detail}'; use low, auto or high.")
    return detail  # type: ignore[return-value]


def _check_config(config: Any) -> None:
    if getattr(config, "vision_config", None) is None:
        raise VeridicalError(f"This {config.model_type} model reads no images; choose a vision-language model.")
    check_decoder(config.model_type, config.get_text_config())


class VisionLanguageModel:
    def __init__(self, model: Any, processor: Any, *, lean: bool = True, learning: bool = False) -> None:
        _check_config(model.config)
        pack = worth_packing(model)
        self.name: str = model.name_or_path
        self.family = family_of(model.config.model_type)(model, processor, pack=pack)
        self.decoder = Decoder(
            model.get_decoder(), model.get_output_embeddings(), pack=pack, lean=lean, learning=learning
        )
        self.tokenizer = processor.tokenizer
        self._literal = LiteralText(processor)

        generation = getattr(getattr(model, "language_model", None), "generation_config", None)
        generation = generation or model.generation_config
        ends = generation.eos_token_id
        self.end_tokens = frozenset(
            {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None}
        )
        self.repetition_penalty: float = generation.repetition_penalty or 1.0

        self._lock = threading.RLock()
        self._albums: weakref.WeakValueDictionary[tuple[str, ...], Album] = weakref.WeakValueDictionary()
        self._recent_albums: deque[Album] = deque(maxlen=_RECENT_ALBUMS)
        self._openings: dict[tuple[str, ...], list[int]] = {}
        self._companions: dict[tuple[object, str], Any] = {}

    def prompt(self, turns: Sequence[Turn], detail: Detail) -> Prompt:
        if sum(len(turn.text) for turn in turns) > MAX_PROMPT_CHARACTERS:
            raise VeridicalError(f"The prompt has over {MAX_PROMPT_CHARACTERS:,} characters; shorten it.")
        family = self.family
        album = self._album([part for turn in turns for part in turn.parts if isinstance(part, Photo)], detail)
        images = [family.resize(photo.image, detail) for photo in album.photos]
        options = family.image_options(detail, images) if images and detail != "high" else {}
        escape = self._literal.escape
        escaped = [Turn(turn.role, [escape(p) if isinstance(p, str) else p for p in turn.parts]) for turn in turns]
        if [turn.text for turn in escaped] == [turn.text for turn in turns]:
            inputs = dict(family.tokenize(album.processor, turns, images, options))
        else:
            processor = copy.copy(album.processor)
            processor.tokenizer = self._literal.tokenizer
            inputs = self._literal.unescape(family.tokenize(processor, escaped, images, options))
        tokens = inputs["input_ids"][0].tolist()
        if len(tokens) >= self.decoder.context_limit:
            raise PromptTooLongError(
                f"The prompt takes {len(tokens):,} tokens and the model holds {self.decoder.context_limit:,}; "
                "shorten it, or lower the detail."
            )
        text = [turn.text for turn in turns] if family.features_read_the_text else []
        return Prompt(
            turns=turns,
            album=album,
            tokens=tokens,
            is_image=[token == family.image_token for token in tokens],
            inputs=inputs,
            pixels_name=family.pixels_name,
            image_key=image_key(detail, *(photo.digest for photo in album.photos), *text),
            grid=family.grid(inputs),
            two_way_images=family.two_way_images,
        )

    def encode(self, prompt: Prompt) -> Features:
        known = prompt.album.features
        if prompt.image_key not in known:
            known[prompt.image_key] = Features.joined([*map(self.encode_part, self.tower_parts(prompt))])
        return known[prompt.image_key]

    def tower_parts(self, prompt: Prompt) -> list[dict[str, torch.Tensor]]:
        """On a CPU, a tile at a time stays in the processor's cache. A GPU takes all at once."""
        return self.family.by_tile(prompt.inputs) if self.decoder.device.type == "cpu" else [prompt.inputs]

    @torch.no_grad()
    def encode_part(self, inputs: dict[str, torch.Tensor]) -> Features:
        return self.family.encode(dict(BatchFeature(inputs).to(device=self.decoder.device, dtype=self.decoder.dtype)))

    @cached_property
    def reply_frame(self) -> ReplyFrame:
        lead, tail = self.family.around_reply()
        ends = [token for token in self.tokenizer.encode(tail, add_special_tokens=False) if token in self.end_tokens]
        return ReplyFrame(lead, ends[0] if ends else self.tokenizer.eos_token_id)

    def tokenize(self, text: str) -> list[int]:
        """Text as it would follow other text: with no start token, and no space put before it."""
        lead = self._literal.encode(_LEAD)
        tokens = self._literal.encode(_LEAD + text)
        return tokens[len(lead) :] if tokens[: len(lead)] == lead else self._literal.encode(text)

    def decode(self, tokens: Sequence[int], *, special: bool = False) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=not special, clean_up_tokenization_spaces=False)

    def companion(self, kind: Callable[[str, torch.device, torch.dtype], T], name: str) -> T:
        """A helper model, such as a scorer or a detector, loaded once on this model's device and in its dtype."""
        if (kind, name) not in self._companions:
            self._companions[kind, name] = kind(name, self.decoder.device, self.decoder.dtype)
        return self._companions[kind, name]

    def forget(self, but: Iterable[Prompt] = ()) -> None:
        """Drops what was worked out from earlier photos and texts, here and in each companion that has a `forget`."""
        kept = {prompt.album: prompt.image_key for prompt in but}
        with self._lock:
            self._albums = weakref.WeakValueDictionary({k: album for k, album in self._albums.items() if album in kept})
            self._recent_albums.clear()
        for album, key in kept.items():
            album.features = {key: album.features[key]}
        for companion in self._companions.values():
            if hasattr(companion, "forget"):
                companion.forget()

    def opening_tokens(self, *words: str) -> list[int]:
        """The tokens with which an answer can begin any of these words."""
        if words not in self._openings:
            forms = [space + form for word in words for form in (word, word.capitalize()) for space in ("", " ")]
            encoded = self.tokenizer(forms, add_special_tokens=False)["input_ids"]
            self._openings[words] = sorted({next(t for t in tokens if self.decode([t]).strip()) for tokens in encoded})
        return self._openings[words]

    @property
    def yes_no_tokens(self) -> tuple[list[int], list[int]]:
        return self.opening_tokens("yes"), self.opening_tokens("no")

    def yes_margin(self, logits: torch.Tensor) -> torch.Tensor:
        """log p(yes) - log p(no) for logits [..., vocabulary]."""
        yes, no = self.yes_no_tokens
        return logits[..., yes].logsumexp(-1) - logits[..., no].logsumexp(-1)

    def _album(self, photos: list[Photo], detail: Detail) -> Album:
        key = (detail, *(photo.digest for photo in photos))
        with self._lock:
            album = self._albums.get(key)
            if album is None:
                processor = copy.copy(self.family.processor)
                # Tiles are many, so they wait in the model's dtype. LLaVA's go through NumPy, which has no bfloat16.
                dtype = torch.float32 if self.family.tile_axis is None else self.decoder.dtype
                compact = {self.family.pixels_name: dtype, "pixel_attention_mask": torch.bool}
                processor.image_processor = _ProcessOnce(processor.image_processor, compact)
                album = self._albums[key] = Album(photos, detail, processor)
                self._recent_albums.append(album)
        return album


class _ProcessOnce:
    """Stands in for the image processor of one album, whose every prompt has the same pixels."""

    def __init__(self, stock: Any, dtypes: dict[str, torch.dtype]) -> None:
        self._stock, self._dtypes = stock, dtypes
        self._lock = threading.Lock()
        self._output: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def __call__(self, *images: Any, **options: Any) -> Any:
        with self._lock:
            if self._output is None:
                try:
                    output = self._stock(*images, **options)
                except ValueError as error:
                    raise ImageError(f"The model cannot take this image: {first_line(error)}") from error
                self._output = {name: self._compact(name, value) for name, value in output.items()}
        return BatchFeature(self._output)

    def _compact(self, name: str, value: Any) -> Any:
        return value.to(self._dtypes[name]) if name in self._dtypes else value
