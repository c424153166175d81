"""Which photos go to training, validation and test."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from veridical.errors import VeridicalError
from veridical.files.atomic import digest
from veridical.scaffold.records import Source, Split

_FEWEST_TESTED = 4  # groups, since a question needs a second photo that lacks its subject


def assign_splits(
    sources: Sequence[Source], val: float, test: float, seed: int, earlier: Mapping[str, Split]
) -> dict[str, Split]:
    """By image id. A group stays together, and so do copies of one file. A photo never leaves its `earlier` split."""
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
    tests = max(round(test * count), min(_FEWEST_TESTED, (count + 1) // 3) if test else 0)
    vals = count - tests if val + test == 1 else min(round(val * count), max(0, count - tests - 1))
    placed = list(zip(sources, clusters.tolist(), strict=True))
    known = {cluster: earlier[source.image_id] for source, cluster in placed if source.image_id in earlier}
    wanted = Counter[Split]({"test": tests, "val": vals, "train": count - tests - vals}) - Counter(known.values())
    order = list(wanted.elements())
    random.Random(seed).shuffle(order)
    splits = known | dict(zip((cluster for cluster in range(count) if cluster not in known), order, strict=False))
    return {source.image_id: splits[cluster] for source, cluster in placed}
