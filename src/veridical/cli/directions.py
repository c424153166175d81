"""`veridical directions`: what the method vti steers by."""

from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.options import Loading, Overwrite, with_groups
from veridical.errors import VeridicalError


@with_groups
def directions(
    pairs: Annotated[Path, typer.Argument(help="A table with columns image, true and false, and maybe prompt.")],
    images: Annotated[Path, typer.Option(help="The folder of the photos.")],
    out: Annotated[Path, typer.Option(help="A .safetensors file, for --set vti.directions=FILE.")],
    overwrite: Overwrite = False,
    *,
    loading: Loading,
) -> None:
    """Compute VTI's directions from true and false captions."""
    from veridical.cli.progress import conclude, with_progress
    from veridical.jobs.directions import differences, read_pairs
    from veridical.methods.directions import Directions

    if out.exists() and not overwrite:
        raise VeridicalError(f"{out} already exists; add --overwrite, or choose another --out.")
    listed = read_pairs(pairs, images)
    found = list(with_progress(differences(loading.load(), listed), "Reading pairs", len(listed)))
    Directions.fit(found, loading.settings()["model"]).write(out, overwrite=overwrite)
    conclude(len(listed), [], out)
