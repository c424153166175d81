"""Any masked language model, run as a diffusion model. LLaDA and Dream are two of them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForMaskedLM, AutoTokenizer

from veridical.diffusion.backbones.base import Backbone, Watcher, keep_output, middle_layer
from veridical.diffusion.denoising import Canvas, Prediction, denoise
from veridical.diffusion.questions import SLOT
from veridical.diffusion.sampler import DREAM_ORDERS, GEMMA_ORDER, LLADA_ORDERS, Sampler
from veridical.errors import VeridicalError
from veridical.models.checkpoints import load_weights


class MaskedBackbone(Backbone):
    default_sampler = Sampler(length=6, steps=6)
    shift = 0  # position i is predicted from the output at i - shift

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        self.mask_id: int = getattr(model.config, "mask_token_id", None) or tokenizer.mask_token_id
        if self.mask_id is None:
            raise VeridicalError("The model has no mask token; use LLaDA, Dream or a masked language model.")
        self.mask_token: str = tokenizer.convert_ids_to_tokens(self.mask_id)
        self._middle = middle_layer(self.model.base_model)

    def check(self, sampler: Sampler) -> None:
        if sampler.order == GEMMA_ORDER:
            orders = ", ".join(LLADA_ORDERS + DREAM_ORDERS)
            raise VeridicalError(f"The order '{GEMMA_ORDER}' is DiffusionGemma's own; use {orders}.")

    def encode(self, question: str, length: int) -> tuple[list[int], list[int]]:
        if self.mask_token in question or question.count(SLOT) > 1:
            raise VeridicalError(f"Mark the gap in {question[:60]!r} with one {SLOT}, and with no {self.mask_token}.")
        if SLOT not in question and self.tokenizer.chat_template:
            return self.chat_ids(question), []
        cloze = question if SLOT in question else f"{question} Answer: {SLOT}."
        before, after = cloze.split(SLOT)
        # The answer's first token brings its own leading space.
        ids = self.tokenizer(before.rstrip() + self.mask_token + after, verbose=False)["input_ids"]
        slot = ids.index(self.mask_id)
        return ids[:slot], ids[slot + 1 :]

    def canvas(self, questions: Sequence[str], length: int) -> Canvas:
        prompts = [self.encode(question, length) for question in questions]
        rows = [torch.tensor([*before, *[self.mask_id] * length, *after]) for before, after in prompts]
        ids = pad_sequence(rows, batch_first=True, padding_value=self.tokenizer.pad_token_id or 0)
        present = torch.arange(ids.shape[1]) < torch.tensor([[len(row)] for row in rows])
        slots = torch.tensor([[len(before)] for before, _ in prompts]) + torch.arange(length)
        return Canvas(*(part.to(self.model.device) for part in (ids, present, slots)))

    def predict(self, canvas: Canvas) -> Prediction:
        sources = (canvas.slots - self.shift).clamp_min(0)[..., None]
        seen: dict[str, Tensor] = {}

        def narrow(_module: Any, _inputs: Any, output: Any) -> None:
            # Heads differ by family, but each reads the trunk's output. Narrowing it spares the prompt's logits.
            seen["question"] = _mean_over(output.last_hidden_state, canvas.prompt)
            output.last_hidden_state = output.last_hidden_state.take_along_dim(sources, dim=1)

        with self.model.base_model.register_forward_hook(narrow), keep_output(self._middle, seen, "middle"):
            logits = self.model(input_ids=canvas.ids, attention_mask=canvas.present.long()).logits
        return Prediction(logits, seen["middle"].take_along_dim(sources, dim=1), seen["question"])

    def run(self, questions: Sequence[str], sampler: Sampler, seeds: Sequence[int], watch: Watcher) -> None:
        canvas = self.canvas(questions, sampler.length)
        for step in denoise(self.predict, canvas, sampler, mask_id=self.mask_id, end_ids=self.end_ids, seeds=seeds):
            watch(step)

    def embed(self, questions: Sequence[str]) -> Tensor:
        canvas = self.canvas(questions, 0)
        output = self.model.base_model(input_ids=canvas.ids, attention_mask=canvas.present.long())
        return _mean_over(output.last_hidden_state, canvas.present)


def _mean_over(states: Tensor, chosen: Tensor) -> Tensor:
    return (states.float() * chosen[..., None]).sum(1) / chosen.sum(1, keepdim=True).clamp_min(1)


def load(name: str, _config: dict[str, Any], dtype: torch.dtype, device: torch.device) -> MaskedBackbone:
    model = load_weights(AutoModelForMaskedLM, name, dtype=dtype, device_map=device, trust_remote_code=False)
    return MaskedBackbone(model, AutoTokenizer.from_pretrained(name, trust_remote_code=False))
