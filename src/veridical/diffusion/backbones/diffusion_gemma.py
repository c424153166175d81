"""DiffusionGemma, watched from inside its own `generate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, DiffusionGemmaForBlockDiffusion, LogitsProcessorList

from veridical.diffusion.backbones.base import Backbone, Watcher, keep_output, middle_layer
from veridical.diffusion.denoising import Prediction, Step
from veridical.diffusion.distributions import summarise
from veridical.diffusion.sampler import GEMMA_ORDER, Sampler
from veridical.errors import VeridicalError
from veridical.models.checkpoints import load_weights

DEFAULT_STEPS = 48


class DiffusionGemma(Backbone):
    # `generate` draws from one random stream and stops a batch as one, so rows would change each other's traces.
    max_rows = 1

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        steps = model.generation_config.max_denoising_steps or DEFAULT_STEPS
        self.default_sampler = Sampler(length=model.config.canvas_length, steps=steps, order=GEMMA_ORDER)

    def check(self, sampler: Sampler) -> None:
        if sampler != replace(self.default_sampler, length=sampler.length, steps=sampler.steps, seed=sampler.seed):
            raise VeridicalError("DiffusionGemma brings its own sampler; set only --length, --steps and --seed.")
        if sampler.length % (canvas := self.default_sampler.length):
            raise VeridicalError(f"This model writes {canvas} tokens at a time; use a multiple of it as --length.")

    def encode(self, question: str, length: int) -> tuple[list[int], list[int]]:
        return self.chat_ids(question), []

    def run(self, questions: Sequence[str], sampler: Sampler, seeds: Sequence[int], watch: Watcher) -> None:
        (question,), (seed,) = questions, seeds
        prompt = self._prompt(question)
        observer = _Observer(watch, prompt.shape[1], sampler.steps)
        with (
            torch.random.fork_rng(),
            keep_output(middle_layer(self.model.model.decoder), observer.seen, "middle"),
            keep_output(self.model.model.encoder, observer.seen, "encoded"),
        ):
            torch.manual_seed(seed)
            self.model.generate(
                prompt,
                max_new_tokens=sampler.length,
                max_denoising_steps=sampler.steps,
                logits_processor=LogitsProcessorList([observer]),
                disable_compile=True,
            )

    def embed(self, questions: Sequence[str]) -> Tensor:
        outputs = (self.model.model.encoder(input_ids=self._prompt(question)) for question in questions)
        return torch.cat([output.last_hidden_state.float().mean(1) for output in outputs])

    def _prompt(self, question: str) -> Tensor:
        return torch.tensor([self.chat_ids(question)], device=self.model.device)


class _Observer:
    """A logits processor that changes nothing. It runs before the temperature, and so sees raw logits."""

    def __init__(self, watch: Watcher, prompt_length: int, steps: int) -> None:
        self._watch, self._prompt_length, self._steps = watch, prompt_length, steps
        self._draft: Tensor | int = -1
        self.seen: dict[str, Tensor] = {}

    def __call__(self, input_ids: Tensor, scores: Tensor, cur_step: Tensor) -> Tensor:
        if int(cur_step) == self._steps:  # it counts down, anew for each canvas
            self._draft = -1
        summary = summarise(scores)
        # Nothing is ever committed here, so a token counts as revealed when it last becomes the likeliest.
        revealed, self._draft = summary.likeliest != self._draft, summary.likeliest
        prediction = Prediction(scores, self.seen["middle"], self.seen["encoded"].float().mean(1))
        self._watch(Step(prediction, summary, summary.likeliest, revealed, input_ids.shape[1] - self._prompt_length))
        return scores


def load(name: str, _config: dict[str, Any], dtype: torch.dtype, device: torch.device) -> DiffusionGemma:
    model = load_weights(DiffusionGemmaForBlockDiffusion, name, dtype=dtype, device_map=device)
    return DiffusionGemma(model, AutoTokenizer.from_pretrained(name, trust_remote_code=False))
