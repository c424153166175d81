"""The one record that `--json`, `caption`, `check` and the server share."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT_VERSION = 1
DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
DOUBTED = 0.5  # a claim is supported if its risk is lower
DEFAULT_METHOD = "grounded"
DEFAULT_PROMPT = "Please describe this image in detail."

FinishReason = Literal["stop", "length"]
Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels of the upright photo


@dataclass(frozen=True)
class Claim:
    """Something that `text[start:end]` asserts. `risk` and `supported` are None where no witness can judge it."""

    text: str
    start: int
    end: int
    kind: str
    risk: float | None = None
    supported: bool | None = None
    box: Box | None = None


@dataclass(frozen=True)
class Removal:
    """Text that was taken out of an answer, and the claim that caused it."""

    text: str
    because: str
    risk: float | None


@dataclass(frozen=True)
class TokenChance:
    token: int
    logprob: float
    rivals: dict[int, float]  # the likeliest tokens at its place


@dataclass(frozen=True)
class Usage:
    """The tokens that are not in the text."""

    prompt: int = 0
    reasoning: int = 0


@dataclass(frozen=True)
class Answer:
    """A text about an image. `risk` is the chance that it holds any false claim."""

    image: str | None
    text: str
    finish_reason: FinishReason | None = None
    tokens: int = 0
    seconds: float = 0.0
    risk: float | None = None
    claims: list[Claim] = field(default_factory=list)
    removed: list[Removal] = field(default_factory=list)
    trace: list[dict[str, Any]] | None = None
    reasoning: dict[str, Any] | None = None  # what an adapter worked out before it answered
    # Not part of the stored record:
    usage: Usage = field(default=Usage(), compare=False, repr=False)
    chances: list[TokenChance] | None = field(default=None, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        unstored = ["usage", "chances", *(name for name in ("trace", "reasoning") if getattr(self, name) is None)]
        return {name: value for name, value in asdict(self).items() if name not in unstored}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Answer":
        known = {name: record[name] for name in cls.__dataclass_fields__ if name in record}
        known["claims"] = [Claim(**{**c, "box": c["box"] and tuple(c["box"])}) for c in record.get("claims", [])]
        known["removed"] = [Removal(**removal) for removal in record.get("removed", [])]
        return cls(**known)


@dataclass(frozen=True)
class Failure:
    """Stands in for the answer about an image that could not be handled."""

    image: str | None
    error: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
