"""The loop that writes a sentence, checks it, and mends or rewrites it before the user sees it."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from veridical.engine.spans import Flow
from veridical.engine.transcript import Outlet, safe_length
from veridical.grounding.draft import Draft, Ending
from veridical.grounding.judge import Judge
from veridical.grounding.language import Assertion, find_assertions, mend, repeats
from veridical.grounding.limits import Limits
from veridical.grounding.omissions import Omissions
from veridical.grounding.rule import group_of
from veridical.records import Answer, FinishReason, Removal

_REWRITES = 2  # of one sentence, before it is dropped
_DROPS_IN_A_ROW = 4
_TOKENS_FOR_A_THING = 16
_LONGEST_SENTENCE = 60  # tokens; one that is cut off beyond this was running in circles
_FEWEST_TOKENS = 8  # for another sentence
_WHOLE = re.compile(r"""[.!?]["'\u201d)*]*$""")
_HEADING = re.compile(r"^#|:\**$|^\*\*.*\*\*$|^\d+\.$")
# Some models were trained on descriptions that run on into made-up exercises.
_DIGRESSION = re.compile(r"\btext(-based)? model\b|^#.*\b(questions?|knowledge|chain of thought)\b", re.IGNORECASE)
_SUMMARY = re.compile(r"(Overall|The overall|In (summary|conclusion))\b")


@dataclass(frozen=True)
class Verdict:
    sentence: str
    claims: list[Assertion]
    doubts: dict[Assertion, float]

    def removal(self, text: str | None = None) -> Removal:
        worst = max(self.doubts, key=self.doubts.__getitem__)
        return Removal(text or self.sentence, self.sentence[worst.start : worst.end], round(self.doubts[worst], 4))


