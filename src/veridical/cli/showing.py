"""One answer, shown in the terminal or as a page."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veridical.errors import VeridicalError

if TYPE_CHECKING:
    from veridical.records import Answer

Html = Annotated[Path | None, typer.Option(help="Also write a page with the photo, its boxes and the marked text.")]


def check_inputs(image: Path, page: Path | None, overwrite: bool) -> None:
    """So that a mistake does not wait for the model."""
    from veridical.files.photos import open_photo

    if image.is_dir():
        raise VeridicalError(f"{image} is a folder; give one photo, or use `veridical caption`.")
    open_photo(image, longest=1)
    if page and page.exists() and not overwrite:
        raise VeridicalError(f"{page} already exists; add --overwrite, or choose another --html.")


def write_page(page: Path | None, answer: "Answer", image: Path, overwrite: bool) -> None:
    from veridical.files.atomic import write_text
    from veridical.files.photos import open_photo
    from veridical.report.check_page import render
    from veridical.report.html import PICTURE_SIDE

    if page:
        write_text(page, render([(answer, open_photo(image, longest=PICTURE_SIDE))]), overwrite=overwrite)
