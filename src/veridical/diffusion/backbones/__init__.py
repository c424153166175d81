"""Model families. A new one is a file with a `load` function, named after its checkpoints' `model_type`."""

import pkgutil
from importlib import import_module

from transformers import PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from veridical.diffusion.backbones.base import Backbone
from veridical.errors import VeridicalError
from veridical.models.checkpoints import loading
from veridical.models.hardware import choose_device, choose_dtype


def load_backbone(name: str, device: str = "auto", dtype: str = "auto") -> Backbone:
    place = choose_device(device)
    precision = choose_dtype(dtype, place)
    with loading(name):
        config, _ = PreTrainedConfig.get_config_dict(name)
        model_type = config.get("model_type")
        family = _family_of(str(model_type))
        if family is None or config.get("is_encoder_decoder"):
            raise VeridicalError(
                f"'{name}' is no diffusion model (its type is {model_type}); "
                "use LLaDA, Dream, DiffusionGemma or a masked language model."
            )
        return import_module(f"{__name__}.{family}").load(name, config, precision, place)


def _family_of(model_type: str) -> str | None:
    own = model_type.lower().replace("-", "_")
    if own in (module.name for module in pkgutil.iter_modules(__path__)):
        return own
    return "masked" if model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES else None
