"""How the papers ran their tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from veridical.errors import VeridicalError
from veridical.records import DEFAULT_PROMPT


@dataclass(frozen=True)
class Protocol:
    """None leaves the matter to the benchmark. `prompt` and `images` apply where a benchmark only asks for captions."""

    prompt: str | None = None
    images: int | None = None
    max_tokens: int | None = None
    yes_no_tokens: int | None = None
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by method


PROTOCOLS = {
    "dlc": Protocol(DEFAULT_PROMPT, 500, 512, 10, temperature=1.0, seed=42, settings={"dlc": {"preset": "paper"}}),
    # Its paper names no prompt and no images, so it takes the other's.
    "crg": Protocol(DEFAULT_PROMPT, 500, 512, seed=42, settings={"crg": {"lead": "none"}}),
}


def find_protocol(name: str | None) -> Protocol:
    if name is not None and name.lower() not in PROTOCOLS:
        raise VeridicalError(f"there is no protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name.lower()] if name else Protocol()
