"""Words as the scorers count them."""

import re
from collections.abc import Iterable

import inflection

# Like the Treebank tokenizer of the official scorers: "cat-shaped" stays whole, and "cat's" names a cat.
TOKEN = re.compile(r"\w+(?:[-/]\w+)*|'s\b|\S")


def singulars(vocabulary: Iterable[str]) -> dict[str, str]:
    """Each plural of a known word, with that word. Scorers need no other lemmas, so no dictionary is loaded."""
    known = set(vocabulary)
    forms = {plural: word for word in sorted(known) for plural in (inflection.pluralize(word), word + "s")}
    return {plural: word for plural, word in forms.items() if plural not in known}


def repeated_ngrams(text: str, n: int = 4) -> tuple[int, int]:
    """How many runs of `n` words repeat an earlier one, and how many runs there are."""
    words = re.findall(r"\w+", text.lower())
    grams = list(zip(*(words[start:] for start in range(n)), strict=False))
    return len(grams) - len(set(grams)), len(grams)


def first_words(text: str, count: int) -> str:
    ends = [word.end() for word in re.finditer(r"\S+", text)][:count]
    return text[: ends[-1]] if ends else ""


def squeeze(text: str) -> str:
    return " ".join(text.lower().split())


def first_sentence(prompt: str) -> str:
    """A question without the instruction that many runs put after it."""
    return re.split(r"[?.](?: |$)", squeeze(prompt))[0]
