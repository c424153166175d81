"""What went wrong for users of the methods' original code. Each test links the report."""

import gc
import json
from dataclasses import fields, replace

import pytest
import torch
import transformers as tf

import veridical
from tests import tiny
from tests.bench import Bench
from tests.methods.literal_baselines import save_directions
from tests.oracle import advance, ids, in_row, stock_inputs, stock_logits, stock_tokens, user
from veridical.catalog import resolve
from veridical.engine.spans import Span
from veridical.errors import VeridicalError
from veridical.files.journal import read_settings
from veridical.methods.opera import ReadAttention
from veridical.models.prompt import Turn

QUESTION = "A cat?"


@pytest.fixture
def bench(tmp_path, command, checkpoint):
    return Bench(tmp_path, command, checkpoint("llava"))


def test_the_noised_branch_has_its_own_cache(wrap, load_stock):
    """https://github.com/DAMO-NLP-SG/VCD/issues/13"""

    def body(row):
        steps = []
        for _ in range(5):
            step = yield from row.weigh()
            steps.append((list(row.tokens), step.span.logits[0], step.branches[0]))
            row.extend([row.pick(step.logits)])
        return steps

    vlm = wrap("llava")
    for tokens, clean, branch in vlm.scheduler.run(in_row(vlm, tiny.photo(0), QUESTION, body, method="vcd")):
        uncached = stock_logits(load_stock("llava")[0], branch.prompt.inputs, tokens)
        torch.testing.assert_close(branch.logits[0], uncached, atol=1e-3, rtol=0)
        assert (branch.logits[0] - clean).abs().max() > 0.05


@pytest.mark.parametrize("temperature", [0, 1])
def test_no_method_is_bypassed_by_greedy_decoding_or_sampling(wrap, checkpoint, tmp_path, temperature):
    """https://github.com/DAMO-NLP-SG/VCD/issues/8"""

    def body(row):
        row.extend([40, 41, 42, 43])
        return (yield from row.weigh(decisive=True)).logits.log_softmax(0)

    def logits(method):
        return vlm.scheduler.run(in_row(vlm, tiny.photo(0), QUESTION, body, method=method, temperature=temperature))

    vlm = wrap("llava")
    methods = [veridical.DLC(scorer=checkpoint("Siglip")), veridical.VTI(directions=save_directions(tmp_path / "vti"))]
    for method in [*methods, "crg", "m3id(threshold=1)", *(f"{name}(beta=0)" for name in ("vcd", "icd", "sid", "pai"))]:
        assert (logits(method) - logits("plain")).abs().max() > 0.01, method
    if temperature:
        with pytest.raises(VeridicalError, match="cannot sample"):
            vlm.ask(tiny.photo(0), method="opera", temperature=temperature)


def test_every_comparison_holds_its_own_greedy_baseline(bench):
    """https://github.com/DAMO-NLP-SG/VCD/issues/16"""
    runs = bench.eval("pope", "vcd", "--set", "vcd.alpha=0", "--limit", 2)
    assert bench.report["baseline"] == "plain"
    assert runs["plain"]["settings"]["temperature"] == 0
    assert {**runs["plain"]["settings"], "methods": None} == {**runs["vcd"]["settings"], "methods": None}
    assert bench.answers("out/vcd.jsonl") == bench.answers("out/plain.jsonl")


def test_a_stock_checkpoint_needs_no_edits(checkpoint):
    """https://github.com/DAMO-NLP-SG/VCD/issues/19"""
    model = tf.LlavaForConditionalGeneration.from_pretrained(checkpoint("llava"))
    processor, messages = tf.AutoProcessor.from_pretrained(checkpoint("llava")), [user(QUESTION, tiny.photo(0))]
    before = stock_tokens(model, processor, messages, 10)
    vlm = veridical.wrap(model, processor)
    assert ids(vlm.ask(tiny.photo(0), QUESTION, method=veridical.VCD(alpha=3), max_tokens=10, trace=True)) != before
    assert stock_tokens(model, processor, messages, 10) == before


