"""Examples packed into one sequence. What several begin with, such as a photo, stands in it once."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from veridical.engine.cache import round_up, shared_length
from veridical.models.attention import attend_by_products
from veridical.models.vision_language import VisionLanguageModel
from veridical.scaffold.training.examples import Example

_WIDEST_BY_PRODUCTS = 512


class Sheet:
    """Tokens after an example's last supervised one cannot change its loss, and are left out."""

    def __init__(self, model: VisionLanguageModel, examples: Sequence[Example], fields: int) -> None:
        self.windows, self.two_way_images = model.decoder.windows, model.family.two_way_images
        tensor = partial(torch.tensor, device=model.decoder.device)
        inputs = [example.tokens[: example.supervised(fields).stop - 1].tolist() for example in examples]
        tokens: list[int] = []
        places: list[list[int]] = []  # where each example's tokens stand in the sheet
        positions, homes, predicting, targets, weights = [], list[int](), [], [], list[float]()
        images: dict[tuple[Path, tuple[int, ...]], None] = {}
        width = round_up(max(map(len, inputs)))
        for number, (example, own) in enumerate(zip(examples, inputs, strict=True)):
            in_image = [index for index, token in enumerate(own) if token == model.family.image_token]
            alike = [(shared_length(inputs[n], own), n) for n in range(number) if examples[n].photo == example.photo]
            shared, source = max((pair for pair in alike if pair[0] > max(in_image, default=0)), default=(0, 0))
            places.append(
                [*(places[source][:shared] if shared else ()), *range(len(tokens), len(tokens) + len(own) - shared)]
            )
            tokens += own[shared:]
            positions.append(example.positions[shared : len(own)])
            homes += range(number * width + shared, number * width + len(own))
            predicting += places[-1][example.start - 1 :]
            targets += example.tokens[example.start : len(own) + 1].tolist()
            weights += (example.stresses.get(index, 1.0) for index in example.supervised(fields))
            if example.photo:
                images[example.photo, tuple(places[-1][index] for index in in_image)] = None
        spare = round_up(len(tokens)) - len(tokens)  # oneDNN builds and keeps a kernel for each shape that it meets
        tokens, homes = tokens + tokens[:1] * spare, homes + homes[:1] * spare
        positions.append(positions[0][:1].repeat(spare, axis=0))
        self.tokens, self.positions = tensor(tokens), tensor(np.concatenate(positions).T).long()
        self.predicting, self.targets, self.weights = tensor(predicting), tensor(targets), tensor(weights)
        self.images = [(photo, tensor(rows)) for photo, rows in images]
        # Attention sees each example whole, padded at its end, where no real token looks.
        self._spread = tensor([own + own[-1:] * (width - len(own)) for own in places])  # [examples, width]
        self._homes = tensor(homes)
        self._is_image = self.tokens[self._spread] == model.family.image_token
        # A CPU's fused kernel takes several times as long on the way back, but needs no memory for the weights.
        self._dtype = model.decoder.dtype
        exact_enough = self._dtype == model.decoder.score_dtype
        self._by_products = self.tokens.is_cpu and width <= _WIDEST_BY_PRODUCTS and exact_enough
        self._masks: dict[int | None, Tensor | None] = {}

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        query, key_value = (
            x.index_select(0, self._spread.flatten()).unflatten(0, self._spread.shape).transpose(1, 2)
            for x in (query, key_value)
        )
        if (window := self.windows[layer]) not in self._masks:
            self._masks[window] = self._mask(window)
        (key, value), mask = key_value.chunk(2, dim=1), self._masks[window]
        if self._by_products and mask is not None:
            mixed = attend_by_products(query, key, value, mask, scale)
        else:
            mixed = scaled_dot_product_attention(
                query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=True
            )
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, self._homes)

    def edit_mlp(self, layer: int, output: Tensor) -> Tensor:
        return output

    def _mask(self, window: int | None) -> Tensor | None:
        """None where it is plainly causal."""
        index = torch.arange(self._spread.shape[1], device=self._spread.device)
        if (window is None or window >= len(index)) and not self.two_way_images and not self._by_products:
            return None
        visible = (index <= index[:, None])[None]
        if self.two_way_images:
            block = torch.where(self._is_image, (~self._is_image).cumsum(1), -1 - index)
            visible = visible | (block[:, None] == block[:, :, None])
        visible = visible & (index[:, None] - index < window) if window else visible
        return torch.where(visible, 0.0, -torch.inf).to(self._dtype)[:, None]
