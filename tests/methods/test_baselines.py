import zlib
from dataclasses import replace

import pytest
import torch

import veridical
from tests import tiny
from tests.methods.literal_baselines import Literal, save_directions
from tests.oracle import ids, in_row, stock_inputs, stock_tokens, user
from veridical.api import make_options
from veridical.engine.lockstep import lockstep
from veridical.engine.spans import Background, Wait
from veridical.errors import VeridicalError
from veridical.methods.beams import Beam, Search
from veridical.methods.directions import Directions, read_directions

QUESTION = "A cat?"


@pytest.fixture(scope="module")
def literal(checkpoint):
    return Literal(checkpoint("llava"), tiny.photo(0), QUESTION)


@pytest.fixture(scope="module")
def directions(tmp_path_factory):
    return save_directions(tmp_path_factory.mktemp("vti") / "directions.safetensors")


@pytest.fixture(scope="module")
def baselines(directions):
    return [
        *(veridical.VCD(), veridical.ICD(), veridical.SID(), veridical.M3ID(decay=0.2), veridical.PAI()),
        *(veridical.OPERA(beams=2, candidates=2), veridical.VTI(directions=directions)),
    ]


def assert_twins(vlm, method, twin):
    """The same distribution at every step, and not the plain model's."""

    def body(row):
        steps = []
        for _ in range(8):
            steps.append((list(row.tokens), (yield from row.weigh()).logits))
            row.extend([row.pick(steps[-1][1])])
        return steps

    steps, plain = (vlm.scheduler.run(in_row(vlm, tiny.photo(0), QUESTION, body, method=m)) for m in (method, "plain"))
    for tokens, logits in steps:
        torch.testing.assert_close(logits.log_softmax(0), twin(tokens).log_softmax(0), atol=2e-3, rtol=1e-3)
    assert any(not torch.allclose(a, b, atol=0.05) for (_, a), (_, b) in zip(steps, plain, strict=True))


@pytest.mark.parametrize(
    "method",
    [
        veridical.ICD(alpha=2),
        veridical.ICD(alpha=2, beta=0, place="question"),
        veridical.SID(alpha=3, layer=0, keep=0.25),
        veridical.M3ID(decay=0.2, threshold=0.25),
        veridical.M3ID(decay=0.1, threshold=1, beta=0.1, offset=3),
        veridical.PAI(alpha=0.5, gamma=2, first_layer=1),
    ],
    ids=lambda method: method.name,
)
def test_it_equals_its_plain_twin(wrap, literal, method):
    assert_twins(wrap("llava"), method, lambda tokens: getattr(literal, method.name)(method, tokens))


@pytest.mark.parametrize("second_beta", [0, 0.9])
def test_two_contrasts_keep_the_margin_that_they_would_give_with_no_cut(wrap, second_beta):
    def first_step(*betas):
        method, vlm = [veridical.VCD(beta=betas[0]), veridical.ICD(beta=betas[1])], wrap("llava")
        return vlm.scheduler.run(in_row(vlm, tiny.photo(0), QUESTION, lambda row: row.weigh(), method=method))

    cut, whole = first_step(0.9, second_beta), first_step(0, 0)
    assert cut.logits.isinf().any()
    torch.testing.assert_close(cut.uncut, whole.logits, atol=1e-3, rtol=1e-3)


def test_vcd_equals_its_plain_twin(wrap, literal):
    vlm, method = wrap("llava"), veridical.VCD(alpha=2, noise_step=900)
    seed = zlib.crc32(f"vcd 900 0 {vlm.open(tiny.photo(0)).digest}".encode())
    noise = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(seed))
    assert_twins(vlm, method, lambda tokens: literal.vcd(method, tokens, noise))


@pytest.mark.parametrize(("step", "signal", "noise"), [(500, 0.863, 0.505), (999, 0.285, 0.959)])
def test_vcd_follows_the_authors_noise_schedule(step, signal, noise):
    noised = veridical.VCD(noise_step=step).noised(torch.ones(200_000), 0)
    assert (float(noised.mean()), float(noised.std())) == pytest.approx((signal, noise), abs=0.006)


