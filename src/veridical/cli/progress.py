"""Progress on standard error."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import TYPE_CHECKING, TypeVar

import typer

from veridical.report.terminal import printable

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_STEPS_IN_A_LINE = 25


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False, speed_estimate_period=600)


@contextmanager
def training_progress(label: str) -> Iterator[Callable[[int, int, float], None]]:
    """Gives a function of the step, the number of steps and the loss. A log file gets a line now and then."""
    with _bar() as bar:
        task, recent = bar.add_task(label, total=None), deque[float](maxlen=_STEPS_IN_A_LINE)

        def report(step: int, steps: int, loss: float) -> None:
            recent.append(loss)
            description = f"{label}, loss {fmean(recent):.3f}"
            bar.update(task, completed=step, total=steps, description=description)
            if step % _STEPS_IN_A_LINE == 0 and not bar.console.is_terminal:
                say(f"{description}, step {step} of {steps}")

        yield report


def with_progress(items: Iterable[T], label: str, total: int | None, done: int = 0) -> Iterator[T]:
    with _bar() as bar:
        task = bar.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def conclude(done: int, errors: list[str], out: object, unit: str = "", earlier: int = 0) -> None:
    """The summary of a job over many items. The exit status is 1 if any of them failed."""
    for error in errors[:5]:
        say(error)
    resumed = f" {earlier} of them were there already." if earlier else ""
    failed = f" {len(errors)} failed; the same command tries them again." if errors else ""
    say(f"{done} {unit}done, in {out}.{resumed}{failed}")
    if errors:
        raise typer.Exit(1)