def test_a_look_ahead_leaves_the_cache_as_it_was(wrap):
    """https://github.com/shikiw/OPERA/issues/16"""

    def body(row):
        yield from advance(row, 3)
        slot = row.context.slot
        length, before = slot.length, torch.stack(row.cache.layers)
        ahead = [Span([token], length, slot, row.prompt, False, 0, (ReadAttention(range(3, 4)),)) for token in (7, 8)]
        yield ahead
        assert not ahead[0].readings["attention"].equal(ahead[1].readings["attention"])
        yield from row.ask(["A dog?"])
        assert slot.length == length
        assert torch.stack(row.cache.layers).equal(before)

    vlm = wrap()
    vlm.scheduler.run(in_row(vlm, tiny.photo(0), QUESTION, body))


def test_image_tokens_are_found_however_many_there_are(wrap, load_stock):
    """https://github.com/shikiw/OPERA/issues/7 (rows are packed, so there is no padding to find)"""
    (model, processor), vlm, counts = load_stock("llava_next"), wrap("llava_next"), set()
    for sizes in ([(32, 32)], [(30, 90)], [(90, 90)], [(32, 32), (90, 30)]):
        photos = [tiny.photo(0, size) for size in sizes]
        prompt = vlm.model.prompt([Turn("user", [*map(vlm.open, photos), QUESTION])], "high")
        stock = stock_inputs(processor, [user(QUESTION, *photos)])["input_ids"][0] == model.config.image_token_id
        assert prompt.is_image == stock.tolist()
        answer = vlm.ask(photos, QUESTION, method="sid(keep=0)", max_tokens=1, trace=True)
        assert answer.trace[0]["sid"]["hidden_image_tokens"] == stock.sum()
        counts.add(int(stock.sum()))
    assert len(counts) > 2
    for method in ("opera", "sid", "pai", "vcd"):
        with pytest.raises(VeridicalError, match=f"{method} needs an image"):
            vlm.ask(None, QUESTION, method=method)


def test_a_run_stores_its_images_and_replays(bench):
    """https://github.com/shikiw/OPERA/issues/19"""
    sampling = ["--temperature", 1, "--seed", 7]
    bench.eval("chair", "vcd", *sampling, "--limit", 2)
    stored = read_settings(bench.folder / "out/vcd.jsonl")
    assert (stored["images"], stored["seed"], stored["max_tokens"]) == (bench.report["images"], 7, 6)
    assert (stored["prompt"], stored["versions"]["transformers"]) == (
        "Please describe this image in detail.",
        tf.__version__,
    )
    bench.eval("chair", "vcd", *sampling, "--ids", bench.folder / "out/ids.txt", out="again")
    assert bench.answers("again/vcd.jsonl") == bench.answers("out/vcd.jsonl")

    assert "images was" in bench.run("eval", "chair", "--methods", "vcd", *sampling, "--limit", 3)[2]
    bench.eval("chair", "plain", "--limit", 3, out="more")
    answers = [bench.folder / name for name in ("more/plain.jsonl", "out/vcd.jsonl")]
    assert "different images" in bench.command("score", "chair", *answers, "--data", bench.folder)[2]


