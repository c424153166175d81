"""Turns what users type into methods."""

import importlib
import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from veridical import methods
from veridical.engine.method import Driver, Method
from veridical.errors import VeridicalError
from veridical.files.atomic import digest
from veridical.method_files import load_class, read_tuned, source_of
from veridical.pairs import parse_pairs
from veridical.records import DEFAULT_METHOD

MethodChoice: TypeAlias = str | Method | Sequence[str | Method]
Settings: TypeAlias = Mapping[str, Any]  # by "METHOD.KEY"
ByMethod: TypeAlias = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class _Part:
    source: Any  # a method, or its class
    stored: Mapping[str, Any] = field(default_factory=dict)  # from a tuned file; other settings override these
    inline: Mapping[str, Any] = field(default_factory=dict)  # from brackets; these override all others


@cache
def known_methods() -> dict[str, type[Method]]:
    names = [f"{methods.__name__}.{module.name}" for module in pkgutil.iter_modules(methods.__path__)]
    names.append("veridical.grounding.grounded")
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    return {m.name: m for m in members if isinstance(m, type) and issubclass(m, Method) and m.name}


def resolve(choice: MethodChoice = DEFAULT_METHOD, settings: Settings | None = None) -> tuple[Method, ...]:
    """`choice` is a method, names joined by "+", or a list of either.

    A name may be `my_file.py:MyMethod` or `tuned.json`, and may carry settings, as in `crg(sets=A,k=5)`.
    """
    by_method = _by_method(settings or {})
    chosen = tuple(_make(part, by_method, {}) for part in _parts(choice))
    names = [name_of(method) for method in chosen]
    _refuse_idle(by_method, names)
    if len(set(names)) < len(names):
        raise VeridicalError(f"'{'+'.join(names)}' names a method twice; name each once.")
    if len(drivers := [name_of(method) for method in chosen if isinstance(method, Driver)]) > 1:
        raise VeridicalError(f"{' and '.join(drivers)} each drive the token loop; choose one of them.")
    return chosen


def resolve_each(choices: str, settings: Settings, defaults: ByMethod) -> dict[str, tuple[Method, ...]]:
    """Choices with commas between them, by their text. A setting reaches each one that uses its method.

    `defaults` holds settings by method, which all others override.
    """
    parts = {choice: list(_parts(choice)) for choice in _split(choices, ",")}
    by_method = _by_method(settings)
    _refuse_idle(by_method, (name_of(part.source) for own in parts.values() for part in own))
    return {choice: resolve([_make(part, by_method, defaults) for part in own]) for choice, own in parts.items()}


def settings_named(choice: str, settings: Settings) -> set[tuple[str, str]]:
    """The method and key of each setting that was typed, in brackets or apart."""
    inline = {(name_of(part.source), key) for part in _parts(choice) for key in part.inline}
    return inline | set(map(split_setting, settings))


def split_setting(name: str) -> tuple[str, str]:
    method, _, key = name.partition(".")
    if not key:
        raise VeridicalError(f"The setting '{name}' names no method; write it as METHOD.KEY, such as dlc.alpha.")
    return method.strip().lower(), _key(key)


def name_of(method: Method | type[Method]) -> str:
    return (method.name or (method if isinstance(method, type) else type(method)).__name__).lower()


def portable(chosen: Iterable[Method]) -> dict[str, dict[str, Any]]:
    """Each method's effective settings, by the name that loads it from any working directory."""
    return {(source_of(type(method)) or [name_of(method)])[0]: _values(method) for method in chosen}


def describe(chosen: Iterable[Method]) -> dict[str, dict[str, Any]]:
    """Each method's effective settings, for a run's record. Digests tell when a file has changed under its name."""
    described = {}
    for method in chosen:
        paths = {key: value for key, value in vars(method).items() if isinstance(value, Path) and value.is_file()}
        digests = {f"{key}_sha256": digest(path) for key, path in paths.items()}
        if source := source_of(type(method)):
            digests["code_sha256"] = source[1]
        described[name_of(method)] = _values(method) | digests
    return described


def _values(method: Method) -> dict[str, Any]:
    values: dict[str, Any] = asdict(method) if is_dataclass(method) else {}
    return {key: str(value.resolve()) if isinstance(value, Path) else value for key, value in values.items()}


def _by_method(settings: Settings) -> dict[str, dict[str, Any]]:
    by_method: dict[str, dict[str, Any]] = {}
    for name, value in settings.items():
        method, key = split_setting(name)
        by_method.setdefault(method, {})[key] = value
    return by_method


def _refuse_idle(wanted: Iterable[str], used: Iterable[str]) -> None:
    names = set(used)
    if idle := sorted(set(wanted) - names):
        used_names = " or ".join(sorted(names))
        raise VeridicalError(
            f"There is a setting for {idle[0]}, which is not in use; add it to the method, or name {used_names}."
        )


def _key(text: str) -> str:
    return text.strip().replace("-", "_")


def _split(text: str, separator: str) -> list[str]:
    """Except between brackets."""
    return [part.strip() for part in re.split(rf"[{separator}](?![^()]*\))", text)]


def _parts(choice: MethodChoice) -> Iterator[_Part]:
    if isinstance(choice, Method):
        yield _Part(choice)
    elif isinstance(choice, str):
        for text in _split(choice, "+"):
            yield from _read(text)
    else:
        for one in choice:
            yield from _parts(one)


def _read(text: str) -> list[_Part]:
    name, _, listed = text[:-1].rpartition("(") if "(" in text and text.endswith(")") else (text, "", "")
    pairs = parse_pairs(listed.split(","), "NAME(KEY=VALUE,KEY=VALUE)")
    inline = {_key(key): value.strip() for key, value in pairs.items()}
    name = name.strip()
    stored = read_tuned(Path(name)) if name.lower().endswith(".json") else {name: {}}
    return [_Part(_class(each), values, inline) for each, values in stored.items()]


def _class(name: str) -> type[Method]:
    if own := re.fullmatch(r"(.+\.py):(\w+)", name):
        return load_class(Path(own[1]).expanduser(), own[2])
    if name.lower() not in known_methods():
        choices = [*sorted(known_methods()), "FILE.py:CLASS", "TUNED.json"]
        raise VeridicalError(f"Unknown method '{name}'; use {', '.join(choices)}.")
    return known_methods()[name.lower()]


def _make(part: _Part, by_method: ByMethod, defaults: ByMethod) -> Method:
    source, name = part.source, name_of(part.source)
    values: dict[str, Any] = {}
    for given in map(dict, (defaults.get(name, {}), part.stored, by_method.get(name, {}), part.inline)):
        if (preset := given.pop("preset", None)) is not None and preset not in source.presets:
            known = ", ".join(source.presets) or "none"
            raise VeridicalError(f"{name} has no preset '{preset}'; its presets are: {known}.")
        values |= source.presets.get(preset, {}) | given
    if values and not is_dataclass(part.source):
        raise VeridicalError(f"{name} has no settings; give it fields, and put @veridical.settings above its class.")
    if isinstance(source, type):
        return source(**values)
    return replace(source, **values) if values else source
