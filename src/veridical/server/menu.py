"""The methods that a request may choose, with the operator's settings as their defaults."""

from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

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
        for name, value in settings.items():  # before `resolve`, which would read a file that a setting names
            _refuse_free_text(usual, name, value)
        chosen = resolve(usual, settings)
        for before, after in zip(usual, chosen, strict=True):
            _refuse_excess(before, after)
        return chosen

    def _named(self, text: str) -> Method:
        name = text.strip().lower()
        if name not in self.names:
            raise VeridicalError(f"Unknown method '{text}'; use {', '.join(self.names)}, with any settings apart.")
        return self._own.get(name) or resolve(name)[0]


def _refuse_free_text(methods: Sequence[Method], name: str, value: Any) -> None:
    """Text could name a file or a model. So could a preset's."""
    owner, key = split_setting(name)
    for method in (method for method in methods if name_of(method) == owner):
        kinds = get_type_hints(type(method))
        for changed in method.presets.get(value, ()) if key == "preset" else [key]:
            if changed in kinds and not _is_closed(kinds[changed]):
                raise VeridicalError(
                    f"{owner}.{changed} cannot be set from here; leave it out, and any preset that sets it."
                )


def _is_closed(kind: Any) -> bool:
    if get_origin(kind) is Literal or kind in (bool, int, float, NoneType):
        return True
    return get_origin(kind) in (Union, UnionType) and all(map(_is_closed, get_args(kind)))


def _refuse_excess(before: Method, after: Method) -> None:
    for name, most in _CEILINGS.items():
        owner, key = split_setting(name)
        if name_of(after) == owner and (value := getattr(after, key, 0)) > max(most, getattr(before, key, 0)):
            raise VeridicalError(f"{name} is {value}, and a request's limit is {most}; lower it.")
