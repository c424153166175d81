"""An adapter merged into its model, as a checkpoint that stock transformers loads."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from veridical.errors import VeridicalError
from veridical.files.adapters import model_for, read_form
from veridical.models.checkpoints import quietly
from veridical.models.hardware import choose_dtype
from veridical.models.tensor_files import explained_writes
from veridical.models.vision_language import load_checkpoint


def export(adapter: Path, out: Path, model: str | None = None, dtype: str = "auto") -> None:
    """The folder appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise VeridicalError(f"{out} already exists; remove it, or choose another --out.")
    name, form, cpu = model_for(model, adapter), read_form(adapter), torch.device("cpu")
    merged, processor = load_checkpoint(name, cpu, choose_dtype(dtype, cpu), adapter)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".") as temporary, quietly(), explained_writes(out):
        merged.save_pretrained(draft := Path(temporary) / "model")
        if form:
            form.write(draft)
            stock = processor.image_processor  # by default it would tile otherwise than training did
            processor.image_processor = type(stock).from_dict(stock.to_dict() | form.image_options)
        processor.save_pretrained(draft)
        draft.replace(out)
