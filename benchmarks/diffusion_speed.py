"""Times `collect` against a plain loop over single questions, and the share of its time that evidence takes.

    python benchmarks/diffusion_speed.py runs/trex/development.jsonl

All figures are process CPU time, and the contenders take turns on the same questions.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

import torch
from transformers import AutoModelForMaskedLM

from veridical import diffusion
from veridical.diffusion import denoising
from veridical.diffusion.backbones import masked
from veridical.diffusion.evidence import evidence_of
from veridical.diffusion.recorder import Recorder

seconds = Counter()

# `summarise` also holds the softmax that sampling needs anyway, so the share of these is an upper bound.
EVIDENCE_WORK = [(denoising, "summarise"), (masked, "_mean_over"), (Recorder, "__call__"), (Recorder, "finish")]


@contextmanager
def timed(name):
    start = time.process_time()
    yield
    seconds[name] += time.process_time() - start


@torch.no_grad()
def plain_loop(stock, backbone, question, length):
    """The stock model in the same dtype, revealing the surest token at each step. It records nothing."""
    before, after = backbone.encode(question, length)
    ids = torch.tensor([before + [backbone.mask_id] * length + after])
    for _ in range(length):
        open_slots = (ids[0] == backbone.mask_id).nonzero()[:, 0]
        confidence, tokens = stock(input_ids=ids).logits[0, open_slots].float().softmax(-1).max(-1)
        ids[0, open_slots[confidence.argmax()]] = tokens[confidence.argmax()]


def collect(name, model, questions):
    with tempfile.TemporaryDirectory() as folder:
        with timed(name):
            model.collect(questions, folder)
        return diffusion.read_traces(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=int, default=128, help="questions a round; the slow loops take every eighth")
    arguments = parser.parse_args()
    questions = list(diffusion.read_questions(arguments.questions))
    model = diffusion.load(device="cpu")
    singly, backbone, length = replace(model, batch_size=1), model.backbone, model.sampler.length
    stock = AutoModelForMaskedLM.from_pretrained(model.source.model, dtype=backbone.model.dtype)
    model.ask(questions[-1])
    plain_loop(stock, backbone, questions[-1].text, length)

    counts = Counter()
    for start in range(0, arguments.rounds * arguments.size, arguments.size):
        batch = questions[start : start + arguments.size]
        sample = sorted(batch, key=lambda question: backbone.width(question.text, length))[4::8]
        with ExitStack() as stack:
            for owner, name in EVIDENCE_WORK:
                stack.enter_context(patch.object(owner, name, timed("evidence")(getattr(owner, name))))
            traces = collect("collect", model, batch)
        with timed("evidence"):
            evidence_of(traces.signals, "lenient")
        with timed("plain loop"):
            for question in sample:
                plain_loop(stock, backbone, question.text, length)
        collect("collect --batch-size 1", singly, sample)
        with timed("--question-pass"):
            backbone.embed([question.text for question in sample])
        counts.update(dict.fromkeys(["collect", "evidence"], len(batch)))
        counts.update(dict.fromkeys(["plain loop", "collect --batch-size 1", "--question-pass"], len(sample)))

    each = {name: seconds[name] / count for name, count in counts.items()}
    for name, cost in each.items():
        print(f"{name:24}{1000 * cost:7.1f} ms a question, {cost / each['collect']:.3f} times collect")
    print(f"evidence adds {each['evidence'] / (each['collect'] - each['evidence']):.1%} ({backbone.model.dtype})")


if __name__ == "__main__":
    main()
