import itertools
import json
from dataclasses import replace

import pytest
import torch

from tests import tiny
from tests.oracle import ids, in_row, stock_inputs, stock_logits, stock_tokens, user
from veridical.api import make_options
from veridical.engine import guessing, scheduler
from veridical.engine.grammar import Grammar, checked, json_rule
from veridical.engine.row import Options
from veridical.errors import VeridicalError

PLAIN = {"method": "plain", "max_tokens": 30}


def test_a_guess_is_what_followed_the_longest_earlier_match():
    assert guessing.guess([1, 2, 3, 4, 5, 6, 2, 9, 1, 2]) == [3, 4, 5]
    assert guessing.guess([1, 2, 3]) == guessing.guess([]) == []


@pytest.mark.parametrize("family", ["idefics3", "qwen2_5_vl", "gemma3"])
def test_guesses_right_or_wrong_save_passes_and_change_nothing(family, wrap, load_stock, monkeypatch):
    truth, passes = stock_tokens(*load_stock(family), [user("A cat?", tiny.photo(0))], 30), []
    monkeypatch.setattr(guessing, "guess", lambda tokens: [*truth[len(tokens) : len(tokens) + 2], 7, 8])
    run = scheduler.run_spans
    monkeypatch.setattr(scheduler, "run_spans", lambda *arguments: passes.append(1) or run(*arguments))
    assert ids(wrap(family).ask(tiny.photo(0), "A cat?", **PLAIN, trace=True)) == truth
    assert len(passes) <= 12


def test_a_stream_moves_between_the_tiles_of_another_photo(wrap, monkeypatch):
    vlm, events, clock = wrap(), [], itertools.count()
    encode, run = vlm.model.encode_part, scheduler.run_spans

    def slowly(part):
        events.append("tile")
        for _ in range(20):
            next(clock)
        return encode(part)

    monkeypatch.setattr(scheduler, "time", type("Clock", (), {"perf_counter": lambda: next(clock)}))
    monkeypatch.setattr(scheduler, "run_spans", lambda *arguments: events.append("pass") or run(*arguments))
    monkeypatch.setattr(vlm.model, "encode_part", slowly)
    stream = vlm.stream(None, "A cat?", method="plain", max_tokens=2000)
    next(stream)
    vlm.ask(tiny.photo(0), **PLAIN)
    stream.close()
    assert events.count("tile") == 5 and ("tile", "tile") not in itertools.pairwise(events)


def test_a_grammar_holds_and_rewinds_with_its_row(wrap):
    schema = {"type": "array", "items": {"enum": ["cat", "dog"]}, "minItems": 3, "maxItems": 3}
    options, vlm = Options(grammar=checked(f"start: {json_rule(schema)}")), wrap()
    text = vlm.scheduler.run(vlm.request(tiny.photo(0), "A cat?", options)).text
    assert len(json.loads(text)) == 3

    def twice(row):
        row._grammar = Grammar(row.model, options.grammar)
        for length in (2, 0):
            while (yield from row.advance()):
                pass
            assert row.transcript.text == text
            row.rewind(length)

    vlm.scheduler.run(in_row(vlm, tiny.photo(0), "A cat?", twice))
    with pytest.raises(VeridicalError, match="cannot be enforced"):
        checked(f"start: {json_rule({'type': 'nonsense'})}")


def test_log_probabilities_are_the_stock_models(wrap, load_stock):
    vlm, (model, processor) = wrap(), load_stock("idefics3")
    answer = vlm.scheduler.run(vlm.request(tiny.photo(0), "A cat?", replace(make_options(**PLAIN), logprobs=2)))
    tokens, inputs = (
        [chance.token for chance in answer.chances],
        stock_inputs(processor, [user("A cat?", tiny.photo(0))]),
    )
    for index in (0, 1, len(tokens) - 1):
        top = stock_logits(model, inputs, tokens[:index]).log_softmax(-1).topk(2)
        torch.testing.assert_close(
            torch.tensor([*answer.chances[index].rivals.values()]), top.values, atol=1e-4, rtol=0
        )
