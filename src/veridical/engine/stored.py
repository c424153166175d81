"""Products with the cached keys and values, for a group of one-token spans."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from veridical.engine.cache import BLOCK
from veridical.models.decoder import Decoder

_KEYS, _VALUES = 0, 1
_FUSED_KEYS_ON_CPU = 1536  # over all rows and heads; with more, plain products beat the CPU's fused kernel
_MOST_READERS_IN_PLACE = 4  # query heads for each stored one; more share one copy and a product


class Stored:
    """The first `length` tokens of each span's slot. A `store` is one layer of the cache."""

    def __init__(self, slots: Sequence[int], length: int, decoder: Decoder) -> None:
        self.slots, self.length, self.decoder = slots, length, decoder
        self._on_cpu = decoder.device.type == "cpu"
        # A GPU reads slots that lie close together in place, with idle rows between them; others are gathered.
        distinct = sorted(set(slots))
        in_place = distinct[-1] - distinct[0] < (1 if self._on_cpu else 2) * len(distinct)
        self._rows = range(distinct[0], distinct[-1] + 1) if in_place else distinct
        self._read = slice(distinct[0], distinct[-1] + 1) if in_place else torch.tensor(distinct, device=decoder.device)
        # Spans on one slot, such as a beam's candidates, read it once between them.
        self._depth = max(Counter(slots).values())
        first_places = {slot: count(row * self._depth) for row, slot in enumerate(self._rows)}
        places = [next(first_places[slot]) for slot in slots]
        in_order = places == list(range(len(self._rows) * self._depth))
        self._places = None if in_order else torch.tensor(places, device=decoder.device)
        heads = len(self._rows) * decoder.kv_heads
        self.fuses = self._depth == 1 and (not self._on_cpu or heads * length <= _FUSED_KEYS_ON_CPU)
        self._mixes_in_place = self._on_cpu and len(slots) * decoder.heads <= _MOST_READERS_IN_PLACE * heads
        # By half and capacity: layers differ in that if memory ran out while they were being moved.
        self._tokens: dict[tuple[int, int], Tensor] = {}
        self._blocks: dict[tuple[int, int], Tensor] = {}

    def attend(self, store: Tensor, query: Tensor, mask: Tensor, scale: float) -> Tensor:
        """Where it `fuses`. The heads that share a key head take the place of several queries."""
        key, value = store[self._read, :, : self.length].chunk(2, dim=1)
        mask = self._spread(mask)[:, None]
        return self._by_head(scaled_dot_product_attention(self._by_key_head(query), key, value, mask, scale=scale))

    def scores(self, store: Tensor, query: Tensor) -> Tensor:
        """[spans, heads, width] gives [spans, heads, length]."""
        return _Linear.of(query, partial(self._dot, store, _KEYS), partial(self._mix, store, _KEYS))

    def mixed(self, store: Tensor, weights: Tensor) -> Tensor:
        """[spans, heads, length] gives [spans, heads, width]."""
        return _Linear.of(weights, partial(self._mix, store, _VALUES), partial(self._dot, store, _VALUES))

    def _dot(self, store: Tensor, half: int, x: Tensor) -> Tensor:
        return self._by_head(self._by_key_head(x) @ self._half(store, half).to(x.dtype).mT)

    def _mix(self, store: Tensor, half: int, weights: Tensor) -> Tensor:
        if not self._mixes_in_place or weights.dtype != store.dtype:
            return self._by_head(self._by_key_head(weights) @ self._half(store, half).to(weights.dtype))
        _, _, capacity, width = store.shape
        if (half, capacity) not in self._tokens:
            heads = self._heads(self.slots, half).repeat_interleave(self.decoder.heads // self.decoder.kv_heads)
            self._tokens[half, capacity] = _runs(heads * capacity, self.length)
        tokens = self._tokens[half, capacity]
        sums = torch.embedding_bag(store.view(-1, width), tokens, self._bags, per_sample_weights=weights.reshape(-1))[0]
        return sums.view(*weights.shape[:2], width)

    def _half(self, store: Tensor, half: int) -> Tensor:
        """[rows, kv heads, length, width]. A CPU's product needs it dense, and would copy it more slowly."""
        if not self._on_cpu:
            return store.chunk(2, dim=1)[half][self._read, :, : self.length]
        _, _, capacity, width = store.shape
        if (half, capacity) not in self._blocks:
            first = self._heads(self._rows, half) * (capacity // BLOCK)
            self._blocks[half, capacity] = _runs(first, self.length // BLOCK)
        blocks = store.view(-1, BLOCK * width).index_select(0, self._blocks[half, capacity])
        return blocks.view(len(self._rows), -1, self.length, width)

    def _heads(self, slots: Sequence[int], half: int) -> Tensor:
        """The numbers of these slots' key or value heads among all of a store's."""
        heads = self.decoder.kv_heads
        return _runs(torch.tensor([(2 * slot + half) * heads for slot in slots], dtype=torch.int32), heads)

    @cached_property
    def _bags(self) -> Tensor:
        return torch.arange(len(self.slots) * self.decoder.heads, dtype=torch.int32) * self.length

    def _spread(self, x: Tensor) -> Tensor:
        if self._places is None:
            return x
        return x.new_zeros(len(self._rows) * self._depth, *x.shape[1:]).index_copy(0, self._places, x)

    def _by_key_head(self, x: Tensor) -> Tensor:
        """[spans, heads, n] to [rows, kv heads, depth * heads of each, n]."""
        x = self._spread(x).unflatten(1, (self.decoder.kv_heads, -1))
        return x if self._depth == 1 else x.unflatten(0, (-1, self._depth)).transpose(1, 2).flatten(2, 3)

    def _by_head(self, x: Tensor) -> Tensor:
        if self._depth > 1:
            x = x.unflatten(2, (self._depth, -1)).transpose(1, 2).flatten(0, 1)
        return (x if self._places is None else x.index_select(0, self._places)).flatten(1, 2)


def _runs(starts: Tensor, length: int) -> Tensor:
    return (starts[:, None] + torch.arange(length, dtype=starts.dtype)).flatten()


class _Linear(torch.autograd.Function):
    """A linear map with its transpose. The way back reads the cache again, so that no copy of it is kept."""

    @classmethod
    def of(cls, x: Tensor, there: Callable[[Tensor], Tensor], back: Callable[[Tensor], Tensor]) -> Tensor:
        return cls.apply(x, there, back) if x.requires_grad else there(x)

    @staticmethod
    def forward(ctx: Any, x: Tensor, there: Callable[[Tensor], Tensor], back: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.back = back
        return there(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back(gradient), None, None
