import math
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pydantic
import pytest
from openai.types.chat import ChatCompletion

from tests import tiny
from tests.server.launch import data_url, eventually, grainy, user
from veridical.files.adapters import ReplyForm
from veridical.server.replies import Reply

PHOTO = grainy(0)
ASKED = [user("Describe it.", PHOTO)]


def text_of(reply):
    return reply.choices[0].message.content


def timeless(record):
    return {**record, "seconds": None}


@pytest.mark.parametrize("method", ["plain", "grounded", "dlc+crg", "opera"])
def test_a_streamed_reply_equals_the_plain_one_and_the_librarys(server, wrap, checkpoint, method):
    options = {"extra": {"method": method}, "logprobs": True}
    whole = server.chat(ASKED, **options)
    *chunks, last = server.chat(ASKED, stream=True, stream_options={"include_usage": True}, **options)
    choice, ending = whole.choices[0], chunks[-1].choices[0]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == choice.message.content != ""
    assert (chunks[0].choices[0].delta.role, ending.finish_reason) == ("assistant", choice.finish_reason)
    assert (timeless(ending.veridical), last.usage, last.choices) == (timeless(choice.veridical), whole.usage, [])
    assert [entry.token for entry in ending.logprobs.content] == [entry.token for entry in choice.logprobs.content]

    helpers = {"grounded.detector": checkpoint("OwlViT"), "dlc.scorer": checkpoint("Siglip")}
    settings = {name: value for name, value in helpers.items() if name.partition(".")[0] in method}
    answer = wrap(detail="low").ask(PHOTO, "Describe it.", method=method, settings=settings, max_tokens=12)
    assert (answer.text, answer.tokens) == (choice.message.content, whole.usage.completion_tokens)
    assert answer.usage.prompt == whole.usage.prompt_tokens == whole.usage.total_tokens - answer.tokens


def test_eight_replies_at_once_equal_the_same_eight_made_singly(server, gate):
    def reply(seed, method):
        messages = [user("Describe it" + "!" * seed, grainy(100 + seed), detail=("low", "high")[seed % 2])]
        sampling = {"temperature": 0.8, "seed": seed} if seed > 5 else {}
        return text_of(server.chat(messages, extra={"method": method}, max_tokens=16, **sampling))

    methods = ["plain", "grounded", "dlc", "crg", "vcd", "pai", "plain", "sid"]
    with ThreadPoolExecutor(9) as pool:
        # The engine stands still until all eight have arrived, so they are sure to share its passes.
        pool.submit(server.chat, [user(str(gate))], extra={"method": "block"})
        eventually(lambda: server.metric("veridical_cache_slots") == 1)
        together = pool.map(reply, range(8), methods)
        eventually(lambda: server.metric("veridical_requests_open") == 9)
        gate.touch()
    together = list(together)
    assert together == list(map(reply, range(8), methods))
    assert len(set(together)) == 8


def test_turns_images_and_text_alone(server, wrap):
    vlm, photos = wrap(detail="low"), [tiny.photo(seed) for seed in range(3)]
    first = server.chat([{"role": "user", "content": "Is there a cat?"}])
    assert text_of(first) == vlm.ask(None, "Is there a cat?", method="plain", max_tokens=12).text
    sent = [{"role": "developer", "content": "Be brief."}, user("Two?", *photos[:2]), first.choices[0].message]
    meant = [
        {"role": "system", "text": "Be brief."},
        {"role": "user", "text": "Two?", "images": photos[:2]},
        {"role": "assistant", "text": text_of(first)},
        {"role": "user", "text": "And this?", "images": photos[2]},
    ]
    expected = vlm.chat(meant, method="plain", max_tokens=12).text
    assert text_of(server.chat([*sent, user("And this?", photos[2])])) == expected


def test_detail_is_each_requests_own(server):
    def size(detail):
        return server.chat([user("Hi", PHOTO, detail=detail)], max_tokens=1).usage.prompt_tokens

    assert size("high") > size("auto") == size("low")


def test_a_follow_up_runs_only_its_new_tokens(server):
    opening, count = [user("Describe it.", tiny.photo(7), detail="high")], {"method": "count"}
    first = server.chat(opening, extra=count)
    second = server.chat([*opening, first.choices[0].message, user("More.")], extra=count)
    assert int(text_of(first)) == first.usage.prompt_tokens - 1
    assert int(text_of(second)) == second.usage.prompt_tokens - first.usage.prompt_tokens


def test_sampling_follows_its_seed_and_n_gives_different_answers(server):
    def texts(**options):
        return [choice.message.content for choice in server.chat(ASKED, temperature=2, **options).choices]

    three = texts(seed=5, n=3)
    assert (len(set(three)), three[:1]) == (3, texts(seed=5))
    assert texts(max_tokens=40) != texts(max_tokens=40)
    assert texts(top_p=1e-6) == texts(extra={"top_k": 1}) == [text_of(server.chat(ASKED))]
    with server.client.chat.completions.stream(model="veridical", messages=ASKED, temperature=2, seed=5, n=3) as stream:
        choices = stream.until_done().current_completion_snapshot.choices
    assert [choice.message.content for choice in choices] == three


