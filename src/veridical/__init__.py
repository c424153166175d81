"""Makes open models invent less, and shows what is left to doubt."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veridical.api import VLM as VLM
    from veridical.api import check as check
    from veridical.api import load as load
    from veridical.api import wrap as wrap
    from veridical.engine.edits import Edit as Edit
    from veridical.engine.edits import Keys as Keys
    from veridical.engine.method import Driver as Driver
    from veridical.engine.method import Method as Method
    from veridical.engine.method import Steering as Steering
    from veridical.engine.method import Step as Step
    from veridical.engine.row import Row as Row
    from veridical.errors import VeridicalError as VeridicalError
    from veridical.grounding.grounded import Grounded as Grounded
    from veridical.methods.contrast import Contrast as Contrast
    from veridical.methods.crg import CRG as CRG
    from veridical.methods.dlc import DLC as DLC
    from veridical.methods.dlc_processor import DLCLogitsProcessor as DLCLogitsProcessor
    from veridical.methods.icd import ICD as ICD
    from veridical.methods.m3id import M3ID as M3ID
    from veridical.methods.opera import OPERA as OPERA
    from veridical.methods.pai import PAI as PAI
    from veridical.methods.plain import Plain as Plain
    from veridical.methods.settings import settings as settings
    from veridical.methods.sid import SID as SID
    from veridical.methods.vcd import VCD as VCD
    from veridical.methods.vti import VTI as VTI
    from veridical.models.prompt import Turn as Turn
    from veridical.records import Answer as Answer
    from veridical.records import Claim as Claim
    from veridical.records import Failure as Failure

# Names load on first use, so that commands with no model never import torch.
_HOMES = {
    "api": ("VLM", "check", "load", "wrap"),
    "engine.edits": ("Edit", "Keys"),
    "engine.method": ("Driver", "Method", "Steering", "Step"),
    "engine.row": ("Row",),
    "errors": ("VeridicalError",),
    "methods.contrast": ("Contrast",),
    "grounding.grounded": ("Grounded",),
    "methods.crg": ("CRG",),
    "methods.dlc": ("DLC",),
    "methods.dlc_processor": ("DLCLogitsProcessor",),
    "methods.icd": ("ICD",),
    "methods.m3id": ("M3ID",),
    "methods.opera": ("OPERA",),
    "methods.pai": ("PAI",),
    "methods.plain": ("Plain",),
    "methods.settings": ("settings",),
    "methods.sid": ("SID",),
    "methods.vcd": ("VCD",),
    "methods.vti": ("VTI",),
    "models.prompt": ("Turn",),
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
