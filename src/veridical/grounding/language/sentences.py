"""Where sentences end, in finished text and in text that is still being written."""

import re
from collections.abc import Iterator

LIST_MARKER = re.compile(r"[ \t]*(?:#{1,6}|[-*+•>]|\**(?:\d{1,3}|[a-zA-Z])[.)])[ \t]+")

_STOP = re.compile(
    r"""(?P<line>[\n\r]|[。！？]+[」”]?)
      | (?P<quote>(?<![^\s(:*])["“][^"“”\n]{0,160}+(?:["”]|\Z))
      | [.!?…]++["”'’)\]*_]*+""",  # noqa: RUF001
    re.VERBOSE,
)
_NEXT = re.compile(r"[^\S\n\r]+(\S)")
_LAST_WORD = re.compile(r"[\w.]*\Z")
_ITEM_NUMBER = re.compile(r"[\s#*]*(?:\d{1,3}|[a-zA-Z])")
_TITLES = {"mr", "mrs", "ms", "dr", "prof", "mt", "vs", "e.g", "i.e", "approx", "fig", "cf", "sgt", "capt", "st"}
_MAY_END = re.compile(r"etc|inc|ltd|co|jr|sr|ave|rd|blvd|no|ft|oz|lbs?|(?:[a-z]\.)+[a-z]")


def _ends_sentence(text: str, start: int, stop: re.Match[str]) -> bool:
    following = _NEXT.match(text, stop.end())
    if not following:
        return False
    mark, opens = stop[0], following[1]
    if stop["quote"]:
        return mark[-2:-1] in tuple(".!?") and opens.isupper()
    if mark != ".":
        return not opens.islower()
    if _ITEM_NUMBER.fullmatch(text[start : stop.start()] if stop.start() - start < 20 else ""):
        return False
    word = _LAST_WORD.findall(text[max(start, stop.start() - 12) : stop.start()])[0]
    if word.lower() in _TITLES or (
        len(word) == 1 and word.isupper() and not text.startswith(("The ", "It "), following.start(1))
    ):
        return False
    return opens.isupper() or not _MAY_END.fullmatch(word.lower())


def _spans(text: str, finished: bool) -> Iterator[tuple[int, int]]:
    def trimmed(end: int) -> Iterator[tuple[int, int]]:
        piece = text[start:end]
        if piece.strip():
            yield end - len(piece.lstrip()), start + len(piece.rstrip())

    start = 0
    for stop in _STOP.finditer(text):
        if stop["line"] or _ends_sentence(text, start, stop):
            yield from trimmed(stop.end())
            start = stop.end()
    if finished:
        yield from trimmed(len(text))


def split_sentences(text: str) -> list[tuple[int, int]]:
    """The spans of the sentences, headings and list items, without the white space between them."""
    return list(_spans(text, finished=True))


def first_sentence_end(text: str) -> int | None:
    """The end of the first sentence or line, once what follows it makes that certain."""
    return next((end for _, end in _spans(text, finished=False)), None)
