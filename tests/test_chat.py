import threading

import pytest
from PIL import Image

from tests.chat_server import chat_server
from veridical.chat import Chat, Question
from veridical.errors import VeridicalError


def client(url, cache, model="judge", **options):
    return Chat(model, url, api_key="test", cache=cache, retries=0, **options)


def test_replies_are_cached_by_model_text_and_image(tmp_path):
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    with chat_server(str.upper) as (url, requests):
        asked = [Question("a"), Question("a", [red]), Question("a", [blue]), Question("a", [red])]
        replies = [client(url, tmp_path).ask(question) for question in asked]
        assert not client(url, tmp_path, "other").ask(asked[0]).cached
    assert [(reply.text, reply.cached) for reply in replies] == [("A", False)] * 3 + [("A", True)]
    assert requests[1]["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/jpeg;base64,")


@pytest.mark.parametrize("failure", [500, 429, "", ("fine", "length"), "gibberish"])
def test_a_failure_is_no_verdict_and_is_asked_again(tmp_path, failure):
    script = iter([failure, "fine"])
    with chat_server(lambda _: next(script)) as (url, _):
        chat = client(url, tmp_path)
        first, second = (chat.ask(Question("a"), lambda text: text == "fine") for _ in range(2))
    assert first.text is None and first.error
    assert (second.text, second.cached) == ("fine", False)


def test_a_torn_cache_entry_is_asked_again(tmp_path):
    with chat_server(str.upper) as (url, _):
        client(url, tmp_path).ask(Question("abc"))
        (entry,) = tmp_path.iterdir()
        entry.write_bytes(entry.read_bytes()[:-3])
        assert client(url, tmp_path).ask(Question("abc")).text == "ABC"


@pytest.mark.parametrize(("status", "message"), [(401, "refused the API key"), (404, "no model judge")])
def test_a_wrong_key_or_model_stops_at_once(tmp_path, status, message):
    with chat_server(lambda _: status) as (url, _), pytest.raises(VeridicalError, match=message):
        client(url, tmp_path).ask(Question("a"))


def test_calls_overlap_and_keep_their_order(tmp_path):
    together = threading.Barrier(3, timeout=10)
    with chat_server(lambda text: (together.wait(), text)[1]) as (url, _):
        replies = client(url, tmp_path, concurrency=3).ask_all(Question(str(n)) for n in range(9))
        assert [reply.text for reply in replies] == list("012345678")


def test_no_endpoint_is_refused(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(VeridicalError, match="no endpoint"):
        Chat("judge")
