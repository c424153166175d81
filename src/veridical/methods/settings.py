"""Makes a class into a method's settings: frozen, typed, and checked when it is made."""

import functools
from dataclasses import fields
from typing import Any, TypeVar, dataclass_transform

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
            validate(self, **values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            key = str(fault["loc"][0]) if fault["loc"] else ""
            if not (isinstance(values.get(key), str) and values[key].lower() == "none"):
                raise VeridicalError(_explain(made, fault)) from None
            __init__(self, **values | {key: None})  # a command line has only text

    made.__init__ = __init__
    return made


def _explain(cls: Any, fault: Any) -> str:
    name = cls.name or cls.__name__
    if fault["type"] == "unexpected_keyword_argument":
        known = ", ".join(field.name for field in fields(cls)) or "none"
        return f"{name} has no setting '{fault['loc'][0]}'; its settings are: {known}."
    if fault["type"] == "missing":
        return f"{name} needs a setting; add --set {name}.{fault['loc'][0]}=VALUE."
    return f"{'.'.join([name, *map(str, fault['loc'][:1])])} cannot be {fault['input']!r}: {fault['msg'].lower()}."
