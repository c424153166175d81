"""The errors that a user can cause and fix."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class VeridicalError(Exception):
    """A mistake in the input. The message is one line that names the cause and the fix."""


class ImageError(VeridicalError):
    """One image cannot be read. A job over many images records it and goes on."""


class PromptTooLongError(VeridicalError):
    """A prompt does not fit the model's context."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def first_fault(error: "ValidationError") -> str:
    """The field that pydantic refused, and why."""
    fault = error.errors()[0]
    where, why = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"{where}: {why}" if where else why
