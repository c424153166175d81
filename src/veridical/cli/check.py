"""`veridical check`: the claims of any text about a photo, each with its risk."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.options import AsJson, BatchSize, Loading, Settings, parse_settings, with_groups
from veridical.cli.scaling import Scaling
from veridical.cli.showing import Html, check_inputs, write_page
from veridical.errors import VeridicalError


@with_groups
def check(
    image: Annotated[Path | None, typer.Argument(help="A photo.")] = None,
    text: Annotated[str | None, typer.Argument(help="What was said about it.")] = None,
    captions: Annotated[Path | None, typer.Option(help="A table with columns image and text.")] = None,
    images: Annotated[Path | None, typer.Option(help="The folder of its photos. [default: the table's]")] = None,
    out: Annotated[Path | None, typer.Option(help="A .jsonl or .csv file. The same command resumes it.")] = None,
    as_json: AsJson = False,
    html: Html = None,
    settings: Settings = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a page or a CSV file. A run is never discarded.")
    ] = False,
    batch_size: BatchSize = None,
    *,
    loading: Loading,
    scaling: Scaling,
) -> None:
    """Mark what a text claims about a photo.

    With --captions, do so for each row of a table.
    """
    given = parse_settings(settings)
    if image and text is not None and not (captions or images or out):
        if scaling.ray is not None:
            raise VeridicalError("--ray is for a table of captions; leave it out, or give --captions FILE.")
        _check_one(image, text, given, loading, as_json, html, overwrite)
    elif captions and out and not image:
        _check_table(captions, images or captions.parent, out, given, loading, scaling, batch_size, html, overwrite)
    else:
        raise VeridicalError("Give either IMAGE and TEXT, or --captions FILE with --out FILE.")


def _check_one(
    image: Path,
    text: str,
    settings: dict[str, str],
    loading: Loading,
    as_json: bool,
    html: Path | None,
    overwrite: bool,
) -> None:
    from rich.console import Console

    from veridical.api import checking
    from veridical.report.terminal import doubts, marked

    check_inputs(image, html, overwrite)
    checking(text, settings)
    answer = loading.load().check(image, text, settings=settings)
    if as_json:
        print(json.dumps(answer.to_dict()))
    else:
        Console(soft_wrap=True).print(marked(answer), "", doubts(answer), sep="\n")
    write_page(html, answer, image, overwrite)


def _check_table(
    table: Path,
    folder: Path,
    out: Path,
    settings: dict[str, str],
    loading: Loading,
    scaling: Scaling,
    batch_size: int | None,
    html: Path | None,
    overwrite: bool,
) -> None:
    from veridical.catalog import describe, resolve
    from veridical.cli.progress import conclude, say, with_progress
    from veridical.files.atomic import write_text
    from veridical.jobs.check import MOST_ON_A_PAGE, check_all, page_of, read_texts
    from veridical.jobs.output import Output
    from veridical.report.html import is_ours

    texts = read_texts(table, folder)
    run = loading.settings() | {"check": describe(resolve("grounded", settings)), "images": str(folder.resolve())}
    with Output(out, run, key="key", overwrite=overwrite) as output, scaling.open(loading, batch_size) as workers:
        if html and html.exists() and not overwrite and not (len(output.journal) and is_ours(html)):
            raise VeridicalError(f"{html} already exists; add --overwrite, or choose another --html.")
        pending = [text for text in texts if text.key not in output.journal]
        records = workers.run(partial(check_all, settings=settings), pending, ordered=True)
        for record in with_progress(records, "Checking", len(texts), len(texts) - len(pending)):
            output.add(record)
        if html:
            write_text(html, page_of(output.journal.records(), texts), overwrite=True)
            if len(texts) > MOST_ON_A_PAGE:
                say(f"{html} shows the riskiest {MOST_ON_A_PAGE:,}.")
    conclude(len(texts) - len(output.errors), output.errors, out, earlier=len(texts) - len(pending))
