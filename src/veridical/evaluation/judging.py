"""What the judged benchmarks share: asking the judge, and accounting for the calls that failed."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console
from rich.progress import track

from veridical.errors import VeridicalError

if TYPE_CHECKING:
    from veridical.chat import Chat, Question

Rating = TypeVar("Rating")


def ask_judge(
    judge: "Chat", questions: Iterable["Question"], count: int, parse: Callable[[str], Rating | None]
) -> tuple[list[Rating | None], list[str]]:
    """A rating for each question, None where there is none, and notes for the report."""
    console = Console(stderr=True)
    pending = judge.ask_all(questions, lambda reply: parse(reply) is not None)
    replies = list(track(pending, "judging", count, console=console, transient=True, disable=not console.is_terminal))
    errors = [reply.error for reply in replies if reply.text is None]
    if len(errors) == len(replies):
        raise VeridicalError(f"the judge gave no usable reply ({errors[0]}); check --judge and --judge-url")
    notes = [f"Judged by {judge.model}; figures compare only with those of the same judge."]
    if errors:
        notes.append(f"Judge's replies that failed, and were not scored: {len(errors)} of {count} ({errors[0]}).")
    return [None if reply.text is None else parse(reply.text) for reply in replies], notes
