"""An adapter merged into its model, as a checkpoint that stock transformers loads."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from veridical.errors import VeridicalError
from veridical.files.adapters import model_for, read_form
from veridical.models.checkpoints import quietly
from veridical.models.hardware import choose_dtype
from veridical.models.vision_language import load_checkpoint


def export(adapter: Path, out: Path, model: str | None = None, dtype: str = "auto") -> None:
    """The folder appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise VeridicalError(f"{out} already exists; remove it, or choose another --out.")
    name, form, cpu = model_for(model, adapter), read_form(adapter), torch.device("cpu")
    merged, processor = load_checkpoint(name, cpu, choose_dtype(dtype, cpu), adapter)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".") as temporary, quietly():
        merged.save_pretrained(draft := Path(temporary) / "model")
        processor.save_pretrained(draft)
        if form:
            form.write(draft)
        draft.replace(out)
