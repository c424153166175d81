"""The fitted rule that turns the witnesses' scores into one risk."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from veridical.errors import VeridicalError
from veridical.files.tables import read_json
from veridical.grounding.language import Assertion

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("rule.json")
FALSE_SHARE = 0.2  # a risk is the chance of being false where this share of all claims is
UNSURE = (0.08, 0.85)  # a thing whose first risk lies here gets a closer look
CLOSER = "thing, after a closer look"

Testimony = Mapping[str, float]  # scores by name


@dataclass(frozen=True, eq=False)
class Rule:
    """A logistic regression for each group of claims."""

    weights: Mapping[str, Mapping[str, float]]  # by group, then by score; "bias" is the intercept
    # What the detector may call a region. They compete with a claim's name, and never limit what can be claimed.
    common_things: tuple[str, ...]

    def risk(self, claim: Assertion, testimony: Testimony) -> float:
        return self._predict(group_of(claim), testimony)

    def is_unsure(self, claim: Assertion, risk: float) -> bool:
        return group_of(claim) == "thing" and UNSURE[0] <= risk < UNSURE[1]

    def closer_risk(self, testimony: Testimony) -> float:
        return self._predict(CLOSER, testimony)

    def to_json(self) -> str:
        content = {"version": FORMAT_VERSION, "weights": self.weights, "common_things": self.common_things}
        return json.dumps(content, indent=1) + "\n"

    def _predict(self, group: str, testimony: Testimony) -> float:
        if group not in self.weights:
            raise VeridicalError(f"The rule has no weights for '{group}'; fit it again on more photos.")
        scores = {"bias": 1.0, **testimony}
        log_odds = sum(weight * scores.get(name, 0.0) for name, weight in self.weights[group].items())
        return (1 + math.tanh(log_odds / 2)) / 2


def scale_odds(risk: float, factor: float) -> float:
    return risk * factor / (risk * factor + 1 - risk)


def group_of(claim: Assertion) -> str:
    if claim.kind != "object":
        return claim.kind
    return claim.category if claim.category in ("thing", "part") else "surroundings"


_FROM_JSON = TypeAdapter(Rule)


def load_rule(path: Path | None = None) -> Rule:
    content = read_json(path or SHIPPED)
    with suppress(ValidationError):
        rule = _FROM_JSON.validate_python(content)
        if content.get("version") == FORMAT_VERSION and rule.common_things:
            return rule
    raise VeridicalError(f"{path} is not a rule in format {FORMAT_VERSION}; fit it again, or upgrade Veridical.")
