"""`veridical data`: the benchmarks' files."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from veridical.errors import VeridicalError

app = typer.Typer(help="Fetch or build a benchmark's files.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def get(
    name: Annotated[str, typer.Argument(help="chair, pope, amber, mme or mmhal.")],
    out: Annotated[Path | None, typer.Option(help="The folder to fill. [default: data/NAME]")] = None,
    photos: Annotated[bool, typer.Option("--photos", help="Also fetch the photos; COCO's are about 6 GB.")] = False,
    mirror: Annotated[str | None, typer.Option(help="The URL of a folder with the same file names.")] = None,
) -> None:
    """Fetch a benchmark from its publishers, and print the folder to give to --data."""
    from veridical.evaluation.benchmark import open_benchmark
    from veridical.evaluation.downloads import fetch

    benchmark = open_benchmark(name)
    sources, folder = benchmark.sources, out or Path("data", benchmark.name)
    if not sources.files:
        raise VeridicalError(sources.by_hand or f"{name} has no files of its own; give --data your own")
    for download in sources.files + (sources.photos if photos else ()):
        files = fetch(download, folder, mirror)
        checked = "checksum matches" if download.sha256 else "no checksum is known"
        print(f"{download.name}: {checked}" + f", {len(files)} files" * (len(files) > 1), file=sys.stderr)
    if sources.by_hand:
        print(sources.by_hand, file=sys.stderr)
    if sources.photos and not photos:
        print("Add --photos to fetch the photos too. Scoring does not need them.", file=sys.stderr)
    print(folder)


@app.command()
def pope(
    annotations: Annotated[list[Path], typer.Argument(help="COCO-format boxes of your own photos.")],
    out: Annotated[Path, typer.Option(help="The folder for the three question files.")],
    seed: Annotated[int, typer.Option(help="Decides which objects are asked about.")] = 0,
) -> None:
    """Build POPE's random, popular and adversarial questions, in the official layout."""
    from veridical.evaluation.coco import read_coco
    from veridical.evaluation.pope import SPLITS, build_questions
    from veridical.files.atomic import write_text

    coco = read_coco(annotations)
    for split in SPLITS:
        lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in build_questions(coco, split, seed)]
        if not lines:
            raise VeridicalError("no image has both a present and an absent class; annotate at least two classes")
        write_text(out / f"pope_{split}.jsonl", "".join(lines))
    print(out)
