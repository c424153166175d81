"""`veridical ask` and `veridical demo`: one photo, one answer."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.options import AsJson, Generating, Loading, with_groups
from veridical.records import DEFAULT_PROMPT


@with_groups
def ask(
    image: Annotated[Path, typer.Argument(help="A photo.")],
    prompt: Annotated[str, typer.Argument(help="A question or a request.")] = DEFAULT_PROMPT,
    as_json: AsJson = False,
    trace: Annotated[bool, typer.Option("--trace", help="Print JSON with what each method did at each token.")] = False,
    *,
    loading: Loading,
    generating: Generating,
) -> None:
    """Describe a photo, or answer a question about it."""
    from veridical.cli.progress import say
    from veridical.files.photos import open_photo
    from veridical.report.terminal import printable

    open_photo(image, longest=1)  # a wrong name need not wait for the model
    keywords = generating.keywords()
    keywords["trace"] = trace
    vlm = loading.load()
    if as_json or trace:
        print(json.dumps(vlm.ask(image, prompt, **keywords).to_dict()))
        return
    stream = vlm.stream(image, prompt, **keywords)
    for piece in stream:
        print(printable(piece), end="", flush=True)
    print()
    if stream.answer.finish_reason == "length":
        say("The answer reached --max-tokens.")


@with_groups
def demo(*, loading: Loading, generating: Generating) -> None:
    """Describe a sample photo."""
    from skimage import data

    from veridical.report.terminal import printable

    keywords = generating.keywords()
    for piece in loading.load().stream(data.coffee(), **keywords):
        print(printable(piece), end="", flush=True)
    print()
