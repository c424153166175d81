"""Which photos go to training, validation and test."""

import random
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from veridical.errors import VeridicalError
from veridical.files.atomic import digest
from veridical.scaffold.records import Source, Split


def assign_splits(sources: Sequence[Source], val: float, test: float, seed: int) -> dict[str, Split]:
    """By image id. A group stays together, and so do copies of one file."""
    if val + test > 1:
        raise VeridicalError(f"--val and --test add up to {val + test:g}; together they may be at most 1.")
    first: dict[object, int] = {}
    links = [
        (number, first.setdefault(key, number))
        for number, source in enumerate(sources)
        for key in ((source.domain, source.group_id), digest(source.image))
    ]
    graph = coo_array((np.ones(len(links)), tuple(zip(*links, strict=True))), shape=(len(sources),) * 2)
    count, clusters = connected_components(graph, directed=False)
    tests = max(round(test * count), test > 0 and count > 1)
    vals = count - tests if val + test == 1 else min(round(val * count), max(0, count - tests - 1))
    order: list[Split] = ["test" if n < tests else "val" if n < tests + vals else "train" for n in range(count)]
    random.Random(seed).shuffle(order)
    return {source.image_id: order[cluster] for source, cluster in zip(sources, clusters, strict=True)}
