"""Attention for groups of spans. Each group works out its indices and masks once, for all layers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from veridical.engine.cache import round_up
from veridical.engine.edits import Edit, Keys, join_edits
from veridical.engine.spans import Span
from veridical.engine.stored import Stored
from veridical.models.attention import attend_by_products, fused_kernel_is_slow
from veridical.models.decoder import Decoder

# Plain products need a new kernel for each shape, and hold all of their scores at once.
_SCORES_BY_PRODUCTS = range(2**15, 2**24)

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
        query, mask = query.transpose(0, 1)[None], self.mask(layer)
        by_products = fused_kernel_is_slow(query) and query.dtype == self.decoder.score_dtype
        if by_products and query.shape[1] * mask.numel() in _SCORES_BY_PRODUCTS:
            mixed = attend_by_products(query, key, value, mask, scale)
        else:
            mixed = scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True)
        return mixed[0].transpose(0, 1)


class Steps(_Group):
    """One-token spans on any slots, attended in one call."""

    def __init__(self, spans: Sequence[Span], decoder: Decoder) -> None:
        super().__init__(spans, decoder)
        slots = [span.slot.index for span in spans]
        self.slots, self.starts = self.tensor(slots), self.tensor([span.start for span in spans])
        self.length = round_up(max(span.end for span in spans))
        self.kept = [row for row, span in enumerate(spans) if span.keep]
        self.stored = Stored(slots, self.length, decoder)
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
        edits = [entry for entry in self.edits if layer in entry[0].layers]
        own = key_value if key_value.requires_grad or not all_kept else None
        if not edits and own is None and self.stored.fuses:
            return self.stored.attend(store, query, self.mask(layer), scale)
        if len(self.spans) == 1 and store.is_cpu and (edits or own is not None):
            stored = store[self.spans[0].slot.index, :, : self.length]
            return self._attend_alone(layer, stored, query, own, scale, edits)

        query = query.to(self.decoder.score_dtype) * scale
        scores = self.stored.scores(store, query)
        if own is None:
            weights = self._weigh(layer, scores.float() if edits else scores, edits)
            return self.stored.mixed(store, weights.to(store.dtype))
        # The cache lacks this token's own key and value, or the way back to them.
        own_key, own_value = own.repeat_interleave(query.shape[1] // self.decoder.kv_heads, dim=1).chunk(2, dim=1)
        scores = torch.where(self.is_own, (query.float() * own_key).sum(-1, keepdim=True), scores)
        weights = self._weigh(layer, scores, edits).to(store.dtype)
        own_weight = weights.gather(2, self.starts.view(-1, 1, 1).expand(-1, query.shape[1], 1))
        return torch.addcmul(self.stored.mixed(store, weights.masked_fill(self.is_own, 0)), own_weight, own_value)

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


def _on_rows(hook: Callable[[int, Tensor, Keys], Tensor], layer: int, x: Tensor, rows: list[int], keys: Keys) -> Tensor:
    if len(rows) == len(x):
        return hook(layer, x, keys)
    edited = x.clone()
    edited[rows] = hook(layer, x[rows], keys)
    return edited


def _is_image(span: Span, start: int, end: int) -> list[bool]:
    flags = span.prompt.is_image[start:end]
    return flags + [False] * (end - start - len(flags))
