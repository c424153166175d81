"""One file for each witness. Its `testify(row, sight, claims)` gives some named scores for each claim.

It is a plain function, or a generator if it needs the engine.
A slow witness names that function `look_closer`, and is asked only about things that the others leave unsure.
A new file here is found by itself; its scores count once the rule has been fitted again.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.grounding.language import Assertion
from veridical.grounding.sight import Sight

Testimonies = list[dict[str, float]]
Witness = Callable[[Row, Sight, Sequence[Assertion]], Flow[Testimonies] | Testimonies]
Stage = Literal["testify", "look_closer"]


@cache
def witnesses(stage: Stage) -> list[Witness]:
    modules = (importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [getattr(module, stage) for module in modules if hasattr(module, stage)]
