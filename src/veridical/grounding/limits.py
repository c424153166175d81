"""The risks from which `grounded` acts on a claim."""

from dataclasses import dataclass

from veridical.grounding.judge import DOUBTED
from veridical.grounding.language import Assertion
from veridical.grounding.rule import FALSE_SHARE, UNSURE, group_of, scale_odds

# A description can always say something else, whereas an answer may have nothing to put in a claim's place.
_THING_IN_A_DESCRIPTION = 0.05
_ADDED = 0.03
_IN_AN_ANSWER = 0.8
_PRESUMED_THING = 0.16


@dataclass(frozen=True)
class Limits:
    form: str  # of the request
    strictness: float

    def claimed(self, claim: Assertion) -> float:
        """From here a claim is taken out of the answer."""
        if self.form == "question":
            return self._scaled(_IN_AN_ANSWER)
        is_thing = self.form == "description" and group_of(claim) == "thing"
        return self._scaled(_THING_IN_A_DESCRIPTION if is_thing else DOUBTED)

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
        return self.form == "description" and self._scaled(_THING_IN_A_DESCRIPTION) <= UNSURE[0]

    def _scaled(self, usual: float) -> float:
        return scale_odds(usual, (1 - self.strictness) / self.strictness)
