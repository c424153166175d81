"""Loads checkpoints quietly, and turns the hub's errors into one line."""

import errno
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, get_session
from huggingface_hub.errors import GatedRepoError
from safetensors import SafetensorError
from transformers.utils import logging

from veridical.errors import VeridicalError, first_line

_SECONDS_BETWEEN_PROBES = 300
# The libraries' switches are process-wide, and threads that overlapped would restore one another's values.
_SWITCHES = threading.RLock()
_silent_until: dict[str, float] = {}  # by the hub's address


@contextmanager
def quietly() -> Iterator[None]:
    with _SWITCHES:
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    with quietly():
        offline = constants.HF_HUB_OFFLINE
        # With no network, the hub's client would retry each file for half a minute before it looked in its cache.
        constants.HF_HUB_OFFLINE = offline or not (Path(name).is_dir() or _hub_answers())
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            _silent_until.clear()  # the user may mend the network and try again
            raise VeridicalError(f"Cannot load the model '{name}': {_cause(name, error)}") from error
        finally:
            constants.HF_HUB_OFFLINE = offline


def load_weights(model_class: Any, name: str, **options: Any) -> Any:
    """Refuses a checkpoint that would leave any weight random."""
    model, report = model_class.from_pretrained(name, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise VeridicalError(
            f"'{name}' lacks {len(missing)} weights, such as {missing[0]}; use a whole checkpoint of this kind."
        )
    return model


def _hub_answers() -> bool:
    """A silence is remembered, so that a model and its helpers wait out one timeout between them."""
    if time.monotonic() < _silent_until.get(constants.ENDPOINT, 0):
        return False
    try:
        get_session().head(constants.ENDPOINT, timeout=constants.HF_HUB_ETAG_TIMEOUT, follow_redirects=False)
    except httpx2.TransportError:
        _silent_until[constants.ENDPOINT] = time.monotonic() + _SECONDS_BETWEEN_PROBES
        return False
    return True


def _cause(name: str | Path, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return "it needs its authors' own code; choose a checkpoint in transformers' format (often named ...-hf)."
    if isinstance(error.__cause__, GatedRepoError):
        return "it is gated; accept its terms on huggingface.co and run `hf auth login`."
    if isinstance(error, SafetensorError):
        return "its weights are damaged; copy or download them again."
    for cause in (error, error.__cause__):
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EROFS, errno.EACCES):
            return f"{str(cause.strerror).lower()}; make room, or set HF_HOME to a folder that you can write."
    if Path(name).is_dir() or isinstance(error, ValueError):
        return first_line(error)
    return "it is not a folder here, and huggingface.co did not supply it; check the spelling and the network."
