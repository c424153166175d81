"""Keeps a special token's name as text when a user types it."""

import copy
import re
from functools import cached_property
from typing import Any

from torch import Tensor
from transformers import AddedToken

from veridical.models.families.common import chat_template

_BREAK = "\ufdd0"  # a Unicode noncharacter
_PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


class LiteralText:
    """Splits each such name with a token of our own, which is dropped once the prompt is tokenised.

    transformers' `sanitize_control_tokens` fails with the processors of Idefics3 and LLaVA.
    """

    def __init__(self, processor: Any) -> None:
        self._stock = processor.tokenizer
        template = str(chat_template(processor))
        added = self._stock.added_tokens_decoder.values()
        names = [token.content for token in added if token.special or token.content in template]
        names += [str(getattr(processor, "image_token", ""))]
        self._names = re.compile("(?=" + "|".join(re.escape(name) for name in names if len(name.strip()) > 1) + ")(.)")

    def escape(self, text: str) -> str:
        return self._names.sub(rf"\1{_BREAK}", text.encode(errors="replace").decode())

    def encode(self, text: str) -> list[int]:
        if (escaped := self.escape(text)) == text:
            return self._stock.encode(text, add_special_tokens=False)
        dropped = self.tokenizer.convert_tokens_to_ids(_BREAK)
        return [token for token in self.tokenizer.encode(escaped, add_special_tokens=False) if token != dropped]

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = copy.deepcopy(self._stock)
        tokenizer.add_tokens([AddedToken(_BREAK, normalized=False, special=True)])
        return tokenizer

    def unescape(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        kept = inputs["input_ids"][0] != self.tokenizer.convert_tokens_to_ids(_BREAK)
        return {name: value[:, kept] if name in _PER_TOKEN else value for name, value in inputs.items()}