def test_vti_equals_its_plain_twin(wrap, literal, directions):
    method, vectors = veridical.VTI(directions=directions, alpha=5), read_directions(directions).vectors
    assert_twins(wrap("llava"), method, lambda tokens: literal.vti(method, tokens, vectors))


@pytest.mark.parametrize(("scale", "penalty", "fired"), [(30, 1000, "rollbacks"), (150, 1, "penalty")])
def test_opera_equals_its_plain_twin(wrap, literal, scale, penalty, fired):
    method = veridical.OPERA(beams=2, candidates=2, scale=scale, penalty=penalty, threshold=2, rollbacks=1)
    answer = wrap("llava").ask(tiny.photo(0), QUESTION, method=method, max_tokens=20, trace=True)
    tokens, rollbacks = literal.opera(method, 20)
    assert ids(answer) == tokens
    assert sum(step["opera"]["rollbacks"] for step in answer.trace) == rollbacks
    assert max(step["opera"][fired] for step in answer.trace) >= 1


def test_opera_with_no_penalty_is_stock_beam_search(wrap, load_stock):
    method = veridical.OPERA(beams=3, candidates=999, penalty=0)
    chats = [[user(QUESTION, tiny.photo(seed))] for seed in range(4)]
    stock = [stock_tokens(*load_stock("llava"), chat, 6, num_beams=3) for chat in chats]
    assert [ids(wrap("llava").chat(chat, method=method, max_tokens=6, trace=True)) for chat in chats] == stock
    assert stock != [stock_tokens(*load_stock("llava"), chat, 6) for chat in chats]


def test_beams_are_ranked_by_their_mean_and_end_when_none_can_gain():
    short, long, live = Beam([1], -1.2, True), Beam([2, 3], -1.5, True), Beam([4, 5, 6], -1.6)
    search = Search(2, []).advance([short, Beam([2, 3], -1.0), Beam([7], -9.0, True)])
    assert (search.ended, search.settled) == ([short], False)
    assert not search.advance([long, live]).settled
    search = search.advance([long, replace(live, score=-3.0)])
    assert search.settled
    assert search.best() is long


def test_opera_ends_where_the_model_does_and_at_a_stop_string(wrap):
    vlm, greedy = wrap(), veridical.OPERA(beams=1, penalty=0)
    whole = vlm.ask(tiny.photo(0), method="plain", max_tokens=12, trace=True)
    stop = next(step["token"] for step in whole.trace[3:] if step["token"].isalnum())
    for options in ({"stop": stop}, {}):
        plain, opera = (vlm.ask(tiny.photo(0), method=m, max_tokens=12, **options) for m in ("plain", greedy))
        assert (opera.text, opera.tokens, opera.finish_reason) == (plain.text, plain.tokens, plain.finish_reason)
        vlm.model.end_tokens |= {ids(whole)[-2]}
    assert opera.finish_reason == "stop"


def test_zero_strength_is_stock_generate(wrap, load_stock, directions):
    vlm, messages = wrap(), [user(QUESTION, tiny.photo(0))]
    idle = [
        *(kind(alpha=0, beta=0) for kind in (veridical.VCD, veridical.ICD, veridical.SID)),
        *(veridical.M3ID(decay=0), veridical.PAI(alpha=0, gamma=1, beta=0)),
        *(veridical.VTI(directions=directions, alpha=0), veridical.OPERA(beams=1, penalty=0, rollbacks=0)),
    ]
    stock = stock_tokens(*load_stock("idefics3"), messages, 12)
    sampled = vlm.chat(messages, method="plain", max_tokens=12, temperature=1).text
    for method in idle:
        assert ids(vlm.chat(messages, method=method, max_tokens=12, trace=True)) == stock
        assert not method.samples or vlm.chat(messages, method=method, max_tokens=12, temperature=1).text == sampled


def test_a_mixed_batch_equals_single_answers(wrap, baselines):
    choices = [*baselines, "pai+vcd+crg", (baselines[-2], baselines[0])]

    def requests(vlm):
        asked = [(method, seed) for method in choices for seed in (0, 1)]
        return [vlm.request(tiny.photo(s), QUESTION * (1 + s), make_options(method=m, max_tokens=6)) for m, s in asked]

    together, alone = wrap(), wrap()
    batched = [answer.text for answer in together.scheduler.map(requests(together))]
    assert batched == [alone.scheduler.run(request).text for request in requests(alone)]
    assert together.scheduler.cache.slots_in_use == 0


