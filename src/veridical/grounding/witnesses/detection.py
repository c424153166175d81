"""The open-vocabulary detector: whether a thing is there, and from its boxes how many and where."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.grounding.language import COLORS, Assertion
from veridical.grounding.sight import Sight, Sighting

_BASIC_COLORS = sorted(set(COLORS.values()))
_NEARLY_AS_SURE = 2.0  # an instance counts if its score is within this of the best
_PER_COSINE = 20  # brings cosines to the scale of the other scores, which the fit penalises alike
_AXES = {"left": (0, -1), "right": (0, 1), "above": (1, -1), "below": (1, 1)}


def testify(row: Row, sight: Sight, claims: Sequence[Assertion]) -> Flow[list[dict[str, float]]]:
    names = [name for claim in claims for name in (claim.thing, claim.head, claim.other) if name]
    names += [f"{color} {claim.head}" for claim in claims if claim.kind == "color" for color in _BASIC_COLORS]
    yield from sight.look_for(names)
    weigh = {"object": _presence, "color": _color, "count": _count, "relation": _relation}
    return [weigh[claim.kind](sight, claim) for claim in claims]


def _presence(sight: Sight, claim: Assertion) -> dict[str, float]:
    seen = sight[claim.thing]
    rivals = sight.common[seen.best]
    return {
        "detection": seen.score,
        "head_detection": sight[claim.head].score,
        "usual_logit": float(rivals.mean()),
        # A name loses to its own synonyms. These tell how near the winners are to it, and how many such it has.
        "kinship": _PER_COSINE * float(rivals.softmax(0) @ seen.likeness),
        "synonymy": _PER_COSINE * float(seen.likeness.topk(min(5, len(rivals))).values[1:].mean()),
        # Detectors of this kind score people low, and hardly tell a rider from a passenger.
        "person": float(claim.is_person),
        "person_detection": seen.score * claim.is_person,
    }


def _color(sight: Sight, claim: Assertion) -> dict[str, float]:
    regions = _sure_instances(sight[claim.thing])
    logits = torch.stack([sight[f"{color} {claim.head}"].logits[regions] for color in _BASIC_COLORS])
    shares = logits.log_softmax(0)[_BASIC_COLORS.index(COLORS[claim.value or ""])]
    return {"color_share": float(shares[0]), "best_color_share": float(shares.max())}


def _count(sight: Sight, claim: Assertion) -> dict[str, float]:
    seen, count = sight[claim.thing], int(claim.value or 1)
    behind = (seen.scores[seen.instances] - seen.score).clamp(min=-8).tolist()
    last, following = (behind[index] if 0 <= index < len(behind) else -8.0 for index in (count - 1, count))
    return {"last_instance": last, "next_instance": following, "log_count": math.log(max(count, 1))}


def _relation(sight: Sight, claim: Assertion) -> dict[str, float]:
    axis, way = _AXES[claim.value or ""]

    def middles(name: str) -> Tensor:
        return sight[name].boxes[_sure_instances(sight[name])][:, axis::2].mean(1) % 1

    gaps = way * (middles(claim.thing)[:, None] - (middles(claim.other) if claim.other else torch.tensor([0.5])))
    return {"gap": math.tanh(8 * float(gaps[0, 0])), "best_gap": math.tanh(8 * float(gaps.max()))}


def _sure_instances(seen: Sighting) -> Tensor:
    return seen.instances[seen.scores[seen.instances] >= seen.score - _NEARLY_AS_SURE]
