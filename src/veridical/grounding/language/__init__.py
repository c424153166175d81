"""Reads English about a photo: its sentences, what they assert, and how to take a claim out. No photo is involved."""

from veridical.grounding.language.assertions import Assertion, find_assertions, thing_named
from veridical.grounding.language.colors import COLORS
from veridical.grounding.language.forms import conversation_form, is_question, request_form
from veridical.grounding.language.inflection import pluralize, with_article
from veridical.grounding.language.mending import mend
from veridical.grounding.language.presumptions import asked_about, presumed
from veridical.grounding.language.repetition import repeats
from veridical.grounding.language.sentences import first_sentence_end, split_sentences

__all__ = [
    "COLORS",
    "Assertion",
    "asked_about",
    "conversation_form",
    "find_assertions",
    "first_sentence_end",
    "is_question",
    "mend",
    "pluralize",
    "presumed",
    "repeats",
    "request_form",
    "split_sentences",
    "thing_named",
    "with_article",
]
