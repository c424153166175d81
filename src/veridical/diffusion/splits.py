"""Splits traces so that a repeated question, or a subject, never stands on two sides."""

import random
from collections import defaultdict
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from veridical.diffusion.traces import Trace
from veridical.errors import VeridicalError


def groups_of(rows: Sequence[Trace], column: str | None = None) -> list[list[int]]:
    """Indices of the rows that share a question or, if a column is named, its value."""
    column = column and column.lower()
    if column and not all(column in row.columns for row in rows):
        known = ", ".join(rows[0].columns) or "none"
        raise VeridicalError(f"Not every question has the column '{column}'; group by one that does (here: {known}).")
    linked = DisjointSet(range(len(rows)))
    first: dict[tuple[str, str], int] = {}
    for index, row in enumerate(rows):
        linked.merge(index, first.setdefault(("question", row.question_key), index))
        if column:
            linked.merge(index, first.setdefault(("column", row.columns[column].casefold()), index))
    groups = defaultdict(list)
    for index in range(len(rows)):
        groups[linked[index]].append(index)
    return list(groups.values())


def split(rows: Sequence[Trace], shares: Sequence[float], column: str | None = None, seed: int = 0) -> list[list[int]]:
    """Each part gets about its share of the right answers and of the wrong ones."""
    groups = groups_of(rows, column)
    random.Random(seed).shuffle(groups)
    groups.sort(key=lambda group: sum(rows[index].wrong for index in group) / len(group))
    parts: list[list[int]] = [[] for _ in shares]
    for group in groups:
        wanted = (index for index, share in enumerate(shares) if share > 0)
        parts[min(wanted, key=lambda index: (len(parts[index]) + len(group) / 2) / shares[index])] += group
    return [sorted(part) for part in parts]