def test_stop_and_both_token_caps(server):
    text = text_of(server.chat(ASKED))
    stopped = server.chat(ASKED, stop=text[5:7]).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (text.partition(text[5:7])[0].rstrip(), "stop")
    for caps in ({"max_tokens": 3}, {"max_completion_tokens": 3}, {"max_tokens": 9, "max_completion_tokens": 3}):
        reply = server.chat(ASKED, **caps)
        assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (3, "length")


def test_logprobs_spell_the_text_and_rank_the_greedy_token_first(server):
    digits = {"type": "json_schema", "json_schema": {"name": "it", "schema": {"const": "The red bus is 42"}}}
    choice = server.chat(ASKED, logprobs=True, response_format=digits, max_tokens=30).choices[0]
    assert b"".join(bytes(entry.bytes) for entry in choice.logprobs.content).decode() == '"The red bus is 42"'
    entries = server.chat(ASKED, logprobs=True, top_logprobs=3).choices[0].logprobs.content
    assert [len(entry.top_logprobs) for entry in entries] == [3] * 12
    assert all(entry.logprob == entry.top_logprobs[0].logprob for entry in entries)
    assert all(0 < sum(math.exp(rival.logprob) for rival in entry.top_logprobs) <= 1 for entry in entries)
    assert server.chat(ASKED).choices[0].logprobs is None


@pytest.mark.parametrize("method", ["plain", "grounded", "vcd", "dlc", "opera"])
def test_a_schema_is_enforced_under_any_method(server, method):
    class Pet(pydantic.BaseModel):
        kind: Literal["cat", "dog"]
        asleep: bool

    class Scene(pydantic.BaseModel):
        pets: list[Pet] = pydantic.Field(min_length=1, max_length=2)

    options = {"response_format": Scene, "max_tokens": 120, "extra_body": {"method": method}}
    reply = server.client.chat.completions.parse(model="veridical", messages=ASKED, **options)
    assert reply.choices[0].message.parsed.pets


def test_json_mode_opens_an_object(server):
    assert text_of(server.chat(ASKED, response_format={"type": "json_object"})).startswith("{")
    assert not text_of(server.chat(ASKED)).startswith("{")


def test_settings_reach_their_method_and_claims_come_back(server):
    plain = text_of(server.chat(ASKED))
    assert text_of(server.chat(ASKED, extra={"method": "vcd", "settings": {"vcd.alpha": 0}})) == plain
    assert text_of(server.chat(ASKED, extra={"method": "vcd", "settings": {"vcd.alpha": 9}})) != plain
    marking = {"method": "grounded+recite", "settings": {"grounded.strictness": 0}}
    record = server.chat(ASKED, max_tokens=30, extra=marking).choices[0].veridical
    assert (record["text"], record["removed"]) == ("There is a red bus.", [])
    assert "bus" in [claim["text"] for claim in record["claims"] if claim["risk"] is not None]


def test_check_gives_the_librarys_record(server, wrap, checkpoint):
    text, settings = "A cat sits on a red bus.", {"grounded.detector": checkpoint("OwlViT")}
    record = server.http.post("/v1/check", json={"image": data_url(PHOTO), "text": text}).json()
    answer = wrap(detail="low").check(PHOTO, text, settings=settings)
    assert record["text"] == text and abs(record["risk"] - answer.risk) < 1e-3
    assert [claim["text"] for claim in record["claims"]] == [claim.text for claim in answer.claims] != []


def test_models_and_metrics(server, checkpoint):
    (model,) = server.client.models.list()
    assert (model.id, {"grounded", "hold"} <= set(model.methods)) == (checkpoint("idefics3"), True)
    assert server.client.models.retrieve(model.id) == model
    eventually(server.is_idle)
    before = server.metric("veridical_tokens_total")
    reply = server.client.chat.completions.create(model=model.id, messages=ASKED)
    assert server.metric("veridical_tokens_total") - before == reply.usage.total_tokens


def test_an_adapters_reasoning_is_in_the_record_and_the_usage(wrap):
    fields = {"seen": {"enum": ["cat", "dog"]}, "answer": {"type": "string"}}
    vlm = wrap(detail="low")
    vlm.form = ReplyForm(prompt="{question}", json_schema={"type": "object", "properties": fields})
    answer = vlm.ask(PHOTO, "What is it?", method="plain", max_tokens=4)
    reply = ChatCompletion.model_validate_json(Reply(vlm.model).whole([answer]))
    assert reply.choices[0].veridical["reasoning"]["seen"] in ("cat", "dog")
    assert reply.usage.completion_tokens - answer.tokens == reply.usage.completion_tokens_details.reasoning_tokens > 0
