"""The fitted rule that turns the witnesses' scores into one risk."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.files.tables import read_json
from veridical.grounding.language import Assertion

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("rule.json")

Testimony = Mapping[str, float]  # scores by name


@dataclass(frozen=True, eq=False)
class Rule:
    """A logistic regression for each group of claims."""

    weights: Mapping[str, Mapping[str, float]]  # by group, then by score; "bias" is the intercept
    # What the detector may call a region. They compete with a claim's name, and never limit what can be claimed.
    common_things: tuple[str, ...]

    def risk(self, claim: Assertion, testimony: Testimony) -> float:
        scores = {"bias": 1.0, **testimony}
        logit = sum(weight * scores.get(name, 0.0) for name, weight in self.weights[group_of(claim)].items())
        return (1 + math.tanh(logit / 2)) / 2

    def to_json(self) -> str:
        content = {"version": FORMAT_VERSION, "weights": self.weights, "common_things": self.common_things}
        return json.dumps(content, indent=1) + "\n"


def group_of(claim: Assertion) -> str:
    if claim.kind != "object":
        return claim.kind
    return claim.category if claim.category in ("thing", "part") else "surroundings"


@cache
def load_rule(path: str | None = None) -> Rule:
    content = read_json(path or SHIPPED)
    if not isinstance(content, dict) or content.get("version") != FORMAT_VERSION or "weights" not in content:
        raise VeridicalError(f"{path} is not a rule in format {FORMAT_VERSION}; fit it again, or upgrade Veridical.")
    return Rule(content["weights"], tuple(content["common_things"]))
