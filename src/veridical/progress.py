"""How a long job lets its caller watch."""

from collections.abc import Callable, Iterable
from typing import Any

# Given the items, a label, their total and how many are done already, it hands the items back one by one.
Progress = Callable[[Iterable[Any], str, int, int], Iterable[Any]]


def unwatched(items: Iterable[Any], label: str, total: int, done: int) -> Iterable[Any]:
    return items
