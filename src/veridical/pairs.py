"""Settings as people type them."""

from collections.abc import Iterable

from veridical.errors import VeridicalError


def parse_pairs(texts: Iterable[str], form: str) -> dict[str, str]:
    """Each KEY=VALUE that is not blank. `form` shows how to write one, should it lack its value."""
    pairs = [text.partition("=") for text in texts if text.strip()]
    for key, sign, _ in pairs:
        if not sign:
            raise VeridicalError(f"The setting '{key.strip()}' has no value; write it as {form}.")
    return {key.strip(): value for key, _, value in pairs}
