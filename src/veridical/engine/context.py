"""A prompt and what follows it, kept in step with one cache slot."""

from collections.abc import Hashable, Sequence

from veridical.engine.cache import Cache, shared_length
from veridical.engine.edits import Edit
from veridical.engine.spans import Flow, Span, Wait, Work
from veridical.models.prompt import Features, Prompt
from veridical.models.vision_language import VisionLanguageModel

_PAUSE_AFTER_A_TILE, _PAUSE_AFTER_A_PHOTO = 0.5, 0.15
_CHUNK = 512  # a long prompt runs in pieces, which bounds its mask and lets other rows move


class Context:
    """It follows whatever tokens it is given: where they differ from the last ones, the slot is cut back."""

    def __init__(
        self, model: VisionLanguageModel, cache: Cache, prompt: Prompt, room: int, edits: tuple[Edit, ...] = ()
    ) -> None:
        self.model, self.cache, self.prompt = model, cache, prompt
        self.edits = edits  # they apply to every token, the prompt's too
        self.slot = cache.take(len(prompt) + room)
        self._tail: list[int] = []

    @property
    def label(self) -> Hashable:
        """Prefixes that are stored under it fit this slot."""
        return self.prompt.image_key, self.slot.long

    def close(self) -> None:
        self.cache.release(self.slot)

    def copy_from(self, other: "Context") -> None:
        """Branches off another context of the same prompt."""
        self.cache.reserve(self.slot, other.slot.length)
        self.cache.copy(other.slot, self.slot)
        self._tail = list(other._tail)

    def span(self, tail: Sequence[int] = ()) -> Flow[Span]:
        """Brings the slot up to the last token of prompt + tail, and returns the span that would run that one."""
        prompt, slot, tail = self.prompt, self.slot, list(tail)
        last = len(prompt) + len(tail) - 1
        slot.length = min(slot.length, last, len(prompt) + shared_length(self._tail, tail))
        self._tail = tail
        if slot.long != self.model.decoder.is_long(last + 1):
            slot.length, slot.long = 0, not slot.long
        if slot.length < len(prompt) - 1:
            yield from self._fill_prompt()
        if slot.length < last:
            yield from self._fill(prompt.tokens + tail, last)
        return self.last_span(tail)

    def last_span(self, tail: Sequence[int]) -> Span:
        start = len(self.prompt) + len(tail) - 1
        return Span([tail[-1] if tail else self.prompt.tokens[-1]], start, self.slot, self.prompt, edits=self.edits)

    def lengthen(self, span: Span, more: Sequence[int]) -> None:
        """Adds tokens to the latest span, each with logits of its own."""
        span.tokens += more
        span.outputs += len(more)
        self._tail += more

    def side_span(self, question: Prompt) -> Span | None:
        """A span that reads this slot's images in place to answer another prompt, if the two share them."""
        shared = min(shared_length(self.prompt.identity, question.identity), self.slot.length, len(question) - 1)
        if shared < question.image_end or self.edits or self.slot.long != self.model.decoder.is_long(len(question)):
            return None
        return Span(question.tokens[shared:], shared, self.slot, question, keep=False)

    def _fill_prompt(self) -> Flow[None]:
        prompt, cache = self.prompt, self.cache
        if self.edits:
            yield from self._fill(prompt.tokens, len(prompt) - 1)
            return
        label = self.label
        while label in cache.filling and prompt.image_end:
            yield Wait()
        cache.recall(label, prompt.identity[:-1], self.slot)
        if self.slot.length < len(prompt) - 1:
            if self.slot.length < prompt.image_end:
                cache.filling.add(label)
            try:
                yield from self._fill(prompt.tokens, len(prompt) - 1)
                cache.remember(label, prompt.identity[:-1], self.slot)
            finally:
                cache.filling.discard(label)

    def _fill(self, tokens: list[int], length: int) -> Flow[None]:
        prompt, slot = self.prompt, self.slot
        if slot.length < prompt.image_end and prompt.image_key not in prompt.album.features:
            parts = self.model.tower_parts(prompt)
            encoded, pause = [], _PAUSE_AFTER_A_TILE if len(parts) > 1 else _PAUSE_AFTER_A_PHOTO
            for part in parts:  # the tower must not hold up others' streams
                encoded += yield Work(lambda own: [self.model.encode_part(own[0])], [part], pause)
            prompt.album.features[prompt.image_key] = Features.joined(encoded)
        while slot.length < length:
            end = min(length, slot.length + _CHUNK)
            while prompt.two_way_images and end < prompt.image_end and prompt.is_image[end]:
                end += 1
            yield [Span(tokens[slot.length : end], slot.length, slot, prompt, outputs=0, edits=self.edits)]
