"""One file for each witness. Its `testify(row, sight, claims)` gives some named scores for each claim.

A new file here is found by itself; its scores count once the rule has been fitted again.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache

from veridical.engine.row import Row
from veridical.engine.spans import Flow
from veridical.grounding.language import Assertion
from veridical.grounding.sight import Sight

Witness = Callable[[Row, Sight, Sequence[Assertion]], Flow[list[dict[str, float]]]]


@cache
def witnesses() -> list[Witness]:
    return [importlib.import_module(f"{__name__}.{module.name}").testify for module in pkgutil.iter_modules(__path__)]
