"""Reads the trace folders that the DynHD authors' code writes: one torch file for each answer."""

from pathlib import Path
from pickle import UnpicklingError

import torch

from veridical.diffusion.signals import Signals
from veridical.diffusion.traces import Source, Trace, Traces
from veridical.errors import VeridicalError


def read_authors_traces(folder: Path) -> Traces:
    paths = sorted(path for path in folder.glob("*.pt") if path.stem.isdigit())
    if not paths:
        raise VeridicalError(f"{folder} holds no traces; give a folder made by `veridical diffusion collect`.")
    models, rows, parts = zip(*map(_read_one, paths), strict=True)
    if len({(model, part.question_states.shape) for model, part in zip(models, parts, strict=True)}) > 1:
        raise VeridicalError(f"{folder} mixes traces of several models; keep each model's in a folder of its own.")
    return Traces(Source(models[0], question_pass=True), list(rows), Signals.join(parts))


def _read_one(path: Path) -> tuple[str, Trace, Signals]:
    unusable = VeridicalError(f"{path} is not a DynHD trace (plain features, label and prompt_emb); remove it.")
    try:
        # weights_only admits tensors and plain containers, and runs none of the file's code.
        stored = torch.load(path, map_location="cpu", weights_only=True)
        evidence, question = (torch.as_tensor(stored[name]).detach().float() for name in ("features", "prompt_emb"))
        label, meta = int(stored["label"]), dict(stored.get("meta") or {})
    except (UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError, ValueError) as error:
        raise unusable from error
    finite = evidence.isfinite().all() and question.isfinite().all()
    if evidence.shape[1:] != (3,) or not len(evidence) or label not in (0, 1) or not finite:
        raise unusable
    text = "\n".join(str(meta[name]) for name in ("question", "choices") if meta.get(name)) or str(path.resolve())
    trace = Trace(str(meta.get("id", path.stem)), text, str(meta.get("generated_text", "")), bool(label))
    signals = Signals(torch.tensor([len(evidence)]), question.reshape(1, -1), evidence=evidence[None])
    return str(meta.get("model_path", "unknown")), trace, signals
