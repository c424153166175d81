"""Which of a benchmark's items a run asks, and in what words."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import ALIASES, Benchmark, Item, find_images, image_key
from veridical.evaluation.protocols import Protocol
from veridical.files.tables import open_text, read_rows
from veridical.records import DEFAULT_PROMPT

_QUESTION = "{question}"


def only_captions(items: Iterable[Item]) -> bool:
    return all(item.prompt == DEFAULT_PROMPT for item in items)


@dataclass(frozen=True)
class Selection:
    items: list[Item]  # an image's side by side
    photos: dict[str, Path]  # by the items' `image`

    @classmethod
    def of(cls, benchmark: Benchmark, folder: Path) -> "Selection":
        """Every item whose photo is in the folder."""
        if not folder.is_dir():
            raise VeridicalError(f"{folder} is not a folder; give --images the folder that holds the photos")
        items = sorted(benchmark.items(), key=lambda item: item.image)
        if not (photos := find_images(items, folder)):
            example = f", such as {items[0].image}" if items else ""
            raise VeridicalError(f"{folder} holds none of the photos of {benchmark.name}{example}; check --images")
        return cls(items, photos).only(photos)

    @property
    def images(self) -> list[str]:
        return sorted(self.photos)

    def only(self, images: Iterable[str]) -> "Selection":
        photos = {image: self.photos[image] for image in images}
        return Selection([item for item in self.items if item.image in photos], photos)

    def without(self, images: Collection[str]) -> "Selection":
        return self.only(image for image in self.photos if image not in images)

    def draw(self, count: int | None, seed: int) -> "Selection":
        """A seeded sample, which every larger one contains."""
        order = sorted(self.images, key=lambda image: hashlib.sha256(f"{seed}/{image_key(image)}".encode()).digest())
        return self.only(order[:count])

    def listed_in(self, path: Path) -> "Selection":
        """The images that a text file names, one on each line, or that a table has in its image column."""
        if path.suffix.lower() == ".txt":
            with open_text(path) as file:
                names = [line.strip() for line in file if line.strip()]
        else:
            names = [str(row["image"]) for row in read_rows(path, ("image",), aliases={**ALIASES, "id": "image"})]
        if not names:
            raise VeridicalError(f"{path} names no images; write one id or file name on each line")
        by_key = {image_key(image): image for image in self.images}
        if missing := [name for name in names if name not in self.photos and image_key(name) not in by_key]:
            raise VeridicalError(
                f"{path} names images that the benchmark or --images lacks ({len(missing)}, such as {missing[0]!r}); "
                "check --data and --images"
            )
        return self.only(name if name in self.photos else by_key[image_key(name)] for name in names)

    def worded(self, protocol: Protocol) -> "Selection":
        """With the protocol's prompt and token caps."""
        prompt = protocol.prompt or _QUESTION
        if _QUESTION not in prompt and not only_captions(self.items):
            raise VeridicalError(f"this benchmark has its own questions; put {_QUESTION} in --prompt where they go")

        def cap(item: Item) -> int:
            if item.yes_no:
                return min(protocol.yes_no_tokens or item.max_tokens, protocol.max_tokens or item.max_tokens)
            return protocol.max_tokens or item.max_tokens

        items = [
            replace(item, prompt=prompt.replace(_QUESTION, item.prompt), max_tokens=cap(item)) for item in self.items
        ]
        return Selection(items, self.photos)
