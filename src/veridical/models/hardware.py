"""Picks the device and dtype that are fastest on the hardware at hand."""

from functools import cache

import psutil
import torch
from threadpoolctl import ThreadpoolController

from veridical.errors import VeridicalError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise VeridicalError(f"The device '{name}' is not available here; use auto, cpu, cuda or mps.") from error


def choose_dtype(name: str | torch.dtype, device: torch.device) -> torch.dtype:
    if isinstance(name, torch.dtype):
        return name
    if name in DTYPES:
        return DTYPES[name]
    if name != "auto":
        raise VeridicalError(f"Unknown dtype '{name}'; use auto, {', '.join(DTYPES)}.")
    if device.type == "cpu":
        return torch.bfloat16 if cpu_multiplies_bfloat16() else torch.float32
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.float16
    return torch.bfloat16


def cpu_multiplies_bfloat16() -> bool:
    """Whether the CPU has bfloat16 arithmetic. Elsewhere it is emulated, and slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


def keep_to_one_core() -> None:
    """For a helper thread. With more OpenMP threads than cores, they all sleep between operations, the model's too."""
    torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo ours
    _openmp().limit(limits=1)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available
