"""One self-contained page of checked texts beside their photos, the riskiest first."""

from collections.abc import Iterable
from typing import Any

from veridical.files.photos import Photo
from veridical.records import Answer, Failure
from veridical.report import html
from veridical.report.marks import claim_pieces, status_of


def render(items: Iterable[tuple[Answer | Failure, Photo | None]]) -> str:
    """Each photo is shrunk as it arrives, so `items` may be a generator over many large ones."""
    cards, failures = [], []
    for answer, photo in items:
        if isinstance(answer, Failure):
            failures.append(answer)
        else:
            cards.append(_card(answer, photo))
    cards.sort(key=lambda card: 1 if card["answer"].risk is None else -card["answer"].risk)
    return html.fill("check.html", cards=cards, failures=failures)


def _card(answer: Answer, photo: Photo | None) -> dict[str, Any]:
    return {
        "answer": answer,
        "pieces": claim_pieces(answer),
        "doubted": [claim for claim in answer.claims if status_of(claim) == "doubted"],
        "picture": html.picture(photo.image) if photo else None,
        "boxes": _boxes(answer, *photo.size) if photo else [],
    }


def _boxes(answer: Answer, width: int, height: int) -> list[dict[str, Any]]:
    """In per cent of the photo. Claims that share a box are drawn once, in the colour of the riskiest."""
    boxes = {}
    things = {tuple(claim.box): claim.text for claim in answer.claims if claim.box and claim.kind == "object"}
    for claim in sorted(answer.claims, key=lambda claim: claim.risk or 0):
        if claim.box:
            x0, y0, x1, y1 = (
                100 * min(max(edge / side, 0), 1) for edge, side in zip(claim.box, (width, height) * 2, strict=True)
            )
            place = {"left": x0, "top": y0, "width": x1 - x0, "height": y1 - y0}
            label = things.get(tuple(claim.box), claim.text)
            boxes[tuple(claim.box)] = {"label": label, "status": status_of(claim), "place": place}
    return list(boxes.values())
