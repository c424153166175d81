"""One forward pass over any mix of spans, packed into a single sequence."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from veridical.engine.attention import Steps, Stretches
from veridical.engine.cache import Cache
from veridical.engine.edits import join_edits
from veridical.engine.spans import Span
from veridical.models.decoder import Decoder


def run_spans(spans: Sequence[Span], decoder: Decoder, cache: Cache) -> None:
    """Runs the spans in as few passes as they allow, and fills in their results."""
    passes: dict[Hashable, list[Span]] = {}
    for span in spans:
        cache.reserve(span.slot, span.end if span.keep or len(span.tokens) == 1 else span.start)
        passes.setdefault((span.objective is None, span.resume and span.resume[0], span.slot.long), []).append(span)
    for together in passes.values():
        with torch.inference_mode(False), torch.set_grad_enabled(together[0].objective is not None):
            Pass(together, decoder, cache).run()
    for span in spans:
        if span.keep:
            span.slot.length = span.end


class Pass:
    def __init__(self, spans: Sequence[Span], decoder: Decoder, cache: Cache) -> None:
        self.decoder, self.cache = decoder, cache
        alike: dict[Hashable, list[Span]] = {}
        for span in sorted(spans, key=lambda span: span.slot.index):
            if len(span.tokens) == 1:
                kind: Hashable = any(edit.touches_attention for edit in span.edits)
            else:
                kind = span if span.keep else span.slot
            alike.setdefault(kind, []).append(span)
        self.groups = [(Steps if isinstance(kind, bool) else Stretches)(same, decoder) for kind, same in alike.items()]
        self.spans = [span for group in self.groups for span in group.spans]
        self.offsets = [0, *accumulate(len(span.tokens) for span in self.spans)]
        self.mlp_edits = []
        if any(edit.touches_mlp for span in spans for edit in span.edits):
            by_token = [[edit for edit in span.edits if edit.touches_mlp] for span in self.spans for _ in span.tokens]
            self.mlp_edits = join_edits(by_token)

    def run(self) -> None:
        decoder, spans = self.decoder, self.spans
        positions = [span.prompt.position(index) for span in spans for index in range(span.start, span.end)]
        rotations = decoder.rotations(torch.tensor(positions, device=decoder.device).T, spans[0].slot.long)
        first_layer, hidden, additions = self._inputs()
        save_at = {span.save_at for span in spans}
        for layer in range(first_layer, len(decoder.blocks)):
            if layer in save_at:
                for span, offset in zip(spans, self.offsets, strict=False):
                    if span.save_at == layer:
                        span.saved = (layer, hidden.detach()[offset : offset + len(span.tokens)])
            hidden = decoder.blocks[layer](hidden, rotations[layer], self)
            for rows, features in additions.get(layer, ()):
                hidden = hidden.index_add(0, rows, features)
        self._finish(hidden)

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        store = self.cache.layers[layer]
        if len(self.groups) == 1:
            return self.groups[0].attend(layer, store, query, key_value, scale)
        sizes = [group.tokens for group in self.groups]
        parts = zip(self.groups, query.split(sizes), key_value.split(sizes), strict=True)
        return torch.cat([group.attend(layer, store, q, kv, scale) for group, q, kv in parts])

    def edit_mlp(self, layer: int, output: Tensor) -> Tensor:
        for edit, rows in self.mlp_edits:
            if layer in edit.layers:
                output = output.clone()
                output[rows] = edit.mlp(layer, output[rows])
        return output

    def _inputs(self) -> tuple[int, Tensor, dict[int, list[tuple[Tensor, Tensor]]]]:
        """The first layer, its input [tokens, hidden], and the image features to add after layers."""
        if resumed := [span.resume for span in self.spans if span.resume]:
            return resumed[0][0], torch.cat([hidden for _, hidden in resumed]), {}
        embed, device = self.decoder.embed, self.decoder.device
        tokens = torch.tensor([token for span in self.spans for token in span.tokens], device=device)
        hidden = embed(tokens.clamp(max=len(embed.weight) - 1))  # a placeholder may lie past the vocabulary
        additions: dict[int, list[tuple[Tensor, Tensor]]] = {}
        for span, offset in zip(self.spans, self.offsets, strict=False):
            prompt = span.prompt
            if any(prompt.is_image[span.start : span.end]):
                rows = offset + prompt.image_mask[span.start : span.end].nonzero()[:, 0].to(device)
                before = sum(prompt.is_image[: span.start])
                part, features = slice(before, before + len(rows)), prompt.album.features[prompt.image_key]
                hidden[rows] = features.embeddings[part]
                for layer, extra in enumerate(features.after_layers):
                    additions.setdefault(layer, []).append((rows, extra[part]))
        return 0, hidden, additions

    def _finish(self, hidden: Tensor) -> None:
        for group in self.groups:
            if isinstance(group, Steps):
                group.hand_over_readings()
        ends = zip(self.spans, self.offsets[1:], strict=True)
        wanted = [row for span, end in ends for row in range(end - span.outputs, end)]
        if not wanted:
            return
        logits = self.decoder.logits(hidden if len(wanted) == len(hidden) else hidden[wanted])
        objectives = []
        for span, own in zip(self.spans, logits.split([span.outputs for span in self.spans]), strict=True):
            span.logits = own.detach()
            if span.objective and (objective := span.objective(own)) is not None:
                objectives.append(objective)
        if objectives:
            torch.stack(objectives).sum().backward()
