"""Tells charts, documents and screenshots from photos. What they say is not a claim that things are in view."""

import numpy as np
from PIL.Image import Image, Resampling

from veridical.engine.spans import Flow
from veridical.grounding.judge import Judge

_FLAT_SHARE = 0.5
_SURE_OF_A_THING = -1.0  # the detector's logit


def is_graphic(judge: Judge) -> Flow[bool]:
    """Mostly flat colour, and not a photo of something on a plain ground."""
    if not any(_flat_share(photo.image) > _FLAT_SHARE for photo in judge.row.photos):
        return False
    logits = yield from judge.row.ask(["Is this a chart, a document or a screenshot?"])
    return float(judge.row.model.yes_margin(logits[0])) > 0 or float(judge.sight.best_logits.max()) < _SURE_OF_A_THING


def _flat_share(image: Image) -> float:
    """The share of the picture that its four commonest colours cover."""
    pixels = np.asarray(image.resize((128, 128), Resampling.NEAREST)).astype(np.int32)
    _, counts = np.unique(pixels @ np.array([65536, 256, 1]), return_counts=True)
    return float(np.sort(counts)[-4:].sum() / counts.sum())
