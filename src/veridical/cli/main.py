"""The `veridical` command. Each verb imports its heavy modules when it runs, so that `--help` is instant."""

import sys

import typer

from veridical.cli import ask, caption, check, data, demo, diffusion, directions, evaluate, scaffold, score, serve, tune
from veridical.cli.scaling import WithBareRay
from veridical.errors import VeridicalError

app = typer.Typer(
    help="Makes open models invent less, and shows what is left to doubt.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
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


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a pipe's encoding may lack a letter
    try:
        app()
    except (VeridicalError, OSError) as error:
        from veridical.cli.progress import say

        say(f"veridical: {error}")
        sys.exit(2)
