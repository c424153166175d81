"""Keys and values in preallocated slots, and a store of prompts' prefixes."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor

from veridical.models.decoder import Decoder
from veridical.models.hardware import free_memory

BLOCK = 32  # lengths are rounded up to this, so that kernels meet few shapes
_CPU_BUDGET = 768 * 2**20  # for letting rows in; long answers then grow to twice this, and each row holds its photo
_MOST_PREFIXES = 64


@dataclass(eq=False)
class Slot:
    index: int
    length: int = 0
    long: bool = False  # whether its keys have LongRoPE's second set of frequencies


def round_up(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    shortest = min(len(first), len(second))
    if first[:shortest] == second[:shortest]:
        return shortest
    return next(index for index in range(shortest) if first[index] != second[index])


class Cache:
    def __init__(self, decoder: Decoder, budget: int | None = None) -> None:
        heads, width = 2 * decoder.kv_heads, decoder.head_width
        self._token_bytes = len(decoder.blocks) * heads * width * decoder.dtype.itemsize
        free = free_memory(decoder.device) // 3
        self.budget = budget or (min(free, _CPU_BUDGET) if decoder.device.type == "cpu" else free)
        # [slots, 2 * kv heads, capacity, width] each
        self.layers = [
            torch.empty(0, heads, 0, width, dtype=decoder.dtype, device=decoder.device) for _ in decoder.blocks
        ]
        self._taken: dict[int, int] = {}  # each slot in use, and the length that it expects to reach
        self._prefixes: OrderedDict[tuple[Hashable, tuple[int, ...]], Tensor] = OrderedDict()
        self.filling: set[Hashable] = set()  # prefixes on their way to the store

    @property
    def slots_in_use(self) -> int:
        return len(self._taken)

    def has_room(self, length: int) -> bool:
        slots, longest = len(self._taken) + 1, max([length, *self._taken.values()])
        return slots == 1 or slots * round_up(longest) * self._token_bytes <= self.budget

    def take(self, length: int) -> Slot:
        """The lowest free slot, so that the slots in use lie close together."""
        slot = Slot(next(index for index in count() if index not in self._taken))
        self._taken[slot.index] = length
        try:
            self.reserve(slot, length)
        except BaseException:
            del self._taken[slot.index]
            raise
        return slot

    def release(self, slot: Slot) -> None:
        del self._taken[slot.index]
        for layer in self.layers:
            layer[slot.index].zero_()  # a mask hides stale numbers, but not stale NaNs

    def reserve(self, slot: Slot, length: int) -> None:
        self._taken[slot.index] = max(length, self._taken[slot.index])
        # The first and last differ if memory ran out while they were being moved.
        slots, _, capacity, _ = map(min, self.layers[0].shape, self.layers[-1].shape)
        if slot.index >= slots or length > capacity:
            needed, longest = max(self._taken) + 1, max(self._taken.values())
            capacity = round_up(longest + longest // 8)  # slack, so that a growing row seldom moves the store
            affordable = self.budget // (capacity * self._token_bytes)
            self._allocate(max(needed, min(2 * needed - 2, affordable)), capacity)

    def copy(self, source: Slot, target: Slot) -> None:
        for layer in self.layers:
            layer[target.index, :, : source.length] = layer[source.index, :, : source.length]
        target.length, target.long = source.length, source.long

    def remember(self, label: Hashable, identity: Sequence[int], slot: Slot) -> None:
        key = (label, tuple(identity))
        self._prefixes[key] = torch.stack([layer[slot.index, :, : len(identity)] for layer in self.layers])
        self._prefixes.move_to_end(key)
        while self._prefixes and (
            len(self._prefixes) > _MOST_PREFIXES
            or sum(kept.nbytes for kept in self._prefixes.values()) > self.budget // 8
        ):
            self._prefixes.popitem(last=False)

    def recall(self, label: Hashable, identity: Sequence[int], slot: Slot) -> None:
        """Starts the slot with the longest remembered prefix of `identity`."""
        wanted = tuple(identity)
        lengths = {key: shared_length(key[1], wanted) for key in self._prefixes if key[0] == label}
        if lengths:
            key = max(lengths, key=lengths.__getitem__)
            self._prefixes.move_to_end(key)
            slot.length = lengths[key]
            for layer, kept in zip(self.layers, self._prefixes[key], strict=True):
                layer[slot.index, :, : slot.length] = kept[:, : slot.length]

    def _allocate(self, slots: int, capacity: int) -> None:
        """A layer at a time, so that the whole cache never exists twice."""
        for number, old in enumerate(self.layers):
            new = old.new_zeros(slots, old.shape[1], capacity, old.shape[3])
            rows, length = min(slots, old.shape[0]), min(capacity, old.shape[2])
            new[:rows, :, :length] = old[:rows, :, :length]
            self.layers[number] = new
