"""The server's life: its socket, its first answer, and its end."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from dataclasses import replace

import uvicorn

from veridical.errors import VeridicalError
from veridical.records import DEFAULT_PROMPT
from veridical.server.app import make_app
from veridical.server.intake import Intake
from veridical.server.policy import Policy
from veridical.server.runner import Runner
from veridical.server.site import sample_photo

_IDLE_SECONDS = 75  # longer than clients keep a connection, so that none is closed just as it is reused


def bind(host: str, port: int) -> socket.socket:
    """It takes no connection yet. A port that is in use is thus found before the model loads."""
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM, socket.SOL_TCP))
        listener = socket.socket(family, kind, protocol)  # asyncio turns Nagle's delay off only if it sees TCP named
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        advice = "choose another --host or --port"
        raise VeridicalError(f"Cannot listen on {host}:{port}: {error.strerror}; {advice}.") from error
    return listener


def keep_few_kernels() -> None:
    """Before the first product. oneDNN compiles a kernel for each shape, and its usual 1,024 take hundreds of MB."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")


def run(listener: socket.socket, intake: Intake, policy: Policy, announce: Callable[[str], None]) -> None:
    """Returns after SIGTERM or SIGINT, once the requests in hand are answered."""
    # One short answer loads the default method's helper models, so that a fault there is the operator's to see.
    vlm = intake.vlm
    vlm.scheduler.run(vlm.request(sample_photo(), DEFAULT_PROMPT, replace(intake.defaults, max_tokens=2)))
    runner = Runner(vlm.scheduler)
    app = make_app(intake, runner, policy)
    config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_keep_alive=_IDLE_SECONDS)
    server = uvicorn.Server(config)

    def listen() -> None:
        try:
            server.run([listener])
        finally:
            runner.stop()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    listener.listen()
    host, port = listener.getsockname()[:2]
    announce(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    # The engine keeps the thread that loaded the model: another would start a second team of OpenMP threads,
    # which slows both. And if the engine dies, so does the process.
    threading.Thread(target=listen, name="http", daemon=True).start()
    runner.run()
