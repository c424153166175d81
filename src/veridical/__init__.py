"""Makes open models invent less, and shows what is left to doubt."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veridical.api import VLM as VLM
    from veridical.api import load as load
    from veridical.api import wrap as wrap
    from veridical.engine.edits import Edit as Edit
    from veridical.engine.method import Method as Method
    from veridical.engine.method import Steering as Steering
    from veridical.engine.method import Step as Step
    from veridical.errors import VeridicalError as VeridicalError
    from veridical.methods.crg import CRG as CRG
    from veridical.methods.dlc import DLC as DLC
    from veridical.methods.dlc_processor import DLCLogitsProcessor as DLCLogitsProcessor
    from veridical.methods.plain import Plain as Plain
    from veridical.methods.settings import settings as settings
    from veridical.records import Answer as Answer
    from veridical.records import Claim as Claim
    from veridical.records import Failure as Failure

# Names load on first use, so that commands with no model never import torch.
_HOMES = {
    "api": ("VLM", "load", "wrap"),
    "engine.edits": ("Edit",),
    "engine.method": ("Method", "Steering", "Step"),
    "errors": ("VeridicalError",),
    "methods.crg": ("CRG",),
    "methods.dlc": ("DLC",),
    "methods.dlc_processor": ("DLCLogitsProcessor",),
    "methods.plain": ("Plain",),
    "methods.settings": ("settings",),
    "records": ("Answer", "Claim", "Failure"),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module 'veridical' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