def test_branches_and_beams_ride_in_one_pass(wrap, monkeypatch):
    vlm = wrap()
    logits, sizes = vlm.model.decoder.logits, []
    monkeypatch.setattr(vlm.model.decoder, "logits", lambda hidden: sizes.append(len(hidden)) or logits(hidden))
    vlm.ask(tiny.photo(0), method="vcd+sid", max_tokens=3)
    vlm.ask(tiny.photo(0), method="opera", max_tokens=3)
    assert sizes == [3, 3, 3, 1, 5, 5]


def test_lockstep_passes_on_other_work_and_closes_all_on_failure(wrap):
    closed = []

    def flow(number):
        try:
            yield Wait()
            return (yield Background(lambda: 6 // number))
        finally:
            closed.append(number)

    assert wrap().scheduler.run(lockstep([flow(2), flow(3)])) == [3, 2]
    with pytest.raises(ZeroDivisionError):
        wrap().scheduler.run(lockstep([flow(0), flow(1)]))
    assert sorted(closed) == [0, 1, 2, 3]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_family_runs_every_baseline(wrap, baselines, family):
    vlm = wrap(family, "low")
    options = [make_options(method=method, max_tokens=3, trace=True) for method in baselines]
    answers = vlm.scheduler.map(vlm.request(tiny.photo(0), QUESTION, each) for each in options)
    for method, answer in zip(baselines, answers, strict=True):
        assert [method.name in step for step in answer.trace] == [True] * 3


def test_directions_follow_the_stock_hidden_states(command, checkpoint, literal, tmp_path):
    pairs = [("The red bus.", "The red cat."), ("A dog is on the street.", "A cat."), ("No dog.", "Yes a dog.")]
    differences = []
    for seed, captions in enumerate(pairs):
        tiny.photo(seed).save(tmp_path / f"{seed}.png")
        inputs, states = stock_inputs(literal.processor, [user(QUESTION, tiny.photo(seed))]), []
        for caption in captions:
            tail = literal.processor.tokenizer(caption, add_special_tokens=False, return_tensors="pt")["input_ids"]
            tokens = torch.cat([inputs["input_ids"], tail], 1)
            literal.edit = None
            with torch.no_grad():
                hidden = literal.model(tokens, inputs["pixel_values"], output_hidden_states=True).hidden_states
            states.append(torch.stack(hidden[1:-1])[:, 0, -1])
        differences.append((states[0] - states[1]).flatten())
    mean, component = torch.stack(differences).mean(0), torch.linalg.eigh(torch.stack(differences).T.cov())[1][:, -1]
    expected = (mean + component * (component @ mean).sign()).view(3, 32)

    rows = [f"{seed}.png;{QUESTION};{true};{false}" for seed, (true, false) in enumerate(pairs)]
    (tmp_path / "pairs.csv").write_text("\ufeffImage;Question;True;False\r\n" + "\r\n".join(rows))
    words = ["directions", tmp_path / "pairs.csv", "--images", tmp_path, "--out", tmp_path / "made.safetensors"]
    words += ["--model", checkpoint("llava"), "--dtype", "float32"]
    assert command(*words)[0] == 0
    made = read_directions(tmp_path / "made.safetensors").vectors
    torch.testing.assert_close(made, expected / expected.norm(dim=-1, keepdim=True), atol=1e-4, rtol=0)
    assert "already exists" in command(*words)[2]


def test_mistakes_are_named(wrap, tmp_path):
    Directions(torch.ones(5, 8), "another/model").write(tmp_path / "other.safetensors")
    (tmp_path / "junk.safetensors").write_text("junk")
    for method, message in {
        "vti": "veridical directions",
        f"vti(directions={tmp_path / 'junk.safetensors'})": "holds no directions",
        f"vti(directions={tmp_path / 'other.safetensors'})": "made for another/model",
        "sid(layer=4)": "layers 0 to 3",
        "pai(first_layer=9)": "pai.first_layer is 9",
        "vcd(noise_step=1000)": "vcd.noise_step cannot be",
    }.items():
        with pytest.raises(VeridicalError, match=message):
            wrap().ask(tiny.photo(0), method=method)
