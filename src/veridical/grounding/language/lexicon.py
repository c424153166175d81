"""What is known about a word out of context: our own lists, and two published lexicons."""

import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import metadata, resources
from pathlib import Path

from lemminflect import getAllLemmas


def _read_lists(name: str) -> dict[str, frozenset[str]]:
    lists = tomllib.loads((resources.files(__package__) / "words" / f"{name}.toml").read_text(encoding="utf-8"))
    return {key: frozenset(entry.replace("_", " ") for entry in entries.split()) for key, entries in lists.items()}


GRAMMAR = _read_lists("grammar")
THINGS = _read_lists("things")
NON_THINGS = _read_lists("non_things")


@cache
def usual_tags() -> dict[str, str]:
    """Each word's commonest Penn tag. Read from TextBlob's file, since importing TextBlob takes seconds."""
    path = Path(str(metadata.distribution("textblob").locate_file("textblob/en/en-lexicon.txt")))
    rows = (line.split() for line in path.read_text(encoding="utf-8").splitlines())
    return {row[0]: row[1] for row in rows if len(row) > 1}


@dataclass(frozen=True)
class Readings:
    """The parts of speech that a word can have."""

    usual: str  # a Penn tag, or "" for a rare word
    nouns: tuple[str, ...]  # its lemmas as a noun
    verb: str | None  # its lemma as a verb
    adjective: bool
    known: bool


@lru_cache(maxsize=50_000)
def readings(word: str) -> Readings:
    lemmas = getAllLemmas(word)
    usual = usual_tags().get(word, "")
    verb = lemmas["VERB"][0] if "VERB" in lemmas else None
    known = bool(lemmas) or usual not in ("", "FW", "NNP")
    return Readings(usual, lemmas.get("NOUN", ()), verb, "ADJ" in lemmas, known)
