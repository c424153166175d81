"""Fast DLC beside its literal form at every step of real captions: the same token, and the same odds."""

from statistics import fmean

import torch

import veridical
from benchmarks.common import parser, photos_of
from tests.methods.literal_dlc import LiteralDLC
from veridical.engine.method import Method
from veridical.models.scorer import Scorer


class RememberingDLC(LiteralDLC):
    """It still scores all candidates, but a text only once."""

    def look_at(self, image):
        super().look_at(image)
        self.known = {}

    def text_cosines(self, texts):
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            self.known.update(zip(new, super().text_cosines(new), strict=True))
        return torch.stack([self.known[text] for text in texts])


class SharingDLC(LiteralDLC):
    """The literal formulas on the fast form's own embeddings, so that the two round alike."""

    def __init__(self, method, tokenizer, scorer):
        self.method, self.tokenizer, self.scorer = method, tokenizer, scorer

    def look_at(self, image):
        (self.image,), self.history = self.scorer.embed_images([image]), {}

    def text_cosines(self, texts):
        return torch.stack(self.scorer.embed_texts(texts)) @ self.image


class Comparing(Method):
    """Decodes by the literal form, and notes what the fast one would have done."""

    def __init__(self, literal):
        self.literal, self.same, self.distances = literal, [], []

    def start(self, row):
        self.literal.look_at(row.photos[0].image)
        self.fast = yield from self.literal.method.start(row)
        return self

    def rescale(self, step):
        tokens = step.row.tokens
        greedy = yield from self.fast.apply(tokens, step.logits, 0.0)
        sampling = yield from self.fast.apply(tokens, step.logits, 1.0)
        step.logits = self.literal(tokens, step.logits)
        if len(tokens) >= self.literal.method.warm_up:
            self.same.append(bool(greedy.argmax() == step.logits.argmax()))
            self.distances.append(float((sampling.softmax(-1) - step.logits.softmax(-1)).abs().sum() / 2))


def main():
    options = parser(__doc__, labels=False)
    options.add_argument("--tokens", type=int, default=53)
    options.add_argument("--stock-scorer", action="store_true", help="score the literal form through transformers")
    arguments = options.parse_args()
    vlm = veridical.load(arguments.model, device="cpu", detail="low")
    method, model = veridical.DLC(), vlm.model
    if arguments.stock_scorer:
        compared = Comparing(RememberingDLC(method, model.tokenizer, model.decoder.dtype))
    else:
        compared = Comparing(SharingDLC(method, model.tokenizer, model.companion(Scorer, method.scorer)))
    for photo in photos_of(arguments):
        vlm.ask(photo, method=compared, max_tokens=arguments.tokens)
        print(
            f"greedy: the same token at {sum(compared.same)} of {len(compared.same)} steps; "
            f"sampling: total variation {fmean(compared.distances):.4f}, and {max(compared.distances):.4f} at most",
            flush=True,
        )


if __name__ == "__main__":
    main()
