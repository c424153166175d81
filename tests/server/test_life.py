import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Thread
from urllib.parse import urlsplit

import httpx2
import openai
import pytest

from tests import tiny
from tests.server.launch import PATIENCE, eventually, serving, user
from veridical.api import make_options
from veridical.server.runner import Runner


def hold(server, gate, **options):
    return server.chat([user(str(gate))], extra={"method": "hold"}, **options)


def text_of(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def post_and_wait(server, gate):
    """Gives the open connection of a held request."""
    body, place = json.dumps({"messages": [user(str(gate))], "method": "hold", "n": 2}), urlsplit(server.url)
    head = {
        **server.http.headers,
        "host": place.netloc,
        "content-type": "application/json",
        "content-length": len(body),
    }
    lines = ["POST /v1/chat/completions HTTP/1.1", *(f"{name}: {value}" for name, value in head.items()), "", body]
    connection = socket.create_connection((place.hostname, place.port))
    connection.sendall("\r\n".join(lines).encode())
    return connection


def test_a_client_that_leaves_frees_its_rows(server, gate):
    with hold(server, gate, stream=True), post_and_wait(server, gate):
        eventually(lambda: server.metric("veridical_cache_slots") == 3)
    eventually(server.is_idle)


def test_one_requests_failure_ends_no_other(server, gate):
    held, crash = hold(server, gate, stream=True), {"method": "crash"}
    with pytest.raises(openai.InternalServerError, match="RuntimeError") as early:
        server.chat([user("0")], extra=crash, stream=True)
    late = server.chat([user("9")], extra=crash, stream=True)
    with pytest.raises(openai.APIError, match="RuntimeError"):
        text_of(late)
    assert "a private detail" in server.log.read_text() and "private" not in str(early.value)
    assert server.chat([user("Hi", tiny.photo(0))]).usage.completion_tokens == 12
    gate.touch()
    assert text_of(held) == "held and freed"
    eventually(server.is_idle)


def test_a_busy_engine_stalls_neither_health_nor_leaving(server, gate):
    eventually(server.is_idle)
    with ThreadPoolExecutor() as pool:
        try:
            with hold(server, gate, stream=True):
                blocked = pool.submit(server.chat, [user(str(gate))], extra={"method": "block"})
                eventually(lambda: server.metric("veridical_cache_slots") == 2)
            eventually(lambda: server.metric("veridical_requests_open") == 1)
            assert (server.http.get("/health").json(), blocked.done()) == ({"status": "ok"}, False)
        finally:
            gate.touch()  # the pool waits for its request before the fixture could free it
    assert blocked.result().choices[0].message.content == "held and freed"


def test_a_full_queue_answers_429_until_a_place_is_free(locked, gate):
    eventually(locked.is_idle)
    held = hold(locked, gate, stream=True)
    with post_and_wait(locked, gate):
        eventually(lambda: locked.metric("veridical_answers_waiting") == 2)
        with pytest.raises(openai.RateLimitError, match="queue is full") as refused:
            locked.chat([user("Hi")])
        assert refused.value.response.headers["retry-after"] == "1"
    eventually(lambda: locked.metric("veridical_answers_waiting") == 0)
    gate.touch()
    assert locked.chat([user("Hi")]).choices and text_of(held) == "held and freed"


def test_sigterm_lets_running_requests_finish(tiny_options, gate):
    def is_closed():
        try:
            server.http.get("/health")
        except httpx2.TransportError:
            return True

    with serving(*tiny_options) as server:
        held = hold(server, gate, stream=True)
        server.process.send_signal(signal.SIGTERM)
        eventually(is_closed)
        gate.touch()
        assert (text_of(held), server.process.wait(PATIENCE)) == ("held and freed", 0)
        assert "Traceback" not in server.log.read_text()


def test_a_fault_of_the_scheduler_itself_leaves_nobody_waiting(wrap, monkeypatch):
    vlm, news = wrap(), SimpleQueue()
    runner, options = Runner(vlm.scheduler), make_options(method="plain", max_tokens=1)
    (engine := Thread(target=runner.run, daemon=True)).start()
    with monkeypatch.context() as patch:
        patch.setattr(vlm.scheduler, "step", lambda: 1 / 0)
        runner.submit(vlm.request(None, "Hi", options), news.put)
        assert isinstance(news.get(timeout=PATIENCE), ZeroDivisionError)
    runner.submit(vlm.request(None, "Hi", options), news.put)
    assert not isinstance(news.get(timeout=PATIENCE), Exception)
    runner.stop()
    engine.join()
