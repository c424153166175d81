"""The path that most families share: image features replace placeholder tokens in front of a stock decoder."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, NoReturn

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText

from veridical.errors import VeridicalError
from veridical.models.checkpoints import load_weights
from veridical.models.packed import accelerated
from veridical.models.prompt import Detail, Features, Turn

# `auto` detail gives an image at most this many tiles along a side, and only tiles that its own pixels fill.
TILES_ACROSS = 2
_REPLY = "REPLY"


class Family:
    """A family overrides what it does otherwise. Used as it is, this class tries a model that no family names."""

    model_types: ClassVar[tuple[str, ...]] = ()
    pixels_name: ClassVar[str] = "pixel_values"
    two_way_images: ClassVar[bool] = False
    features_read_the_text: ClassVar[bool] = False
    tile_axis: ClassVar[int | None] = None  # of the pixels, where each tile gives its own run of image tokens

    def __init__(self, model: Any, processor: Any, *, pack: bool) -> None:
        self.config = model.config
        self.processor = processor
        self.model = accelerated(model, pack=pack)
        self.model.get_decoder().forward = _stop_at_decoder

    @classmethod
    def load(cls, name: str, dtype: torch.dtype) -> Any:
        return load_weights(AutoModelForImageTextToText, name, dtype=dtype, trust_remote_code=False)

    @property
    def image_token(self) -> int:
        return self.config.image_token_id

    def image_options(self, detail: Detail, images: Sequence[Image]) -> dict[str, Any]:
        """The image processor's settings for `low` and `auto`."""
        return {}

    def resize(self, image: Image, detail: Detail) -> Image:
        return image

    def tokenize(self, processor: Any, turns: Sequence[Turn], images: list[Image], options: dict[str, Any]) -> Any:
        conversation = [{"role": turn.role, "content": [_content(part) for part in turn.parts]} for turn in turns]
        return processor.apply_chat_template(
            conversation,
            chat_template=self._template(),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"images": images, **options},
        )

    def around_reply(self) -> tuple[str, str]:
        """The text between the prompt and a reply, and the text after it."""
        render = partial(self.processor.apply_chat_template, chat_template=self._template(), tokenize=False)
        turns = [{"role": role, "content": [_content(text)]} for role, text in (("user", "?"), ("assistant", _REPLY))]
        before, _, after = render(turns).partition(_REPLY)
        lead = before.removeprefix(render(turns[:1], add_generation_prompt=True))
        return lead if lead.isspace() else "", after

    def grid(self, inputs: dict[str, Tensor]) -> list[tuple[int, ...]] | None:
        """Each token's position, where that is more than its index."""
        return None

    def by_tile(self, inputs: dict[str, Tensor]) -> list[dict[str, Tensor]]:
        """Inputs that `encode` can take apart, and whose features follow one another."""
        if self.tile_axis is None:
            return [inputs]
        pixels = {name: value.split(1, self.tile_axis) for name, value in inputs.items() if name.startswith("pixel_")}
        tokens = inputs["input_ids"][inputs["input_ids"] == self.image_token].view(len(pixels[self.pixels_name]), 1, -1)
        return [
            {"input_ids": own, **{name: tiles[n] for name, tiles in pixels.items()}} for n, own in enumerate(tokens)
        ]

    def encode(self, inputs: dict[str, Tensor]) -> Features:
        """Runs the stock model as far as its decoder's door."""
        try:
            self.model(**inputs, use_cache=False)
        except _AtDecoder as stop:
            given = stop.args[0]
        else:
            self._refuse("its language model does not take image features in place of tokens")
        if type(self) is Family:
            self._check_plain(given)
        is_image = inputs["input_ids"][0] == self.image_token
        return Features(given["inputs_embeds"][0, is_image], given.get("deepstack_visual_embeds") or ())

    def _template(self) -> Any:
        if (template := chat_template(self.processor)) is None:
            raise VeridicalError(f"This {self.config.model_type} model has no chat template; use its instruct version.")
        return template

    def _check_plain(self, given: dict[str, Any]) -> None:
        """A mask, positions or other tensors for the decoder are rules that we would silently miss."""
        for name, value in given.items():
            padding = name == "attention_mask" and isinstance(value, Tensor) and value.ndim == 2
            if isinstance(value, Tensor | dict | list | tuple) and name != "inputs_embeds" and not padding:
                self._refuse(f"it gives its language model its own {name}")

    def _refuse(self, reason: str) -> NoReturn:
        raise VeridicalError(f"Cannot run this {self.config.model_type} model: {reason}. Choose a supported family.")


def chat_template(processor: Any) -> Any:
    return processor.chat_template or processor.tokenizer.chat_template


def tiles_across(images: Sequence[Image], tile: int, detail: Detail) -> int:
    longest = max(max(image.size) for image in images)
    return 1 if detail == "low" else max(1, min(TILES_ACROSS, longest // tile))


def _content(part: object) -> dict[str, str]:
    return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}


class _AtDecoder(Exception):
    pass


def _stop_at_decoder(input_ids: torch.Tensor | None = None, **given: Any) -> NoReturn:
    raise _AtDecoder(given)
