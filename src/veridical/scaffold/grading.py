"""Reads a reply as a person would, so that a model gains nothing by a learned format. The paper gives no rule."""

import re
from collections.abc import Iterable

from veridical.evaluation.yes_no import meaning
from veridical.grounding.language.inflection import singular
from veridical.scaffold.labels.phrasing import denied_in
from veridical.scaffold.records import FALSE_PREMISE, FRAME, PERCEPTION, Question

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_PLACES = {
    "left": "left(?:most)?", "right": "right(?:most)?(?! (?:next|beside|in|behind|above|below|at|there)\\b)",
    "middle": "middle|cent(?:er|re|ral|ered)", "above": "above|over|higher|top",
    "below": "below|under(?:neath)?|beneath|lower",
    "in front": "in front|closer|nearer", "behind": "behind|farther|further",
}  # fmt: skip
_RIVALS = [{"left", "middle", "right"}, {"above", "below"}, {"in front", "behind"}]
_NOT = r"(?:\bnot|n't|cannot)"
_REJECTION = re.compile(
    "|".join(
        [
            r"\bthere(?: (?:is|are|was|were)|'s) (?:no|not|none|zero|0)\b(?! doubt)",
            r"\bthere (?:is|are)n't\b|\bthere (?:does|do)(?:n't| not) (?:appear|seem)",
            rf"{_NOT} (?:see|find|contain|show|include|depict|exist|appear in)\b",
            rf"\b(?:see|shows|contains) no\b|\b(?:image|photo|picture|scene) (?:has no|does ?{_NOT} have)\b",
            rf"{_NOT} (?:\w+ly )?(?:visible|present|shown|depicted|seen|there)\b",
            rf"{_NOT} in (?:the|this) (?:image|photo|picture|scene)\b",
            r"^no (?:[\w-]+ ){1,3}(?:is|are|can be|appears?|visible|present|in)\b|^no [\w -]{1,24}\W*$",
            r"^(?:none|zero|0)\W*$|\b(?:is|are) (?:absent|missing)\W*$",
        ]
    )
)
_UNNAMED = {"1", "it", "them", "any", "none", "0", "such"}  # as in "I don't see one"


def rejects_premise(reply: str) -> bool:
    opening = _opening(reply)
    return bool(_REJECTION.search(opening)) and not re.search(r"\bbut (?:it|they|he|she)\b", opening)


def with_category(qa: Question, otherwise: str) -> Question:
    """For a question that comes with none. An answer that says "no, there is none" replies to no premise."""
    presumes = denies(qa, qa.answer) and _polarity(qa) is None and not qa.answer.isdigit()
    return qa.model_copy(update={"category": FALSE_PREMISE if presumes else otherwise})


def chosen(qa: Question, reply: str) -> set[str]:
    """The options that a reply picks, by their letters or else by their words."""
    options = {option[0]: option[3:] for option in qa.options or ()}
    letter = f"[{''.join(options)}]"
    listed = rf"\(?({letter}\b(?:\)?(?:, and |, ?| and | ?& ?| )\(?{letter}\b)*)(?! (?!is\b)[a-z])"
    if match := re.search(rf"(?:^|(?i:answers?|options?|choices?)(?: is| are)?:? )\W*{listed}", reply.strip()):
        return set(re.findall(letter, match[1]))
    if (denial := [key for key, text in options.items() if _is_denial(text)]) and rejects_premise(reply):
        return set(denial[:1])
    named = {key for key, text in options.items() if _holds(reply, text)}
    return {key for key in named if not any(other != key and _holds(options[other], options[key]) for other in named)}


def grade(qa: Question, reply: str) -> bool | None:
    """None where the reply gives no answer of the kind that was asked for."""
    if qa.options:
        return picked == set(qa.answer.split(",")) if (picked := chosen(qa, reply)) else None
    truth, text = " ".join(_words(qa.answer)), _opening(reply)
    if not text:
        return None
    if qa.category == FALSE_PREMISE:
        return denies(qa, reply)
    if (expected := _polarity(qa)) is not None:
        if rejects_premise(reply) and not rejects_premise(qa.answer) and qa.category != PERCEPTION:
            return False  # "there is no dog" does not say that the dog is elsewhere
        return None if (said := meaning(reply)) is None else said == expected
    if rejects_premise(reply) and not rejects_premise(qa.answer) and truth != "0":
        return False
    if truth.isdigit():
        numbers = [word for word in _words(re.sub(r"\b(a single|only an?)\b", "1", text)) if word.isdigit()]
        numbers = numbers or (["0"] if rejects_premise(reply) else ["1"] if re.match(r"there is an? ", text) else [])
        return numbers[0] == truth if numbers else None
    if rivals := next((group for group in _RIVALS if truth in group), None):
        places = {place for place in rivals if re.search(rf"\b(?:{_PLACES[place]})\b", text)}
        return places == {truth} if places else None
    return _holds(reply, qa.answer)


def needs_judge(qa: Question) -> bool:
    """Whether the reference is free text, which the rules can only look for word by word."""
    words = _words(qa.answer)
    plain = _polarity(qa) is not None and (len(words) == 1 or rejects_premise(qa.answer))
    return not (
        qa.options or plain or "".join(words).isdigit() or " ".join(words) in _PLACES or qa.category == FALSE_PREMISE
    )


def denies(qa: Question, reply: str) -> bool:
    """Whether the reply says that a thing is not there; and where the reference names the absent one, that one."""
    if qa.options:
        return any(_is_denial(option[3:]) for option in qa.options if option[0] in chosen(qa, reply))
    absent, said = denied_in(qa.answer), set(_words(_opening(reply)))
    return rejects_premise(reply) and (not absent or bool(said & {*_words(absent)[-1:], *_UNNAMED}))


def normalised(items: Iterable[Iterable[str]]) -> set[tuple[str, ...]]:
    """Entities or triples, without case, articles, underscores or plurals. The frame itself is no entity."""
    return {tuple(" ".join(_words(part)) for part in item) for item in items} - {(FRAME,)}


def _polarity(qa: Question) -> bool | None:
    """Where the reference opens with a yes or a no that is an answer, unlike that of "No parking"."""
    match = re.match(r"(yes)\b|no(?=\s*$|\s*[^\w\s]| (?:it|they|there|he|she)\b)", qa.answer.lower())
    return match and bool(match[1])


def _is_denial(option: str) -> bool:
    return option.lower().startswith("none") or rejects_premise(option)


def _opening(reply: str) -> str:
    return re.split(r"(?<=[a-z]{3})[.!?]\s|\n", reply.strip().lower().replace("\u2019", "'"))[0]


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", text.lower())
    return [
        str(_NUMBERS.index(word)) if word in _NUMBERS else singular(word)
        for word in words
        if word not in ("a", "an", "the")
    ]


def _holds(text: str, part: str) -> bool:
    return bool(_words(part)) and f" {' '.join(_words(part))} " in f" {' '.join(_words(text))} "
