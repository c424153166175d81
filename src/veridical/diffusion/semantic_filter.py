"""Sorts tokens by whether they can carry a fact."""

import re
import unicodedata
from enum import IntEnum
from functools import cache
from typing import Any

import torch
from torch import Tensor


class Kind(IntEnum):
    """Stored in traces, so the numbers are part of their format."""

    CONTENT = 0
    SLIGHT = 1  # dropped by the paper's filter, though it may be the whole answer: "no", "A", part of a word
    FUNCTION = 2
    STRUCTURE = 3  # special tokens, punctuation and space
    ABSENT = 4  # a position outside the part of the answer that this step works on


NEGATIONS = {"no", "not"}
FUNCTION_WORDS = frozenset(
    word
    for group in (
        "a an the this that these those there",
        "i me my we us our you your he him his she her it its they them their",
        "am is are was were be been being do does did have has had",
        "can could may might must shall should will would",
        "about as at by for from in into of on over to under with",
        "and because but if or so than then",
        "how what when where which who whom whose why",
        "answer assistant question response user",
    )
    for word in group.split()
)
MARKER = re.compile(r"<\||\|>|^[\[<](pad|mask|cls|sep)[\]>]$", re.IGNORECASE)


def kind_of(token: str, text: str) -> Kind:
    """`token` is the vocabulary's entry, and `text` what it decodes to."""
    text = text.strip()
    if "\ufffd" in text:  # some bytes of a character, as byte-level vocabularies spell much of Chinese
        return Kind.SLIGHT
    if MARKER.search(token) or all(unicodedata.category(character)[0] in "PSZC" for character in text):
        return Kind.STRUCTURE
    word = text.lower()
    if token.startswith("##") or word in NEGATIONS or (word in FUNCTION_WORDS and text.isupper()):  # "A", "US"
        return Kind.SLIGHT
    return Kind.FUNCTION if word in FUNCTION_WORDS else Kind.CONTENT


class SemanticFilter:
    """Looks at a token when it first appears, which is far cheaper than reading the whole vocabulary."""

    def __init__(self, tokenizer: Any) -> None:
        special = {*tokenizer.all_special_ids, *(i for i, t in tokenizer.added_tokens_decoder.items() if t.special)}
        size = len(tokenizer)

        @cache
        def kind(token_id: int) -> Kind:
            if token_id in special or token_id >= size:  # an output layer may be wider than its vocabulary
                return Kind.STRUCTURE
            text = tokenizer.decode([token_id], clean_up_tokenization_spaces=False)
            return kind_of(tokenizer.convert_ids_to_tokens(token_id), text)

        self._kind = kind

    def kinds(self, token_ids: Tensor) -> Tensor:
        distinct, where = token_ids.unique(return_inverse=True)
        return torch.tensor([self._kind(token_id) for token_id in distinct.tolist()], dtype=torch.uint8)[where]
