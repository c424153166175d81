"""`veridical ask`: one photo, one answer."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.options import AsJson, Generating, Loading, Overwrite, with_groups
from veridical.cli.showing import Html, check_inputs, write_page
from veridical.records import DEFAULT_PROMPT


@with_groups
def ask(
    image: Annotated[Path, typer.Argument(help="A photo.")],
    prompt: Annotated[str, typer.Argument(help="A question or a request.")] = DEFAULT_PROMPT,
    as_json: AsJson = False,
    html: Html = None,
    overwrite: Overwrite = False,
    trace: Annotated[bool, typer.Option("--trace", help="Print JSON with what each method did at each token.")] = False,
    reasoning: Annotated[
        bool, typer.Option("--reasoning", help="Also show an adapter's entities, graph and steps.")
    ] = False,
    *,
    loading: Loading,
    generating: Generating,
) -> None:
    """Describe a photo, or answer a question about it."""
    from rich.console import Console

    from veridical.cli.progress import say
    from veridical.report.terminal import doubts, printable, reasoning_lines

    check_inputs(image, html, overwrite)
    keywords = generating.keywords()
    keywords["trace"] = trace
    vlm = loading.load()
    if as_json or trace:
        answer = vlm.ask(image, prompt, **keywords)
        print(json.dumps(answer.to_dict()))
    else:
        stream = vlm.stream(image, prompt, **keywords)
        for piece in stream:
            print(printable(piece), end="", flush=True)
        print(flush=True)
        answer = stream.answer
        if reasoning:
            print("", *reasoning_lines(answer), sep="\n")
        if answer.claims or answer.removed:
            Console(stderr=True, soft_wrap=True).print("", doubts(answer), sep="\n")
        if answer.finish_reason == "length":
            say("The answer reached --max-tokens.")
    write_page(html, answer, image, overwrite)
