"""Makes a class into a method's settings: frozen, typed, and checked when it is made."""

import functools
from dataclasses import fields
from types import NoneType
from typing import Any, TypeVar, dataclass_transform, get_args

import pydantic

from veridical.errors import VeridicalError

C = TypeVar("C", bound=type)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: C) -> C:
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)
    validate = made.__init__

    @functools.wraps(validate)
    def __init__(self: Any, **values: Any) -> None:
        try:
            validate(self, **{key: None if _is_none(cls, key, value) else value for key, value in values.items()})
        except pydantic.ValidationError as error:
            raise VeridicalError(_explain(made, error.errors()[0])) from None

    made.__init__ = __init__
    return made


def _is_none(cls: Any, key: str, value: Any) -> bool:
    """A command line has only text."""
    optional = any(field.name == key and NoneType in get_args(field.type) for field in fields(cls))
    return optional and isinstance(value, str) and value.lower() == "none"


def _explain(cls: Any, fault: Any) -> str:
    name = cls.name or cls.__name__
    if fault["type"] == "unexpected_keyword_argument":
        known = ", ".join(field.name for field in fields(cls)) or "none"
        return f"{name} has no setting '{fault['loc'][0]}'; its settings are: {known}."
    if fault["type"] == "missing":
        return f"{name} needs a setting; add --set {name}.{fault['loc'][0]}=VALUE."
    return f"{'.'.join([name, *map(str, fault['loc'][:1])])} cannot be {fault['input']!r}: {fault['msg'].lower()}."
