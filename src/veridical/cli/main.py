"""The `veridical` command. Each verb imports its heavy modules when it runs, so that `--help` is instant."""

import io
import sys
from typing import Annotated

import typer

from veridical.cli import ask, caption, check, data, demo, diffusion, directions, evaluate, scaffold, score, serve, tune
from veridical.cli.scaling import WithBareRay
from veridical.errors import VeridicalError

app = typer.Typer(
    help="Makes open models invent less, and shows what is left to doubt.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(ask.ask)
app.command(cls=WithBareRay)(caption.caption)
app.command(cls=WithBareRay)(check.check)
app.command()(serve.serve)
app.command("eval", cls=WithBareRay)(evaluate.evaluate)
app.command()(score.score)
app.command()(tune.tune)
app.command()(directions.directions)
app.add_typer(data.app, name="data")
app.add_typer(diffusion.app, name="diffusion")
app.add_typer(scaffold.app, name="scaffold")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"veridical {version('veridical')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack a letter
    try:
        app()
    except (VeridicalError, OSError) as error:
        from veridical.cli.progress import say

        say(f"veridical: {error}")
        sys.exit(2)
