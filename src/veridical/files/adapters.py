"""What an adapter's folder says about itself: its base model, and the form in which it replies."""

import json
import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator

from veridical.errors import VeridicalError, first_fault
from veridical.files.atomic import write_text
from veridical.files.tables import read_json
from veridical.records import DEFAULT_MODEL

FORM_FILE = "veridical.json"
CONFIG_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"
PHASES = "phases"  # a folder with the adapter as it stood after each
_HEADER = {"format": "veridical-reply-form", "version": 1}


class ReplyForm(BaseModel, frozen=True):
    """A reply is reasoning and then an answer: JSON whose last field is the answer, or text with a fixed opening."""

    prompt: str  # "{question}" stands for the user's text
    detail: str = "auto"
    image_options: dict[str, Any] = {}  # what that detail asks of the stock image processor, for the usual photo
    json_schema: dict[str, Any] | None = None
    answer_field: str = "answer"
    opening: str | None = None  # a regular expression for all that precedes the answer; its named groups are shown
    closing: str = ""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.json_schema is None) == (self.opening is None):
            raise ValueError("it needs either a json_schema or an opening")
        if self.json_schema and list(self.json_schema.get("properties", ()))[-1:] != [self.answer_field]:
            raise ValueError(f"{self.answer_field} is not the last field of its schema")
        return self

    def asking(self, question: str) -> str:
        return self.prompt.replace("{question}", question)

    def write(self, folder: Path) -> None:
        write_text(folder / FORM_FILE, json.dumps(_HEADER | self.model_dump(), indent=2) + "\n", overwrite=True)


def read_form(folder: str | Path) -> ReplyForm | None:
    """None for a model or an adapter that replies in free text."""
    if not (path := Path(folder) / FORM_FILE).is_file():
        return None
    stored = read_json(path)
    if not isinstance(stored, dict) or not _HEADER.items() <= stored.items():
        raise VeridicalError(f"{path} is not a reply form of version {_HEADER['version']}; upgrade Veridical.")
    try:
        return ReplyForm(**stored)
    except ValidationError as error:
        raise VeridicalError(f"{path} is damaged ({first_fault(error)}); copy the folder again.") from None


def model_for(model: str | os.PathLike[str] | None, adapter: str | os.PathLike[str] | None) -> str:
    """The model that was named, else the adapter's, else the default."""
    base = _base_model(Path(adapter)) if adapter else None
    return os.fspath(model or base or DEFAULT_MODEL)


def lasting_name(model: str) -> str:
    """The same from any working directory."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def _base_model(adapter: Path) -> str | None:
    for name in (CONFIG_FILE, WEIGHTS_FILE):
        if not (adapter / name).is_file():
            raise VeridicalError(f"{adapter} has no {name}; give the folder of a finished LoRA adapter.")
    return read_json(adapter / CONFIG_FILE).get("base_model_name_or_path")
