"""Joins a Ray cluster, or starts one that only this machine can reach. No other module knows Ray's private names."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, services
from ray._private.node import Node

from veridical.errors import VeridicalError, first_line

NEW_CLUSTER = "local"
_SECONDS_TO_ANSWER = 10
_STANDARD_ERROR = 2
_CORE_LOG_LEVEL = "RAY_BACKEND_LOG_LEVEL"


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """With no address: the cluster of RAY_ADDRESS or of `ray start`, or else a new one that ends with the block."""
    if ray.is_initialized():  # the caller's own connection, which the caller ends
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its news of workers there
        stack.callback(ray.shutdown)
        try:
            if running := _find(address):
                _knock(running)
                _init_quietly(running)
            else:
                stack.enter_context(_kept_to_this_machine())
                _init_quietly(NEW_CLUSTER, include_dashboard=False)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise VeridicalError(f"Cannot use the Ray cluster: {first_line(error)}") from error
        yield


def _init_quietly(address: str, **options: Any) -> None:
    """Ray's core raises a false alarm about every Ray Data actor. Told to log less, it logs that it was told."""
    level = {_CORE_LOG_LEVEL: os.environ.get(_CORE_LOG_LEVEL, "fatal")}
    with patch.dict(os.environ, level), Path(os.devnull).open("wb") as nowhere:
        original = os.dup(_STANDARD_ERROR)
        os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        try:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)
        finally:
            os.dup2(original, _STANDARD_ERROR)
            os.close(original)


def _find(address: str | None) -> str | None:
    if address in (None, "auto"):
        address = services.get_ray_address_from_environment(address, None)  # type: ignore[arg-type]
    return None if address == NEW_CLUSTER else address


def _knock(address: str) -> None:
    """Ray itself tries a dead address for minutes."""
    if "://" in address:
        raise VeridicalError(f"Ray Data does not run through {address}; run this on a machine of the cluster.")
    try:
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), _SECONDS_TO_ANSWER).close()
    except (OSError, ValueError) as error:
        raise VeridicalError(
            f"No Ray cluster answers at {address} ({first_line(error)}); "
            f"give its head's HOST:PORT, or start one here with --ray {NEW_CLUSTER}."
        ) from error


@contextmanager
def _kept_to_this_machine() -> Iterator[None]:
    # Ray's switch for loopback is named after the systems where that is the default. Its processes read it at import.
    environment = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, environment),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With the dashboard and the statistics both off, this process would still query the clouds' metadata services.
        patch.object(Node, "start_api_server"),
    ):
        yield
