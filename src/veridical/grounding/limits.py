"""The risks from which `grounded` acts on a claim."""

from dataclasses import dataclass

from veridical.grounding.language import Assertion
from veridical.grounding.rule import FALSE_SHARE, UNSURE, group_of, scale_odds
from veridical.records import DOUBTED

# A description can always say something else, whereas an answer may have nothing to put in a claim's place.
# The subject is the first thing that it names, without which it would miss the point. Other claims have `DOUBTED`.
_IN_A_DESCRIPTION = {"thing": 0.021, "subject": 0.12, "generic": 0.1, "color": 0.3}
_ADDED = 0.019
_IN_AN_ANSWER = 0.8
_PRESUMED_THING = 0.22


@dataclass(frozen=True)
class Limits:
    form: str  # of the request
    strictness: float

    def claimed(self, claim: Assertion, subject: str | None = None) -> float:
        """From here a claim is taken out of the answer."""
        if self.form == "question":
            return self._scaled(_IN_AN_ANSWER)
        sort: str = claim.category if claim.kind == "object" else claim.kind
        if sort == "generic" and (claim.hedged or claim.modifiers):  # "possibly a container", "a papaya fruit"
            sort = "thing"
        if sort == "thing" and claim.head == subject:
            sort = "subject"
        return self._scaled(_IN_A_DESCRIPTION.get(sort, DOUBTED) if self.form == "description" else DOUBTED)

    def presumed(self, claim: Assertion) -> float:
        """From here a question that takes the thing for granted is declined."""
        return self._scaled(_PRESUMED_THING if group_of(claim) == "thing" else _IN_AN_ANSWER)

    @property
    def asked(self) -> float:
        """From here "Is there a dog?" gets a no. At the default strictness, yes and no are taken to be as common."""
        return self._scaled(FALSE_SHARE)

    @property
    def added(self) -> float:
        """Below this an omitted thing is added."""
        return self._scaled(_ADDED)

    @property
    def quick(self) -> bool:
        """Whether unsure things go in any case, so that a closer look would be wasted."""
        return self.form == "description" and self._scaled(_IN_A_DESCRIPTION["thing"]) <= UNSURE[0]

    def _scaled(self, usual: float) -> float:
        return scale_odds(usual, (1 - self.strictness) / self.strictness)
