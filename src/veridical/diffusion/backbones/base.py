"""What every family of diffusion language model provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from veridical.diffusion.backbones.weights import fingerprint
from veridical.diffusion.denoising import Step
from veridical.diffusion.sampler import Sampler
from veridical.errors import VeridicalError
from veridical.models.packed import accelerated

END_OF_TURN = ("<|eot_id|>", "<|im_end|>", "<end_of_turn>", "<turn|>")

Watcher = Callable[[Step], None]


class Backbone(ABC):
    default_sampler: Sampler
    max_rows: int | None = None  # of one batch

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = accelerated(model), tokenizer
        self.weights = fingerprint(model)
        added = tokenizer.get_added_vocab()
        ends = {tokenizer.eos_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id, *map(added.get, END_OF_TURN)}
        self.end_ids: list[int] = sorted(ends - {None})
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", tokenizer.model_max_length)
        self.context: int = min(positions, tokenizer.model_max_length)

    @abstractmethod
    def check(self, sampler: Sampler) -> None:
        """Refuses settings that this family cannot follow."""

    @abstractmethod
    def encode(self, question: str, length: int) -> tuple[list[int], list[int]]:
        """The token ids before and after an answer of `length` tokens."""

    @abstractmethod
    def run(self, questions: Sequence[str], sampler: Sampler, seeds: Sequence[int], watch: Watcher) -> None:
        """Denoises the answers, and shows `watch` each step."""

    @abstractmethod
    def embed(self, questions: Sequence[str]) -> Tensor:
        """The questions' mean states from a pass of their own with no answer in sight, [rows, hidden]."""

    def width(self, question: str, length: int) -> int:
        """The tokens that a question and its answer take, which must fit the model's context."""
        width = length + sum(map(len, self.encode(question, length)))
        if width > self.context:
            raise VeridicalError(
                f"The question {question[:40]!r} and its answer take {width} tokens, but the model reads "
                f"{self.context}; shorten the question or lower --length."
            )
        return width

    def chat_ids(self, question: str) -> list[int]:
        turn = [{"role": "user", "content": question}]
        return self.tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)

    def answer_length(self, tokens: list[int]) -> int:
        return next((index for index, token in enumerate(tokens) if token in self.end_ids), len(tokens))

    def text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()


def middle_layer(trunk: Any) -> nn.Module:
    """Its states tell right from wrong better than the last layer's. ALBERT has no stack, and gives its output."""
    depth = trunk.config.get_text_config().num_hidden_layers
    stacks = (module for module in trunk.modules() if isinstance(module, nn.ModuleList) and len(module) == depth)
    return next((stack[depth // 2] for stack in stacks), trunk)


def keep_output(module: nn.Module, store: dict[str, Tensor], name: str) -> RemovableHandle:
    def keep(_module: Any, _inputs: Any, output: Any) -> None:
        store[name] = output if isinstance(output, Tensor) else output[0]

    return module.register_forward_hook(keep, prepend=True)
