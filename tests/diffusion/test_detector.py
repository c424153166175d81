import json
from copy import copy
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from veridical.diffusion import Detector, Question, evaluate, read_traces, train
from veridical.diffusion.detector import highest_risk
from veridical.diffusion.evidence import evidence_of
from veridical.diffusion.network import (
    DeviationNetwork,
    MovingHinge,
    ReferenceGenerator,
    path_score,
    rebound_score,
    stretch,
)
from veridical.diffusion.reply import replies
from veridical.diffusion.semantic_filter import Kind
from veridical.diffusion.splits import split
from veridical.diffusion.traces import Trace
from veridical.errors import VeridicalError


def test_the_networks_have_the_published_sizes():
    assert sum(p.numel() for p in ReferenceGenerator(4096, 64).parameters()) == 1_049_344 + 131_584 + 16_384 + 132_099
    assert sum(p.numel() for p in DeviationNetwork().parameters()) == 68_352 + 66_049 + 33_025


def test_path_and_rebound_scores_by_hand():
    evidence, weights = torch.tensor([[[3.0, 3, 3], [1, 5, 3], [2, 4, 6]]]), torch.tensor([[0.5, 0.3, 0.2]])
    assert path_score(evidence, torch.full((1, 3, 3), 2.0), weights).item() == pytest.approx(1.5 + 1.5 + 1.2)
    assert rebound_score(evidence, weights).item() == pytest.approx(0.3 * 4 + 0.2 * (1 + 9))


def test_the_margin_follows_the_right_answers_only():
    hinge = MovingHinge()
    assert hinge(torch.tensor([1.0]), torch.tensor([True])) == 0
    assert hinge(torch.tensor([0.0, 5, 1]), torch.tensor([False, False, True])).item() == pytest.approx((5 + 3) / 3)
    hinge(torch.tensor([14.0, 99]), torch.tensor([False, True]))
    assert hinge.margin == pytest.approx(0.9 * 4 + 0.1 * 14)


def test_time_is_stretched_and_never_cut():
    series = torch.tensor([[0.0, 2, 4], [1, 5, 0]])[..., None]
    stretched = stretch(series, torch.tensor([3, 2]), torch.ones(2, 5, dtype=torch.bool))
    assert stretched[..., 0].tolist() == [[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]]


def test_padding_changes_no_risk_and_the_end_of_a_long_trace_counts(planted, detector):
    padded = planted.signals[[0]]
    short = replace(padded, entropy=padded.entropy[:, :3], kinds=padded.kinds[:, :3])
    torch.testing.assert_close(detector.scorer.risk(short), detector.scorer.risk(padded), atol=1e-5, rtol=0)
    long = replace(short, steps=torch.tensor([90]), entropy=torch.ones(1, 90, 4), kinds=torch.zeros(1, 90, 4))
    rebounding = replace(long, entropy=long.entropy.index_fill(1, torch.tensor([89]), 9))
    assert detector.scorer.read(long).weights.shape == (1, 90)
    assert detector.scorer.risk(rebounding) != detector.scorer.risk(long)


def test_the_reference_is_that_of_right_answers(detector):
    signals, wrong = detector.training.signals, detector.training.wrong
    reading = detector.scorer.read(signals)
    expected, third = reading.reference[:, 2, 0].mean(), reading.evidence[:, 2, 0]
    assert abs(expected - third[~wrong].mean()) < abs(expected - third.mean())


def test_evaluation_finds_the_planted_signal_and_none_where_there_is_none(planted, detector):
    evaluation = evaluate(planted, detector)
    for ablation in ("paper_form", "no_reference", "no_regularisers"):
        assert abs(evaluation.scores[ablation] - evaluation.scores["dynhd"]).max() > 1e-4, ablation
    report = evaluation.to_dict()
    auroc = report["auroc"]
    assert (report["traces"], report["skipped"]) == (72, 88)
    for name in (
        "dynhd",
        "paper_form",
        "tracedet",
        "logistic_evidence",
        "no_reference",
        "no_regularisers",
        "no_filter",
    ):
        assert auroc[name] > 0.85, name
    assert auroc["answer_length"] == 0.5 and auroc["logistic_question"] < 0.7
    assert report["lead"]["logistic_question"]["low"] > 0
    assert report["calibration_error"] < 0.2


def test_only_the_unfiltered_form_reads_punctuation(planted, detector):
    signals = replace(planted.signals, kinds=planted.signals.kinds.index_fill(2, torch.tensor([0]), Kind.STRUCTURE))
    noisy = replace(signals, entropy=signals.entropy.index_fill(2, torch.tensor([0]), 9))
    assert detector.scorer.risk(noisy).equal(detector.scorer.risk(signals))
    unfiltered = copy(detector.scorer)
    unfiltered.form = replace(unfiltered.form, token_filter="none")
    assert not unfiltered.risk(noisy).equal(unfiltered.risk(signals))


