"""Attention for groups of spans. Each group works out its indices and masks once, for all layers."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from veridical.engine.cache import round_up
from veridical.engine.edits import Edit, Keys, join_edits
from veridical.engine.spans import Span
from veridical.models.decoder import Decoder

_FUSED_KEYS_ON_CPU = 4096  # over all rows and heads; with more, plain products beat the CPU's fused kernel

_RowsEdit = tuple[Edit, list[int], Keys]


class _Group:
    def __init__(self, spans: Sequence[Span], decoder: Decoder) -> None:
        self.spans, self.decoder = spans, decoder
        self.tokens = sum(len(span.tokens) for span in spans)
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, layer: int) -> Tensor:
        window = self.decoder.windows[layer]
        if window not in self._masks:
            visible = self.visible(window)
            self._masks[window] = torch.where(visible, 0.0, -torch.inf).to(self.decoder.dtype)
        return self._masks[window]

    def visible(self, window: int | None) -> Tensor:
        raise NotImplementedError

    def tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self.decoder.device)


class Stretches(_Group):
    """Longer spans on one slot: a prompt, or questions that all read the same prefix in place."""

    def __init__(self, spans: Sequence[Span], decoder: Decoder) -> None:
        super().__init__(spans, decoder)
        self.prefix = max(span.start for span in spans)

    def visible(self, window: int | None) -> Tensor:
        owner = self.tensor([number for number, span in enumerate(self.spans) for _ in span.tokens])[:, None]
        start = self.tensor([span.start for span in self.spans for _ in span.tokens])[:, None]
        own = self.tensor([index for span in self.spans for index in range(span.start, span.end)])
        earlier = torch.arange(self.prefix, device=own.device)
        ahead = own <= own[:, None]
        if any(span.prompt.two_way_images for span in self.spans):
            image = self.tensor([flag for span in self.spans for flag in _is_image(span, span.start, span.end)])
            block = (~image).cumsum(0)
            ahead |= image & image[:, None] & (block == block[:, None])
        visible = torch.cat([earlier < start, ahead & (owner == owner.T)], dim=1)
        return visible & (own[:, None] - torch.cat([earlier, own]) < window) if window else visible

    def attend(self, layer: int, store: Tensor, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        first, key_value = self.spans[0], key_value.transpose(0, 1)
        if first.keep:
            store[first.slot.index, :, first.start : first.end] = key_value.detach()
        key, value = torch.cat([store[first.slot.index, :, : self.prefix], key_value], dim=1)[None].chunk(2, dim=1)
        query = query.transpose(0, 1)[None]
        mixed = scaled_dot_product_attention(query, key, value, self.mask(layer), scale=scale, enable_gqa=True)
        return mixed[0].transpose(0, 1)


class Steps(_Group):
    """One-token spans on any slots, attended in one call."""

    def __init__(self, spans: Sequence[Span], decoder: Decoder) -> None:
        super().__init__(spans, decoder)
        slots = [span.slot.index for span in spans]
        self.slots, self.starts = self.tensor(slots), self.tensor([span.start for span in spans])
        self.length = round_up(max(span.end for span in spans))
        self.kept = [row for row, span in enumerate(spans) if span.keep]
        # Slots that lie close together are read in place, with idle rows between them; others are gathered.
        distinct = sorted(set(slots))
        in_place = distinct[-1] - distinct[0] < 2 * len(distinct)
        read = range(distinct[0], distinct[-1] + 1) if in_place else distinct
        self.read: slice | Tensor = slice(read[0], read[-1] + 1) if in_place else self.tensor(distinct)
        # Spans on one slot, such as a beam's candidates, read it once between them.
        self.rows, self.depth = len(read), max(Counter(slots).values())
        first_places = {slot: count(row * self.depth) for row, slot in enumerate(read)}
        places = [next(first_places[slot]) for slot in slots]
        self.spread = None if places == list(range(self.rows * self.depth)) else self.tensor(places)
        few_keys = self.rows * decoder.kv_heads * self.length <= _FUSED_KEYS_ON_CPU
        self.fused = self.depth == 1 and (decoder.device.type != "cpu" or few_keys)
        self.edits = [
            (edit, rows, Keys(self.is_image[rows], {}))
            for edit, rows in join_edits([[edit for edit in span.edits if edit.touches_attention] for span in spans])
        ]

    @cached_property
    def is_image(self) -> Tensor:
        flags = torch.zeros(len(self.spans), 1, self.length, dtype=torch.bool)
        for row, span in enumerate(self.spans):
            flags[row, 0, : span.prompt.image_end] = span.prompt.image_mask
        return flags.to(self.decoder.device)

    @cached_property
    def is_own(self) -> Tensor:
        return torch.arange(self.length, device=self.starts.device) == self.starts[:, None, None]

    def visible(self, window: int | None) -> Tensor:
        back = self.starts[:, None, None] - torch.arange(self.length, device=self.starts.device)  # [rows, 1, keys]
        return (back >= 0) & (back < window) if window else back >= 0

    def attend(self, layer: int, store: Tensor, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        all_kept = len(self.kept) == len(self.spans)
        if all_kept:
            store[self.slots, :, self.starts] = key_value.detach()
        elif self.kept:
            store[self.slots[self.kept], :, self.starts[self.kept]] = key_value.detach()[self.kept]
        stored = store[self.read, :, : self.length]
        edits = [entry for entry in self.edits if layer in entry[0].layers]
        own = key_value if key_value.requires_grad or not all_kept else None
        if len(self.spans) == 1 and store.is_cpu and (edits or own is not None):
            return self._attend_alone(layer, stored[0], query, own, scale, edits)
        key, value = stored.chunk(2, dim=1)  # [rows, kv heads, keys, width]
        if self.fused and not edits and own is None:
            # The heads that share a key head take the place of several queries.
            mask = self._spread(self.mask(layer))[:, None]
            mixed = scaled_dot_product_attention(self._by_key_head(query), key, value, mask, scale=scale)
            return self._by_head(mixed)

        if key.is_cpu:
            key = key.contiguous()  # the product would otherwise copy it transposed, which takes three times as long
        scores = self._by_head(self._by_key_head(query) @ key.mT).float()
        if own is not None:  # the cache lacks this token's own key, or the way back to it
            own_key, own_value = own.repeat_interleave(query.shape[1] // key.shape[1], dim=1).chunk(2, dim=1)
            scores = torch.where(self.is_own, (query.float() * own_key).sum(-1, keepdim=True), scores)
        weights = self._weigh(layer, scores * scale, edits).to(value.dtype)
        if own is None:
            return self._by_head(self._by_key_head(weights) @ value)
        others = self._by_head(self._by_key_head(weights.masked_fill(self.is_own, 0)) @ value)
        return torch.addcmul(
            others, weights.gather(2, self.starts.view(-1, 1, 1).expand(-1, query.shape[1], 1)), own_value
        )

    def _attend_alone(
        self, layer: int, stored: Tensor, query: Tensor, own: Tensor | None, scale: float, edits: Sequence[_RowsEdit]
    ) -> Tensor:
        """One row pays for each call and not for arithmetic, and small products start sooner in float32."""
        stored = stored.to(torch.float32, copy=own is not None)
        if own is not None:
            stored[:, self.spans[0].start] = own[0]
        key, value = stored.chunk(2)
        scores = torch.bmm(query.float().reshape(len(key), -1, key.shape[2]) * scale, key.mT)
        weights = self._weigh(layer, scores.view(1, -1, self.length), edits)
        return torch.bmm(weights.reshape(scores.shape).float(), value).view(query.shape).to(query.dtype)

    def _weigh(self, layer: int, scores: Tensor, edits: Sequence[_RowsEdit]) -> Tensor:
        for edit, rows, keys in edits:
            scores = _on_rows(edit.scores, layer, scores, rows, keys)
        weights = (scores + self.mask(layer)).softmax(-1)
        for edit, rows, keys in edits:
            weights = _on_rows(edit.weights, layer, weights, rows, keys)
        return weights

    def hand_over_readings(self) -> None:
        for _, rows, keys in self.edits:
            for name, reading in keys.readings.items():
                for row, value in zip(rows, reading.detach(), strict=True):
                    self.spans[row].readings[name] = value

    def _spread(self, x: Tensor) -> Tensor:
        return (
            x
            if self.spread is None
            else x.new_zeros(self.rows * self.depth, *x.shape[1:]).index_copy(0, self.spread, x)
        )

    def _by_key_head(self, x: Tensor) -> Tensor:
        """[spans, heads, n] to [rows, kv heads, depth * heads of each, n]."""
        x = self._spread(x).unflatten(1, (self.decoder.kv_heads, -1))
        return x if self.depth == 1 else x.unflatten(0, (-1, self.depth)).transpose(1, 2).flatten(2, 3)

    def _by_head(self, x: Tensor) -> Tensor:
        if self.depth > 1:
            x = x.unflatten(2, (self.depth, -1)).transpose(1, 2).flatten(0, 1)
        return (x if self.spread is None else x.index_select(0, self.spread)).flatten(1, 2)


def _on_rows(hook: Callable[[int, Tensor, Keys], Tensor], layer: int, x: Tensor, rows: list[int], keys: Keys) -> Tensor:
    if len(rows) == len(x):
        return hook(layer, x, keys)
    edited = x.clone()
    edited[rows] = hook(layer, x[rows], keys)
    return edited


def _is_image(span: Span, start: int, end: int) -> list[bool]:
    flags = span.prompt.is_image[start:end]
    return flags + [False] * (end - start - len(flags))