def test_a_preset_holds_the_papers_settings_and_a_trace_shows_what_fired(wrap):
    """https://github.com/LALBJ/PAI/issues/20"""
    assert resolve("pai(preset=paper)") == (veridical.PAI(alpha=0.5, gamma=1.1, beta=0.1, first_layer=2),)
    for method, expected in {"pai(preset=paper)": (2, 0.1), "pai(alpha=0)": (0, 0.1), "pai(gamma=1)": (2, 0)}.items():
        for step in wrap().ask(tiny.photo(0), method=method, max_tokens=3, trace=True).trace:
            assert (step["pai"]["boosted_layers"], step["pai"]["weight"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("sid", {"alpha": 0.5, "beta": 0.5, "layer": 0, "keep": 0.9}),
        ("vcd", {"alpha": 0.5, "beta": 0.5, "noise_step": 999, "seed": 1}),
        ("icd", {"alpha": 0.5, "beta": 0.5, "role": "You nap.", "place": "question"}),
        ("pai", {"alpha": 0.5, "beta": 0.5, "gamma": 2, "first_layer": 0}),
        ("m3id", {"decay": 0.5, "beta": 0.5, "threshold": 0, "offset": 9}),
    ],
)
def test_every_setting_has_an_effect(wrap, method, changes):
    """https://github.com/huofushuo/SID/issues/16"""

    def body(row):
        steps = []
        for token in range(40, 44):
            steps.append((yield from row.weigh()).logits.softmax(0))
            row.extend([token])
        return torch.stack(steps)

    def chances(settings):
        return vlm.scheduler.run(in_row(vlm, tiny.photo(0), QUESTION, body, method=method, settings=settings))

    vlm = wrap("llava")
    assert set(changes) == {field.name for field in fields(resolve(method)[0])}
    for key, value in changes.items():
        assert (chances({f"{method}.{key}": str(value)}) - chances({})).abs().max() > 1e-3, key


def test_a_setting_from_the_command_line_is_used_and_saved(bench):
    """https://github.com/huofushuo/SID/issues/16"""
    bench.eval("chair", "sid")
    runs = bench.eval("chair", "sid", "--set", "sid.alpha=9", out="strong")
    assert runs["sid"]["settings"]["methods"] == {"sid": vars(replace(veridical.SID(), alpha=9))}
    assert bench.answers("strong/sid.jsonl") != bench.answers("out/sid.jsonl")


def test_cut_off_answers_and_time_are_reported_and_a_run_resumes(bench):
    """https://github.com/BillChan226/HALC/issues/17"""
    words = ["chair", "opera", "--batch-size", 2, "--dtype", "bfloat16"]
    runs = bench.eval(*words)
    assert {record["finish_reason"] for record in bench.records("out/opera.jsonl")} == {"length"}
    assert runs["opera"]["figures"]["truncated"]["value"] == 1
    spent = {
        name: sum(record["seconds"] for record in bench.records(f"out/{name}.jsonl")) for name in ("plain", "opera")
    }
    assert runs["opera"]["relative_time"] == pytest.approx(spent["opera"] / spent["plain"])

    path, whole = bench.folder / "out/opera.jsonl", bench.answers("out/opera.jsonl")
    kept = b"".join(path.read_bytes().splitlines(keepends=True)[:3])
    path.write_bytes(kept + b'{"id": "4", "te')
    bench.eval(*words)
    assert path.read_bytes().startswith(kept)
    assert bench.answers("out/opera.jsonl") == whole


def test_memory_stays_flat_and_no_graph_survives(wrap):
    """https://github.com/BillChan226/HALC/issues/20"""

    def held_after(seeds, tokens):
        for method in ("crg+vcd", "opera(beams=2,candidates=2)"):
            assert len(list(vlm.caption(map(tiny.photo, seeds), method=method, max_tokens=tokens))) == len(seeds)
        gc.collect()
        tensors = [thing for thing in gc.get_objects() if type(thing) is torch.Tensor]
        return len(tensors), sum(tensor.grad_fn is not None for tensor in tensors)

    vlm = wrap("llava", batch_size=16)
    vlm.scheduler.cache.budget = 2**20  # so that few photos fill the store of prefixes
    assert held_after(range(16), 2) == held_after(range(16, 48), 6)
    assert vlm.scheduler.cache.slots_in_use == 0


def test_runs_with_different_token_caps_come_with_a_warning(bench):
    """https://github.com/BillChan226/HALC/issues/19"""
    bench.eval("chair", "plain")
    bench.eval("chair", "plain", "--max-tokens", 3, out="short")
    answers = [bench.folder / name / "plain.jsonl" for name in ("out", "short")]
    report = json.loads(bench.command("score", "chair", *answers, "--data", bench.folder, "--json")[1])
    assert any("different token caps" in warning for warning in report["warnings"])
