"""The methods that a request may choose, with the operator's settings as their defaults."""

from dataclasses import fields, is_dataclass
from typing import Literal, get_origin

from veridical.catalog import Settings, known_methods, name_of, resolve, resolve_each, split_setting
from veridical.engine.method import Method
from veridical.errors import VeridicalError

# These multiply a request's work or memory, and everyone shares the batch.
_CEILINGS = {"opera.beams": 16, "opera.candidates": 16, "opera.rollbacks": 30, "dlc.top_k": 200, "dlc.window": 64}


class Menu:
    """The first of `choices`, which have commas between them, is the default. A setting may be for any method."""

    def __init__(self, choices: str, settings: Settings) -> None:
        others = sorted({split_setting(name)[0] for name in settings} & set(known_methods()))
        made = list(resolve_each(",".join([choices, *others]), settings, {}).values())
        self.default = made[0]
        self._own = {name_of(method): method for chosen in reversed(made) for method in chosen}

    @property
    def names(self) -> list[str]:
        return sorted({*known_methods(), *self._own})

    def choose(self, choice: str | None, settings: Settings) -> tuple[Method, ...]:
        usual = self.default if choice is None else [self._named(name) for name in choice.split("+")]
        chosen = resolve(usual, settings, files=False)
        for before, after in zip(usual, chosen, strict=True):
            _check_changes(before, after)
        return chosen

    def _named(self, text: str) -> Method:
        name = text.strip().lower()
        if name not in self.names:
            raise VeridicalError(f"Unknown method '{text}'; use {', '.join(self.names)}, with any settings apart.")
        return self._own.get(name) or resolve(name, files=False)[0]


def _check_changes(before: Method, after: Method) -> None:
    if not is_dataclass(after):
        return
    for setting in fields(after):
        name, value = f"{name_of(after)}.{setting.name}", getattr(after, setting.name)
        if value == getattr(before, setting.name):
            continue
        if isinstance(value, str) and get_origin(setting.type) is not Literal:  # a preset can name a model
            raise VeridicalError(f"{name} cannot be set from here; leave it out, and any preset that sets it.")
        if name in _CEILINGS and value > _CEILINGS[name]:
            raise VeridicalError(f"{name} is {value}, and a request's limit is {_CEILINGS[name]}; lower it.")
