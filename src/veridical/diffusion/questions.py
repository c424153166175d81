"""Questions and their accepted answers, from JSONL, JSON or CSV."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from veridical.errors import VeridicalError
from veridical.files.tables import read_located_rows

SLOT = "[Y]"
ALIASES = {
    "answer": "answers",
    "aliases": "answers",
    "answerkey": "answer_key",
    "options": "choices",
    "question_id": "id",
}
OWN_COLUMNS = {"id", "question", "answers", "choices", "answer_key", *ALIASES}


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    answers: tuple[str, ...] = ()
    choices: Mapping[str, str] = field(default_factory=dict)  # by capital letter
    answer_key: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # the file's other columns, by which splits can group

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise VeridicalError("The question is empty; write one.")

    @property
    def prompt(self) -> str:
        if not self.choices:
            return self.text
        options = [f"{letter}. {text}" for letter, text in self.choices.items()]
        return "\n".join([self.text, *options, "Reply with the letter of the right option."])


def read_questions(path: str | Path, *, need_answers: bool = True) -> Iterator[Question]:
    """A question without an id is named by its row number."""
    seen = set()
    for number, (place, row) in enumerate(read_located_rows(path, ["question"], aliases=ALIASES), 1):
        try:
            question = _question(row, number)
            if need_answers and not question.answers:
                raise VeridicalError("The question has no accepted answer; add `answers`, or `answer_key` for choices.")
            if question.id in seen:
                raise VeridicalError(f"The id {question.id!r} is used twice; give each question its own.")
        except VeridicalError as error:
            raise VeridicalError(f"{place}: {error}") from None
        seen.add(question.id)
        yield question
    if not seen:
        raise VeridicalError(f"{path} holds no questions; give rows of id, question and answers.")


def _question(row: dict[str, Any], number: int) -> Question:
    answers, choices = _texts(_unpacked(row.get("answers"))), _choices(_unpacked(row.get("choices")))
    key = None
    if choices and (named := _texts(row.get("answer_key")) or answers):
        keys = [_letter(name, choices, by_letter=bool(row.get("answer_key"))) for name in named]
        if (key := keys[0]) is None:
            raise VeridicalError(f"The answer {named[0]!r} is none of the choices; give one of {', '.join(choices)}.")
        if set(keys) - {key, None}:
            raise VeridicalError(f"The answers {', '.join(named)} name several choices; give the one that is right.")
        answers = (choices[key],)
    columns = {name: str(value) for name, value in row.items() if name not in OWN_COLUMNS and _is_plain(value)}
    return Question(_text(row.get("id")) or str(number), _text(row["question"]), answers, choices, key, columns)


def _letter(name: str, choices: dict[str, str], *, by_letter: bool) -> str | None:
    """The choice that `name` stands for. `by_letter` decides where it is one choice's letter and another's text."""
    exact = [letter for letter, text in choices.items() if text == name]
    in_any_case = [letter for letter, text in choices.items() if text.casefold() == name.casefold()]
    lettered = [name.upper()] if name.upper() in choices else []
    return next(iter(lettered * by_letter + exact + in_any_case + lettered), None)


def _unpacked(cell: Any) -> Any:
    """A CSV cell holds several values as JSON, or between bars."""
    if not isinstance(cell, str):
        return cell
    if not re.match(r"""\s*[\[{]\s*(["'\]}]|\d.*[\]}]\s*$)""", cell):
        return cell.split("|")
    try:
        return json.loads(cell)
    except ValueError:
        raise VeridicalError(f'{cell[:40]!r} is not a JSON list; write ["one", "two"] or one|two.') from None


def _choices(value: Any) -> dict[str, str]:
    if isinstance(value, dict) and value.keys() == {"label", "text"}:  # as CommonsenseQA and ARC publish them
        value = dict(zip(_texts(value["label"]), _ordered(value["text"]), strict=False))
    if isinstance(value, dict):
        return dict(sorted((label.strip().upper(), _text(text)) for label, text in value.items()))
    if len(texts := _ordered(value)) > len(ascii_uppercase):
        raise VeridicalError(f"There are {len(texts)} choices; give {len(ascii_uppercase)} at most.")
    return dict(zip(ascii_uppercase, texts, strict=False))


def _ordered(value: Any) -> tuple[str, ...]:
    """Choices get their letters by position, so a gap would give the right answer's letter to another."""
    texts = _texts(value)
    if isinstance(value, list) and not all(map(_text, value[: len(texts)])):
        raise VeridicalError("A choice is empty; fill it in, or remove it and correct the answer's letter.")
    return texts


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(_text, value if isinstance(value, list) else [value])))


def _text(value: Any) -> str:
    if value is not None and not _is_plain(value):
        raise VeridicalError(f"Expected text but found {value!r:.40}; write it as a string.")
    if isinstance(value, float) and math.isnan(value):  # a data frame's empty cell
        return ""
    if isinstance(value, float) and value.is_integer():  # a year that went through a data frame
        value = int(value)
    return "" if value is None else str(value).replace("\N{NO-BREAK SPACE}", " ").strip()


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float)
