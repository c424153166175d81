"""How a method reads or changes what happens inside the layers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Keys:
    """What the rows of an edit are attending to. Key j of a row is token j of its sequence."""

    is_image: Tensor  # [rows, 1, keys]
    readings: dict[Any, Tensor]  # record [rows, ...] here: later layers see it, and each span gets its own row


@dataclass(frozen=True, eq=False)
class Edit:
    """Subclass it as a dataclass, and override a hook.

    Tensor fields have a leading axis of one row. Edits of one class that agree in their other fields are joined
    along it, so a hook serves all of its rows at once. The attention hooks apply to one-token spans.
    """

    layers: range

    def scores(self, layer: int, scores: Tensor, keys: Keys) -> Tensor:
        """[rows, heads, keys] before the mask and the softmax."""
        return scores

    def weights(self, layer: int, weights: Tensor, keys: Keys) -> Tensor:
        """[rows, heads, keys] after the softmax."""
        return weights

    def mlp(self, layer: int, output: Tensor) -> Tensor:
        """[tokens, hidden] before it joins the residual stream. Tensor fields have one row for each token here."""
        return output

    @property
    def touches_attention(self) -> bool:
        return type(self).scores is not Edit.scores or type(self).weights is not Edit.weights

    @property
    def touches_mlp(self) -> bool:
        return type(self).mlp is not Edit.mlp


def join_edits(edits_by_row: Sequence[Sequence[Edit]]) -> list[tuple[Edit, list[int]]]:
    """Each kind of edit as one edit, with the rows that it serves. A row's edits keep their order."""
    kinds: dict[tuple[Any, ...], list[tuple[Edit, int]]] = {}
    for row, edits in enumerate(edits_by_row):
        for order, edit in enumerate(edits):
            settings = [None if isinstance(value, Tensor) else value for value in _values(edit).values()]
            kinds.setdefault((order, type(edit), *settings), []).append((edit, row))
    joined = []
    for kind in sorted(kinds, key=lambda kind: kind[0]):
        edits, rows = zip(*kinds[kind], strict=True)
        names = [name for name, value in _values(edits[0]).items() if isinstance(value, Tensor)]
        tensors: dict[str, Any] = {name: torch.cat([getattr(edit, name) for edit in edits]) for name in names}
        joined.append((replace(edits[0], **tensors), list(rows)))
    return joined


def _values(edit: Edit) -> dict[str, Any]:
    return {field.name: getattr(edit, field.name) for field in fields(edit)}
