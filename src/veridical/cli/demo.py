"""`veridical demo`: two requests about a sample photo, answered plainly and grounded, side by side."""

from dataclasses import dataclass, replace
from typing import Annotated

import typer

from veridical.cli.options import Generating, Loading, with_groups
from veridical.records import DEFAULT_PROMPT

_PROMPTS = ("What colour is the dog?", DEFAULT_PROMPT)


@dataclass
class Briefly(Generating):
    max_tokens: Annotated[int, typer.Option(help="The longest answer.")] = 160


@with_groups
def demo(*, loading: Loading, generating: Briefly) -> None:
    """Describe a sample photo, plainly and grounded."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text
    from skimage import data

    from veridical.report.terminal import doubts, marked

    # At strictness 0 the model's own words are marked, and none is changed.
    own = [setting for setting in generating.settings or () if setting.startswith("grounded.")]
    unrepaired = replace(generating, method="grounded", settings=[*own, "grounded.strictness=0"])
    both = [unrepaired.keywords(), generating.keywords()]
    vlm, console = loading.load(), Console()
    photo = vlm.open(data.coffee())
    for prompt in _PROMPTS:
        with Console(stderr=True).status(prompt):
            answers = [vlm.ask(photo, prompt, **keywords) for keywords in both]
        table = Table(title=f"A photo of a cup of coffee. {prompt}", expand=True, show_lines=True)
        for title in ("plain", generating.method):
            table.add_column(Text(title), ratio=1)
        table.add_row(*map(marked, answers))
        table.add_row(*map(doubts, answers))
        console.print(table)
