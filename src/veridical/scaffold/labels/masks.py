"""Things from maps that give each pixel's class and instance."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy.ndimage import find_objects

from veridical.scaffold.labels.scene import Thing


def things_in(
    classes: np.ndarray,
    instances: np.ndarray,
    names: Mapping[int, str],
    uncountable: Collection[str] = (),
    depth: np.ndarray | None = None,
) -> list[Thing]:
    """The maps are [height, width]. Pixels of a class that belong to no instance, which is negative, are a crowd."""
    height, width = classes.shape
    keys = classes.astype(np.int64) << 32 | (instances.astype(np.int64).clip(-1) + 1)
    distinct, numbered = np.unique(keys, return_inverse=True)
    numbered, things = numbered.reshape(classes.shape) + 1, []
    for number, (key, (rows, columns)) in enumerate(zip(distinct.tolist(), find_objects(numbered), strict=True), 1):
        if name := names.get(key >> 32):
            own = numbered[rows, columns] == number
            known = np.empty(0) if depth is None else depth[rows, columns][own]
            near, far = np.percentile(known, [2, 98]) if len(known := known[np.isfinite(known)]) else (0, 0)
            box = (columns.start / width, rows.start / height, columns.stop / width, rows.stop / height)
            crowd = key & 0xFFFFFFFF == 0 or name in uncountable
            things.append(Thing(name, box, own.sum() / classes.size, crowd, (near, far) if far else None))
    return things
