"""Progress on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

import typer

from veridical.report.terminal import printable

T = TypeVar("T")


def with_progress(items: Iterable[T], label: str, total: int | None, done: int = 0) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, speed_estimate_period=600) as bar:
        task = bar.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def conclude(done: int, errors: list[str], out: object) -> None:
    """The summary of a job over many items. The exit status is 1 if any of them failed."""
    for error in errors[:5]:
        say(error)
    say(f"{done} done, in {out}." + (f" {len(errors)} failed; the same command tries them again." if errors else ""))
    if errors:
        raise typer.Exit(1)
