"""Tells charts, documents and screenshots from photos. What they say is not a claim that things are in view."""

import numpy as np
from PIL.Image import Image, Resampling

from veridical.engine.row import Row
from veridical.engine.spans import Flow

_FLAT_SHARE = 0.5
_FLAT_SHARE_IF_GRAY = 0.3  # print leaves less of a page blank
_SURE_OF_A_PHOTO = 0.75  # the model's margin; small models lean to yes


def is_graphic(row: Row) -> Flow[bool]:
    if not any(_is_flat(photo.image) for photo in row.photos):
        return False
    (logits,) = yield from row.ask(["Is this a photograph?"])
    return float(row.model.yes_margin(logits)) < _SURE_OF_A_PHOTO


def _is_flat(image: Image) -> bool:
    """Whether the brightness hardly changes over much of the picture. Shrinking it evens out a scan's noise."""
    small = np.asarray(image.resize((128, 128), Resampling.BOX)).astype(np.float32)
    gray = small.mean(-1)
    share = np.mean(np.abs(np.diff(gray, axis=0))[:, 1:] + np.abs(np.diff(gray, axis=1))[1:] <= 3)
    return bool(share > (_FLAT_SHARE_IF_GRAY if np.ptp(small, axis=-1).mean() < 8 else _FLAT_SHARE))
