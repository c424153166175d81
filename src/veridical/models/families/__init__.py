"""One file for each family of vision-language models. A subclass of `Family` in this folder is found by itself."""

import importlib
import pkgutil

from veridical.models.families.common import Family


def family_of(model_type: str) -> type[Family]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return next((family for family in Family.__subclasses__() if model_type in family.model_types), Family)
