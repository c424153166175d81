"""Cheap tricks on the baseline's own answers that mimic a method's gain. A method must beat these to count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veridical.evaluation import text, yes_no
from veridical.evaluation.benchmark import Response

SHORTER = 0.97  # a method that keeps this share of the words is taken to be as long


def cut_to_length(baseline: Sequence[Response], method: Sequence[Response]) -> list[Response] | None:
    """The baseline under the one word limit that gives it the method's mean length. None if that is no shorter.

    A limit for each image would borrow the method's knowledge of where to stop.
    """
    lengths = np.array([len(response.text.split()) for response in baseline if not response.item.yes_no])
    wanted = sum(len(response.text.split()) for response in method if not response.item.yes_no)
    if wanted >= SHORTER * lengths.sum():
        return None
    limit = min(range(lengths.max() + 1), key=lambda cap: abs(np.minimum(lengths, cap).sum() - wanted))
    return [r if r.item.yes_no else Response(r.item, text.first_words(r.text, limit)) for r in baseline]


def bias_to_yes_ratio(baseline: Sequence[Response], method: Sequence[Response]) -> list[Response] | None:
    """The baseline with the one constant added to its margins that makes it say yes as often as the method does.

    None without margins, or if it already does.
    """
    asked = [response for response in baseline if response.item.yes_no]
    margins = sorted((r.margin for r in asked if r.margin is not None), reverse=True)
    wanted = sum(yes_no.meaning(response.text) is True for response in method if response.item.yes_no)
    if len(margins) < len(asked) or wanted == sum(yes_no.meaning(response.text) is True for response in asked):
        return None
    # A constant cannot part equal margins, so take the threshold that comes closest.
    above = {margin: count for count, margin in enumerate(margins, 1)} | {np.inf: 0}
    threshold = min(above, key=lambda margin: abs(above[margin] - wanted))
    # A changed answer is worded as the model words its own, since strict scorers tell "Yes" from "Yes.".
    wording = {True: "Yes", False: "No", None: ""}
    wording |= {yes_no.meaning(said): said for said, _ in reversed(Counter(r.text for r in asked).most_common())}

    def biased(response: Response) -> Response:
        if response.margin is None or not response.item.yes_no:
            return response
        says = bool(response.margin >= threshold)
        said = response.text if yes_no.meaning(response.text) == says else wording[says]
        return replace(response, text=said, seconds=None)

    return [biased(response) for response in baseline]
