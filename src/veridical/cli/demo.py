"""`veridical demo`: a sample photo described twice, side by side."""

from dataclasses import replace

from veridical.cli.options import Generating, Loading, with_groups
from veridical.records import DEFAULT_PROMPT


@with_groups
def demo(*, loading: Loading, generating: Generating) -> None:
    """Describe a sample photo, plainly and grounded."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text
    from skimage import data

    from veridical.api import make_options
    from veridical.report.terminal import doubts, marked

    # At strictness 0 the model's own words are marked, and none is changed.
    unrepaired = replace(generating, method="grounded", settings=[*_for_grounded(generating), "grounded.strictness=0"])
    both = [make_options(**one.keywords()) for one in (unrepaired, generating)]
    with Console(stderr=True).status("Describing a photo of a cup of coffee"):
        vlm = loading.load()
        photo = vlm.open(data.coffee())
        answers = list(vlm.scheduler.map(vlm.request(photo, DEFAULT_PROMPT, options) for options in both))
    table = Table(expand=True, show_lines=True)
    for title in ("plain", generating.method):
        table.add_column(Text(title), ratio=1)
    table.add_row(*map(marked, answers))
    table.add_row(*map(doubts, answers))
    Console().print(table)


def _for_grounded(generating: Generating) -> list[str]:
    return [setting for setting in generating.settings or () if setting.startswith("grounded.")]
