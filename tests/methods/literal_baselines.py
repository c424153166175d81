"""Each baseline as its paper states it: stock layers, no cache, one full pass for every quantity."""

from collections import Counter
from statistics import mode

import torch
import transformers as tf

from tests.oracle import stock_inputs, stock_logits, user
from veridical.methods.directions import Directions


class Literal:
    """A tiny LLaVA with a photo and a question."""

    def __init__(self, folder, photo, question):
        self.model = tf.AutoModelForImageTextToText.from_pretrained(folder)
        self.processor = tf.AutoProcessor.from_pretrained(folder)
        self.photo, self.question = photo, question
        self.inputs = stock_inputs(self.processor, [user(question, photo)])
        self.blind = stock_inputs(self.processor, [user(question)])
        self.start = self.inputs["input_ids"].shape[1]
        self.image = (self.inputs["input_ids"][0] == self.model.config.image_token_id).nonzero()[:, 0]
        self.edit, self.attention = None, {}

    def logits(self, tokens, inputs=None, edit=None):
        """`edit(layer, scores)` changes [heads, queries, keys] in place."""
        self.edit = edit
        tf.AttentionInterface.register("literal_baseline", self._attend)
        self.model.set_attn_implementation({"text_config": "literal_baseline"})
        return stock_logits(self.model, inputs or self.inputs, tokens)

    def _attend(self, module, query, key, value, mask, *, scaling, **_):
        scores = (query @ key.repeat_interleave(2, 1).mT * scaling)[0]
        if self.edit:
            self.edit(module.layer_idx, scores)
        weights = (scores + torch.full(scores.shape[1:], -torch.inf).triu(1)).softmax(-1)
        self.attention[module.layer_idx] = weights
        return (weights @ value.repeat_interleave(2, 1)).transpose(1, 2), None

    def contrasted(self, tokens, other, method):
        clean = self.logits(tokens)
        return plausible((1 + method.alpha) * clean - method.alpha * other, clean, method.beta)

    def vcd(self, method, tokens, noise):
        betas = 1e-5 + (5e-3 - 1e-5) * torch.sigmoid(torch.linspace(-6, 6, 1000))
        kept = torch.cumprod(1 - betas, 0)[method.noise_step]
        pixels = kept.sqrt() * self.inputs["pixel_values"] + (1 - kept).sqrt() * noise
        return self.contrasted(tokens, self.logits(tokens, {**self.inputs, "pixel_values": pixels}), method)

    def icd(self, method, tokens):
        messages = {
            "system": [{"role": "system", "text": method.role}, user(self.question, self.photo)],
            "question": [user(f"{method.role} {self.question}", self.photo)],
        }[method.place]
        return self.contrasted(tokens, self.logits(tokens, stock_inputs(self.processor, messages)), method)

    def sid(self, method, tokens):
        def hide(layer, scores):
            for query in range(self.start - 1, scores.shape[1]) if layer > method.layer else ():
                rising = self.attention[method.layer][:, query, self.image].mean(0).argsort()
                scores[:, query, self.image[rising[round(method.keep * len(self.image)) :]]] = -torch.inf

        return self.contrasted(tokens, self.logits(tokens, edit=hide), method)

    def m3id(self, method, tokens):
        seeing, blind = self.logits(tokens).log_softmax(0), self.logits(tokens, self.blind).log_softmax(0)
        memory = torch.tensor(-method.decay * (len(tokens) + 1 + method.offset)).exp()
        unsure = seeing.exp().max() < method.threshold
        return plausible(seeing + unsure * (1 - memory) / memory * (seeing - blind), seeing, method.beta)

    def pai(self, method, tokens):
        def boost(layer, scores):
            if layer >= method.first_layer:
                scores[:, self.start - 1 :, self.image] += method.alpha * scores[:, self.start - 1 :, self.image].abs()

        seeing, blind = self.logits(tokens, edit=boost).log_softmax(0), self.logits(tokens, self.blind).log_softmax(0)
        return plausible(blind + method.gamma * (seeing - blind), seeing, method.beta)

    def vti(self, method, tokens, directions):
        def lean(direction):
            def hook(module, inputs, x):
                size = x.norm(dim=-1, keepdim=True)
                turned = x / size + 0.1 * method.alpha * direction / direction.norm()
                return size * turned / turned.norm(dim=-1, keepdim=True)

            return hook

        layers = self.model.get_decoder().layers
        hooks = [layer.mlp.register_forward_hook(lean(d)) for layer, d in zip(layers, directions, strict=False)]
        logits = self.logits(tokens)
        for hook in hooks:
            hook.remove()
        return logits

    def opera(self, method, length):
        """The tokens, and how many roll-backs it took. The tiny model never ends an answer."""
        states, banned, returns = [[([], 0.0, [])]], set(), Counter()
        while len(states) <= length:
            children = []
            for tokens, score, leaders in states[-1]:
                logits = self.logits(tokens).double()
                order = logits.argsort(descending=True).tolist()
                candidates = [token for token in order if (*tokens, token) not in banned][: method.candidates]
                penalties, columns = zip(*(self._over_trust(method, [*tokens, t]) for t in candidates), strict=True)
                gains = (logits[candidates] - method.penalty * torch.stack(penalties)).log_softmax(0)
                for token, gain, column in zip(candidates, gains, columns, strict=True):
                    children.append(([*tokens, token], score + float(gain), [*leaders, column]))
            beams = sorted(children, key=lambda child: -child[1])[: method.beams]
            states.append(beams)
            column = mode(leaders[-1] for *_, leaders in beams)
            if column >= 10 and all(leaders.count(column) > method.threshold for *_, leaders in beams):
                position = column + 1 if returns[column + 1] < method.rollbacks else column
                if returns[position] < method.rollbacks:
                    returns[position] += 1
                    banned |= {tuple(tokens[: position + 1]) for tokens, *_ in beams}
                    states = states[: position + 1]
        return states[-1][0][0], returns.total()

    def _over_trust(self, method, tokens):
        self.logits(tokens)
        attention = self.attention[max(self.attention)].amax(0).double()
        attention /= attention.sum(-1, keepdim=True)
        local = method.scale * attention[self.start :, self.start :]
        columns = torch.stack([1e-7 * local[j:, j].prod() for j in range(len(tokens))])
        return -attention[-1, self.image].sum() if len(tokens) <= 10 else columns.max(), int(columns.argmax())


def plausible(logits, clean, beta):
    return logits.masked_fill(clean.softmax(0) < beta * clean.softmax(0).max(), -torch.inf)


def save_directions(path):
    """Random ones that fit every tiny model."""
    Directions.fit(list(torch.randn(4, 3, 32, generator=torch.Generator().manual_seed(0))), "tiny").write(path)
    return path
