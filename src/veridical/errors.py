"""The errors that a user can cause and fix."""


class VeridicalError(Exception):
    """A mistake in the input. The message is one line that names the cause and the fix."""


class ImageError(VeridicalError):
    """One image cannot be read. A job over many images records it and goes on."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