class Repair:
    """An `open_ended` answer, as a description is, may lose whole sentences, and gain others about `omissions`."""

    def __init__(self, judge: Judge, limits: Limits, *, open_ended: bool) -> None:
        self.judge, self.limits, self.open_ended = judge, limits, open_ended
        self.omissions = Omissions(judge)
        self.draft, self.outlet = Draft(judge.row), Outlet()
        self.removed: list[Removal] = []
        self.bans: dict[int, set[int]] = {}
        self.shown = 0  # the accepted text, less a heading that has nothing under it yet
        self.first_try = ""
        self.subject: str | None = None
        self.dodged: float | None = None  # the risk of the thing that the sentence in hand is being rewritten for

    def run(self) -> Flow[Answer]:
        draft, drops, ending = self.draft, 0, "sentence"
        while drops < _DROPS_IN_A_ROW and ending != "stop string":
            crowded = self._owed() and draft.tokens_left < _TOKENS_FOR_A_THING * (self._owed() + 1)
            pressed = ending != "sentence" or drops > 0 or crowded
            if self._owed() and pressed and self.shown:
                passed, reached = yield from self._add_omission()
                ending = reached if ending == "sentence" or reached == "stop string" else ending
            elif ending == "sentence":
                passed, ending = yield from self._next_sentence()
            else:
                break
            drops = 0 if passed else drops + 1
            yield from self.outlet.release(draft.text, safe_length(draft.text[: self.shown], draft.row.options.stop))
            if draft.tokens_left < _FEWEST_TOKENS and ending == "sentence" and self.open_ended and self.shown:
                ending = "length"
        if not self.shown:
            self._last_resort()
        elif ending != "length" and not self.open_ended:  # as with "**Answer: B**", it was no heading after all
            self.shown = draft.accepted
        elif heading := draft.text[self.shown : draft.accepted].strip():
            self.removed.append(Removal(heading, "unfinished", None))
        text = draft.text[: min(self.shown, draft.accepted)]
        yield from self.outlet.release(text, len(text))
        claims, risk = yield from self.judge.mark(text.lstrip())
        tokens = draft.row.transcript.tokens_covering(len(text))
        reason: FinishReason = "length" if ending == "length" else "stop"
        return Answer(
            None, text.lstrip(), reason, tokens, risk=risk, claims=claims, removed=[*dict.fromkeys(self.removed)]
        )

    def _owed(self) -> int:
        """How many omitted things wait for a sentence, while there are tokens for one."""
        return len(self.omissions.things) if self.draft.tokens_left >= _FEWEST_TOKENS else 0

    def _next_sentence(self) -> Flow[tuple[bool, Ending]]:
        """Whether a sentence passed, and whether the answer goes on."""
        draft = self.draft
        for rewrites in range(_REWRITES + 1):
            end, ending = yield from draft.write(self.bans)
            sentence = draft.text[draft.start : end]
            self.first_try = self.first_try or sentence
            if not sentence:
                return True, ending
            if ending == "length" and not _WHOLE.search(sentence) and self.shown:
                self.removed.append(Removal(sentence, "unfinished", None))
                if draft.tokens_left > _LONGEST_SENTENCE:
                    break
                return True, ending
            if self.open_ended and self.shown and _DIGRESSION.search(sentence):
                self.removed.append(Removal(sentence, "not about the photo", None))
                return True, "stop string" if ending == "stop string" else "stop"
            if self._owed() and self.shown and _SUMMARY.match(sentence):
                self.removed.append(Removal(sentence, "a summary comes last", None))
                break
            if self._repeats(sentence):
                self.removed.append(Removal(sentence, "repeated", None))
                break
            verdict = yield from self._weigh(sentence)
            if (yield from self._settle(verdict, end)):
                return True, ending
            self.removed.append(verdict.removal())
            things = [doubt for doubt in verdict.doubts if doubt.kind == "object"]
            self.dodged = verdict.doubts[things[0]] if things else self.dodged
            if rewrites < _REWRITES:
                draft.take_back(draft.start + min(doubt.start for doubt in things or verdict.doubts), self.bans)
        if ending in ("stop", "stop string") and self.shown:
            return False, ending
        letter = re.search(r"[^\W\d_]", sentence)
        draft.take_back(draft.start + (letter.start() if letter else 0), self.bans)
        return False, "sentence"

    def _add_omission(self) -> Flow[tuple[bool, Ending]]:
        draft, opening = self.draft, self.omissions.introduce()
        on_new_line = "\n" in draft.text[self.shown : draft.start] or not _WHOLE.search(draft.text[: draft.accepted])
        gap = "\n\n" if on_new_line else " "
        self.bans.clear()
        if not draft.replace(draft.accepted, gap + opening):
            return False, "sentence"
        end, ending = yield from draft.write(self.bans)
        sentence = draft.text[draft.start : end]
        if _WHOLE.search(sentence) and not self._repeats(sentence):
            verdict = yield from self._weigh(sentence)
            if (yield from self._settle(verdict, end)):
                return True, "stop string" if ending == "stop string" else "sentence"
            self.removed.append(verdict.removal())
        bare = yield from self._weigh(opening + ".")
        if not bare.doubts and draft.replace(draft.start, bare.sentence):
            self._accept(bare, len(draft.text))
            return True, "sentence"
        draft.replace(draft.accepted, "")
        return False, "sentence"

    def _weigh(self, sentence: str) -> Flow[Verdict]:
        claims = find_assertions(sentence)
        if any(claim.kind == "foreign" for claim in claims):
            self.omissions.things.clear()  # their sentences would open in English
        # A description is better without a guess that the photo does not bear out; an answer may need one.
        judged = [claim for claim in claims if self.open_ended or not claim.hedged]
        risks = yield from self.judge.risks(judged, quick=self.limits.quick)
        if not self.shown and self.subject is None:
            self.subject = next((c.head for c in risks if group_of(c) == "thing" and not c.hedged), None)
        doubts = {claim: risk for claim, risk in risks.items() if risk >= self.limits.claimed(claim, self.subject)}
        if self.open_ended and self.dodged:  # "an object" in place of a doubted thing says the same, more vaguely
            general = (c for c in claims if c.kind == "object" and c.category == "generic" and not c.plural)
            said = self.draft.text[: self.draft.accepted].lower()
            doubts = {claim: self.dodged for claim in general if claim.head not in said} | doubts
        return Verdict(sentence, list(risks), doubts)

    def _settle(self, verdict: Verdict, end: int) -> Flow[bool]:
        """Accepts the sentence as it is or mended, if either passes."""
        if not verdict.doubts:
            self._accept(verdict, end)
            return True
        mended = mend(verdict.sentence, list(verdict.doubts))
        if mended is None or self._repeats(mended):
            return False
        again = yield from self._weigh(mended)
        start = self.draft.start
        if again.doubts or not self.draft.replace(start, mended):
            return False
        self.removed.append(verdict.removal(_cut_from(verdict.sentence, mended)))
        self._accept(again, len(self.draft.text))
        return True

    def _accept(self, verdict: Verdict, end: int) -> None:
        self.draft.accepted, self.dodged = end, None
        self.bans.clear()
        if not _HEADING.search(verdict.sentence):
            self.shown = end
        self.omissions.cross_off(verdict.claims)

    def _repeats(self, sentence: str) -> bool:
        earlier = self.draft.text[: self.draft.accepted]
        return repeats(sentence, earlier) if self.open_ended else len(sentence.split()) > 3 and sentence in earlier

    def _last_resort(self) -> None:
        """An answer is never empty: where nothing passed, it is the model's own first sentence, with its doubts."""
        draft = self.draft
        if not draft.accepted:
            self.removed.clear()
            draft.row.rewind(0)
            draft.row.extend(draft.row.tokenize(self.first_try)[: draft.row.max_tokens])
            draft.accepted = len(draft.text)
        self.shown = draft.accepted


def _cut_from(sentence: str, mended: str) -> str:
    before, after = (re.findall(r"\s*(?:\w+|\S)", text) for text in (sentence, mended))
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    cuts = ("".join(before[start:end]).strip(" ,") for kind, start, end, _, _ in changes if kind != "equal")
    return " \N{HORIZONTAL ELLIPSIS} ".join(filter(None, cuts))
