"""Holds a row's tokens to a grammar, through llguidance."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer
from torch import Tensor

from veridical.engine.cache import shared_length
from veridical.errors import VeridicalError
from veridical.models.vision_language import VisionLanguageModel


def json_rule(schema: Mapping[str, Any], space: str = " ") -> str:
    """The body of a Lark rule for JSON on one line. Free white space would let a model pad until its tokens run out."""
    layout = {"whitespace_flexible": False, "item_separator": f",{space}", "key_separator": f":{space}"}
    return f"%json {json.dumps({**schema, 'x-guidance': layout})}"


def checked(grammar: str) -> str:
    if error := LLMatcher.validate_grammar(grammar):
        raise _unenforceable(error)
    return grammar


def _unenforceable(error: str) -> VeridicalError:
    return VeridicalError(f"The schema cannot be enforced: {' '.join(error.split()):.200}")


class Grammar:
    """It follows whatever tokens it is given, so it rewinds with its row."""

    def __init__(self, model: VisionLanguageModel, lark: str) -> None:
        self._matcher = LLMatcher(_tokenizer_of(model), lark, log_level=0)
        self._tokens: list[int] = []

    def forced(self, tokens: Sequence[int]) -> int | None:
        """The next token, where the grammar leaves no choice."""
        return next(iter(self._after(tokens).compute_ff_tokens()), None)

    def is_complete(self, tokens: Sequence[int]) -> bool:
        return self._after(tokens).is_stopped()

    def apply(self, tokens: Sequence[int], logits: Tensor) -> Tensor:
        bits = np.frombuffer(self._after(tokens).compute_bitmask(), np.uint8)
        allowed = torch.from_numpy(np.unpackbits(bits, count=len(logits), bitorder="little").view(bool))
        return logits.where(allowed.to(logits.device), -torch.inf)

    def _after(self, tokens: Sequence[int]) -> LLMatcher:
        matcher, same = self._matcher, shared_length(self._tokens, tokens)
        if same < len(self._tokens):
            matcher.rollback(len(self._tokens) - same)
        if same < len(tokens):
            matcher.consume_tokens(list(tokens[same:]))
        self._tokens = list(tokens)
        if matcher.is_error():
            raise _unenforceable(matcher.get_error())
        return matcher


_TOKENIZERS: WeakKeyDictionary[VisionLanguageModel, LLTokenizer] = WeakKeyDictionary()


def _tokenizer_of(model: VisionLanguageModel) -> LLTokenizer:
    from llguidance.hf import from_tokenizer

    if model not in _TOKENIZERS:
        size = max(len(model.decoder.embed.weight), len(model.tokenizer))
        _TOKENIZERS[model] = from_tokenizer(model.tokenizer, size, sorted(model.end_tokens))
    return _TOKENIZERS[model]
