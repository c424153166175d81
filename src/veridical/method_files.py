"""The files that may stand where a method's name does: a user's own Python, and what `tune` wrote."""

import importlib.util
import sys
import traceback
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from veridical.engine.method import Method
from veridical.errors import VeridicalError, first_line
from veridical.files.atomic import digest
from veridical.files.tables import read_json

TUNED_HEADER = {"format": "veridical-tuned", "version": 1}
_MODULE_PREFIX = "veridical_own_"


def load_class(path: Path, name: str) -> type[Method]:
    """Runs the file, as Python's `import` would."""
    if not path.is_file():
        raise VeridicalError(f"There is no file {path}; check the path before ':{name}'.")
    module = _run(path.resolve(), digest(path))
    found = {key: value for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, Method)}
    if name not in found:
        own = ", ".join(key for key, value in found.items() if value.__module__ == module.__name__) or "none"
        raise VeridicalError(f"{path} has no subclass of veridical.Method named '{name}'; its methods are: {own}.")
    return found[name]


def source_of(kind: type[Method]) -> tuple[str, str] | None:
    """For a class that `load_class` gave, its name from any working directory and the digest of its code."""
    if not kind.__module__.startswith(_MODULE_PREFIX):
        return None
    return f"{sys.modules[kind.__module__].__file__}:{kind.__name__}", kind.__module__.removeprefix(_MODULE_PREFIX)


def read_tuned(path: Path) -> Mapping[str, Mapping[str, Any]]:
    """The settings of each method, by the name that loads it."""
    tuned = read_json(path)
    methods = tuned.get("methods") if isinstance(tuned, dict) and TUNED_HEADER.items() <= tuned.items() else None
    if not isinstance(methods, dict) or not methods or not all(isinstance(one, dict) for one in methods.values()):
        raise VeridicalError(
            f"{path} holds no tuned method in format {TUNED_HEADER['version']}; make one with `veridical tune`."
        )
    if "crg" in methods:  # a file with no `lead` was tuned with every token gated
        methods["crg"].setdefault("lead", None)
    return methods


@cache
def _run(path: Path, code_digest: str) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(_MODULE_PREFIX + code_digest, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # dataclasses look their module up
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # cached bytecode could be older than the digest
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise VeridicalError(f"{place}: {type(error).__name__}: {first_line(error)}; repair the file.") from error
    return module
