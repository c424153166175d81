"""The vision tower is frozen, so each photo passes through it once."""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path

from veridical.api import VLM
from veridical.models.prompt import Features, Prompt, Turn
from veridical.models.tensor_files import read_tensors, write_tensors


class FeatureStore:
    """Keeps on disk the features of the photos that are `reused`. Those of others, seen in one step, are not kept."""

    def __init__(self, vlm: VLM, folder: Path, reused: Collection[Path]) -> None:
        self.vlm, self.folder, self.reused = vlm, folder, reused

    def __getitem__(self, photo: Path) -> Features:
        status = photo.stat()
        path = self.folder / hashlib.sha256(repr((photo, status.st_size, status.st_mtime_ns)).encode()).hexdigest()
        if path.exists():
            stored, device = read_tensors(path), self.vlm.model.decoder.device
            first, *later = (stored[str(index)].to(device) for index in range(len(stored)))
            return Features(first, later)
        features = self.vlm.model.encode(self.prompt([Turn("user", [self.vlm.open(photo), ""])]))
        if photo in self.reused:
            write_tensors(
                path, {str(n): part.cpu() for n, part in enumerate([features.embeddings, *features.after_layers])}
            )
        return features

    def prompt(self, turns: Sequence[Turn]) -> Prompt:
        return self.vlm.model.prompt(turns, self.vlm.detail)
