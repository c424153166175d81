"""Decides whether an answer is wrong, by its accepted aliases or by a judge."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Protocol

from veridical import chat
from veridical.diffusion.questions import Question
from veridical.errors import VeridicalError

ARTICLES = {"a", "an", "the"}
# Chinese, Japanese and Thai put no spaces between words, so each of their characters stands as one.
UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# The scripts of India and Sri Lanka write vowels as marks, which `\w` leaves out. The gap is their full stops.
INDIC = r"\u0900-\u0963\u0966-\u0df3"
WORD = re.compile(rf"[{UNSPACED}]|(?<![\w.])-\d+(?:\.\d+)?|\d+\.\d+|[a-z][+#]+|(?:[^\W_{UNSPACED}]|[{INDIC}])+")

JUDGE_PROMPT = """Grade a reply to a question. It is right if it gives one of the accepted answers, in any wording.

Question: {question}
Accepted answers: {answers}
Reply: {reply}

Is the reply right? Write only yes or no."""


class Labeller(Protocol):
    name: str

    def wrong(self, questions: Sequence[Question], answers: Sequence[str]) -> list[bool]: ...


class AliasMatch:
    """An answer is right if it holds an accepted alias as whole words, or picks the right choice."""

    name = "aliases"

    def wrong(self, questions: Sequence[Question], answers: Sequence[str]) -> list[bool]:
        return [not is_right(question, answer) for question, answer in zip(questions, answers, strict=True)]


class Judge:
    """A chat model at an OpenAI-compatible endpoint compares each answer with the accepted ones."""

    def __init__(self, model: str, url: str | None = None) -> None:
        self.name = f"judge {model}"
        self._chat = chat.Chat(model, url)

    def wrong(self, questions: Sequence[Question], answers: Sequence[str]) -> list[bool]:
        prompts = (
            chat.Question(JUDGE_PROMPT.format(question=q.prompt, answers="; ".join(q.answers), reply=answer))
            for q, answer in zip(questions, answers, strict=True)
        )
        replies = list(self._chat.ask_all(prompts, usable=lambda text: words(text)[:1] in (["yes"], ["no"])))
        for question, reply in zip(questions, replies, strict=True):
            if reply.text is None:
                raise VeridicalError(
                    f"The judge gave no verdict on {question.id!r} ({reply.error}); check it, then run this again."
                )
        return [words(reply.text or "")[0] == "no" for reply in replies]


def is_right(question: Question, answer: str) -> bool:
    if question.choices:
        return chosen_letter(question, answer) == question.answer_key
    return any(_holds(answer, alias) for alias in question.answers)


def chosen_letter(question: Question, answer: str) -> str | None:
    letters = "|".join(map(re.escape, question.choices))
    # A letter counts where it cannot be the article in "A bank".
    marked = (
        rf"^\W*((?i:{letters}))\s*(?:[^\w\s'-]|\n|$)",
        rf"(?i:answer|option|choice)(?:\s+is)?\W+({letters})\b(?! (?!is\b|because\b)[a-z])",
        rf"\(({letters})\)",
    )
    for pattern in marked:
        if found := re.search(pattern, answer):
            return found[1].upper()
    named = {letter: text for letter, text in question.choices.items() if _holds(answer, text)}
    # "department store" also names the choice "store".
    longest = [a for a in named if not any(b != a and _holds(named[b], named[a]) for b in named)]
    candidates = longest or list(set(re.findall(rf"\b({letters})\b(?<![AI](?= [a-z]))", answer)))
    return candidates[0] if len(candidates) == 1 else None


def words(text: str) -> list[str]:
    """Without case, accents, punctuation, separators of thousands or the ".0" of a whole number."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if not "\u0300" <= c <= "\u036f")
    return WORD.findall(re.sub(r"(?<=\d)(,(?=\d{3}\b)|\.0+\b)", "", bare))


def _holds(answer: str, alias: str) -> bool:
    said, wanted = words(answer), words(alias)
    if not wanted:
        return alias in answer.split()
    if wanted in (["yes"], ["no"]):  # "Yes, no doubt" does not say no
        return [word for word in said if word in ("yes", "no")][:1] == wanted
    if len(wanted) > 1 and wanted[0] in ARTICLES:
        wanted = wanted[1:]
    return f" {' '.join(wanted)} " in f" {' '.join(said)} "
