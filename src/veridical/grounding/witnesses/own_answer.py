"""The model itself, asked about each claim on the image prefix that its row already holds."""

import math
from collections.abc import Sequence

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.grounding.language import COLORS, Assertion, pluralize, with_article
from veridical.grounding.sight import Sight

PLACES = {"left": "to the left of", "right": "to the right of", "above": "above", "below": "below"}


def testify(row: Row, sight: Sight, claims: Sequence[Assertion]) -> Flow[list[dict[str, float]]]:
    model, testimonies = row.model, []
    for claim, logits in zip(claims, (yield from row.ask([question(claim) for claim in claims])), strict=True):
        if claim.kind == "color":
            named = logits[model.opening_tokens(*{claim.value or "", COLORS.get(claim.value or "", "")} - {""})]
            odds = float(named.logsumexp(0) - logits[model.opening_tokens(*COLORS)].logsumexp(0))
        else:
            odds = float(model.yes_margin(logits))
        testimonies.append({"own_answer": tempered(odds)})
    return testimonies


def tempered(log_odds: float) -> float:
    """Larger models are far surer of themselves than those that the rule was fitted on."""
    return 2 * math.asinh(log_odds / 2)


def question(claim: Assertion) -> str:
    if claim.kind == "color":
        return f"What color is the {claim.thing}? Answer briefly."
    if claim.kind == "count":
        return f"Can you see exactly {claim.value} {claim.thing if claim.value == '1' else pluralize(claim.thing)}?"
    if claim.kind == "relation":
        where = f"{PLACES[claim.value or '']} the {claim.other or 'center of the image'}"
        return f"Is the {claim.thing} {where}?"
    return f"Can you see {with_article(claim.thing, mass=claim.mass)}?"