def test_abstaining_withholds_the_risky_answers_and_gives_the_rest(planted, detector):
    unseen = planted.select([i for i, row in enumerate(planted.rows) if row.question_key not in detector.seen])
    questions = [Question(row.id, row.question) for row in unseen.rows]
    found = replies(questions, ["answer"] * len(unseen), unseen.signals, detector, detector.threshold(0.15))
    wrong = [row.wrong for row, reply in zip(unseen.rows, found, strict=True) if reply.text]
    assert len(wrong) > len(unseen) / 3 and sum(wrong) / len(wrong) < 0.25


def test_a_saved_detector_gives_the_same_risks_and_is_not_overwritten(planted, detector, tmp_path):
    detector.save(tmp_path)
    assert Detector.load(tmp_path).scorer.risk(planted.signals).equal(detector.scorer.risk(planted.signals))
    with pytest.raises(VeridicalError, match="--overwrite"):
        detector.save(tmp_path)
    (tmp_path / "detector.safetensors").write_bytes(b"cut short")
    with pytest.raises(VeridicalError, match="damaged"):
        Detector.load(tmp_path)
    header = json.loads((tmp_path / "detector.json").read_text())
    (tmp_path / "detector.json").write_text(json.dumps(header | {"version": 99}))
    with pytest.raises(VeridicalError, match="format"):
        Detector.load(tmp_path)


def test_a_detector_refuses_another_backbone_or_sampler(planted, detector):
    source = planted.source
    detector.source.require(
        replace(source, model="the same weights elsewhere", sampler=replace(source.sampler, seed=3))
    )
    with pytest.raises(VeridicalError, match="other weights"):
        evaluate(replace(planted, source=replace(source, weights="4567")), detector)
    with pytest.raises(VeridicalError, match="steps was 5 and is now 9"):
        evaluate(replace(planted, source=replace(source, sampler=replace(source.sampler, steps=9))), detector)


def test_a_detector_refuses_states_of_another_size_under_the_same_name(planted, detector):
    signals = replace(planted.signals, question_states=torch.zeros(len(planted), 5))
    with pytest.raises(VeridicalError, match="another model"):
        evaluate(replace(planted, signals=signals), detector)


def test_too_few_of_one_kind_is_an_error(planted):
    with pytest.raises(VeridicalError, match=r"has \d right and \d+ wrong"):
        train(planted.select([0, 2, 4, *range(1, 160, 2)]))


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30), st.booleans()), min_size=1, max_size=60))
def test_splits_keep_questions_and_groups_together(items):
    rows = [Trace("", f"Q {q}" if wrong else f" q  {q}", "", wrong, {"topic": str(t)}) for q, t, wrong in items]
    first, second, none = split(rows, (0.6, 0.4, 0), "Topic")
    assert sorted(first + second) == list(range(len(rows))) and not none
    for column in (0, 1):
        assert not {items[i][column] for i in first} & {items[i][column] for i in second}


def test_splits_are_stratified():
    rows = [Trace("", str(i), "", i >= 20) for i in range(200)]
    parts = split(rows, (0.7, 0.15, 0.15))
    assert [(len(part), sum(not rows[i].wrong for i in part)) for part in parts] == [(140, 14), (30, 3), (30, 3)]


@pytest.mark.parametrize(("max_error", "threshold"), [(0.1, -1), (0.25, 3 / 8), (0.5, 1)])
def test_the_abstention_threshold_by_hand(max_error, threshold):
    risk, wrong = torch.tensor([1, 2, 3, 4, 4, 6]) / 8, torch.tensor([0, 0, 0, 0, 1, 1]).bool()
    assert highest_risk(risk, wrong, max_error) == threshold


def test_the_authors_trace_folders_train_and_evaluate(planted, tmp_path):
    evidence = evidence_of(planted.signals, "paper")
    for index, row in enumerate(planted.rows[:80]):
        stored = {
            "features": evidence[index, : planted.signals.steps[index]].clone(),
            "label": int(row.wrong),
            "prompt_emb": planted.signals.question_states[index].bfloat16(),
            "meta": {"id": index, "model_path": "LLaDA", "question": row.question, "generated_text": row.answer},
        }
        torch.save(stored, tmp_path / f"{index:06}.pt")
    assert read_traces(tmp_path).signals.evidence.equal(evidence[:80])
    assert evaluate(tmp_path, train(tmp_path, test_share=0.3), quick=True).auroc["dynhd"].value > 0.8


@pytest.mark.parametrize("features", [Trace("an", "object", "", True), torch.ones(4, 2), torch.full((4, 3), torch.nan)])
def test_a_file_with_more_than_plain_evidence_is_refused(tmp_path, features):
    plain = {"features": torch.ones(4, 3), "label": 0, "prompt_emb": torch.ones(8)}
    torch.save(
        plain | ({"extra": features} if isinstance(features, Trace) else {"features": features}), tmp_path / "0.pt"
    )
    with pytest.raises(VeridicalError, match="not a DynHD trace"):
        read_traces(tmp_path)
