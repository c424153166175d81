"""Turns what users type into methods."""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass, replace
from functools import cache
from typing import Any, TypeAlias

from veridical import methods
from veridical.engine.method import Driver, Method
from veridical.errors import VeridicalError
from veridical.records import DEFAULT_METHOD

MethodChoice: TypeAlias = str | Method | Sequence[str | Method]
Settings: TypeAlias = Mapping[str, Any]  # by "METHOD.KEY"


@cache
def known_methods() -> dict[str, type[Method]]:
    names = [f"{methods.__name__}.{module.name}" for module in pkgutil.iter_modules(methods.__path__)]
    names.append("veridical.grounding.grounded")
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    return {m.name: m for m in members if isinstance(m, type) and issubclass(m, Method) and m.name}


def resolve(choice: MethodChoice = DEFAULT_METHOD, settings: Settings | None = None) -> tuple[Method, ...]:
    """`choice` is a method, names joined by "+", or a list of either."""
    by_method: dict[str, dict[str, Any]] = {}
    for name, value in (settings or {}).items():
        method, _, key = name.partition(".")
        if not key:
            raise VeridicalError(f"The setting '{name}' names no method; write it as METHOD.KEY, such as dlc.alpha.")
        by_method.setdefault(method.strip().lower(), {})[key.strip().replace("-", "_")] = value
    chosen = tuple(_make(part, by_method) for part in _parts(choice))
    names = [name_of(method) for method in chosen]
    if idle := sorted(set(by_method) - set(names)):
        raise VeridicalError(f"There is a setting for {idle[0]}, which is not in use; add it to the method.")
    if len(set(names)) < len(names):
        raise VeridicalError(f"'{'+'.join(names)}' names a method twice; name each once.")
    if len(drivers := [name_of(method) for method in chosen if isinstance(method, Driver)]) > 1:
        raise VeridicalError(f"{' and '.join(drivers)} each drive the token loop; choose one of them.")
    return chosen


def name_of(method: Method | type[Method]) -> str:
    return method.name or (method if isinstance(method, type) else type(method)).__name__.lower()


def describe(chosen: Iterable[Method]) -> dict[str, dict[str, Any]]:
    """Each method's effective settings, for a run's record."""
    return {name_of(method): asdict(method) if is_dataclass(method) else {} for method in chosen}


def _parts(choice: MethodChoice) -> list[str | Method]:
    if isinstance(choice, str):
        return [*choice.split("+")]
    return [choice] if isinstance(choice, Method) else [part for one in choice for part in _parts(one)]


def _make(part: str | Method, by_method: dict[str, dict[str, Any]]) -> Method:
    source: Any = part if isinstance(part, Method) else known_methods().get(part.strip().lower())
    if source is None:
        raise VeridicalError(f"Unknown method '{part}'; use {', '.join(sorted(known_methods()))}.")
    values = dict(by_method.get(name_of(source), {}))
    if (preset := values.pop("preset", None)) is not None:
        if preset not in source.presets:
            known = ", ".join(source.presets) or "none"
            raise VeridicalError(f"{name_of(source)} has no preset '{preset}'; its presets are: {known}.")
        values = source.presets[preset] | values
    if isinstance(source, type):
        return source(**values)
    return replace(source, **values) if values else source
