"""A bounded memory of text embeddings."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from torch import Tensor

K = TypeVar("K", bound=Hashable)

_MOST = 30_000


class Memo(Generic[K]):
    def __init__(self, embed: Callable[[list[K]], Tensor], batch: int) -> None:
        self._embed, self._batch = embed, batch
        self._known: OrderedDict[K, Tensor] = OrderedDict()

    def __call__(self, keys: Sequence[K]) -> list[Tensor]:
        new = [key for key in dict.fromkeys(keys) if key not in self._known]
        for start in range(0, len(new), self._batch):
            batch = new[start : start + self._batch]
            self._known.update(zip(batch, (vector.clone() for vector in self._embed(batch)), strict=True))
        for key in keys:
            self._known.move_to_end(key)
        vectors = [self._known[key] for key in keys]
        while len(self._known) > _MOST:
            self._known.popitem(last=False)
        return vectors

    def clear(self) -> None:
        self._known.clear()
