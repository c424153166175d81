"""Our detector beside DynHD in its authors' exact form, on relations seen and unseen in training.

    python benchmarks/diffusion_forms.py runs/trex/train runs/trex/test

The exact form embeds each question in a pass of its own. That pass is made here, which spares a second collection.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from veridical import diffusion, stats
from veridical.diffusion.rivals import rivals_of
from veridical.diffusion.splits import split

FOLDS = 3
RIVALS = ("tre", "logistic_evidence", "logistic_question")


@torch.no_grad()
def with_question_pass(traces, backbone):
    questions = [row.question for row in traces.rows]
    states = torch.cat([backbone.embed(questions[start : start + 32]) for start in range(0, len(questions), 32)])
    return replace(traces, signals=replace(traces.signals, question_states=states.cpu()))


def about(traces, relations):
    return traces.select([index for index, row in enumerate(traces.rows) if row.columns["relation"] in relations])


def show(name, interval):
    print(f"{name:44}{interval.value:.3f} ({interval.low:.3f} to {interval.high:.3f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training")
    parser.add_argument("test")
    arguments = parser.parse_args()
    training, test = diffusion.read_traces(arguments.training), diffusion.read_traces(arguments.test)
    backbone = diffusion.load(training.source.model).backbone
    exact_training, exact_test = with_question_pass(training, backbone), with_question_pass(test, backbone)

    exact = diffusion.train(exact_training, form="paper", test_share=0)
    rivals = rivals_of(exact)
    shown = {name: rivals[name] for name in ("no_filter", "no_reference", "no_regularisers", "logistic_question")}
    for name, score in {"whole": exact.scorer.risk, **shown}.items():
        wrong = exact_test.examples.wrong.numpy()
        show(f"exact form, {name}", stats.auroc_interval(wrong, score(exact_test.signals).numpy()))

    # Each fold's relations are tested by detectors that saw none of them. A figure is the mean over the folds.
    relations = {row.columns["relation"] for row in training.rows}
    statistics, offset, risks, labels = {}, 0, [], []
    for fold in split(training.rows, [1 / FOLDS] * FOLDS, "relation"):
        unseen = {training.rows[index].columns["relation"] for index in fold}
        ours = diffusion.train(about(training, relations - unseen), test_share=0)
        exact = diffusion.train(about(exact_training, relations - unseen), form="paper", test_share=0)
        held_out, rivals = about(test, unseen).examples, rivals_of(ours)
        scores = {
            "dynhd": ours.scorer.risk(held_out.signals),
            "exact form": exact.scorer.risk(about(exact_test, unseen).signals),
            **{name: rivals[name](held_out.signals) for name in RIVALS},
        }
        wrong = held_out.wrong.numpy()
        for name, score in scores.items():
            statistic = stats.auroc_statistic(wrong, score.numpy(), offset + np.arange(len(wrong)))
            statistics.setdefault(name, []).append(statistic)
        offset += len(wrong)
        risks += scores["dynhd"].tolist()
        labels += wrong.tolist()
    for name, folds in statistics.items():
        mean = stats.bootstrap(lambda weights, folds=folds: np.mean([fold(weights) for fold in folds], 0), offset)
        show(f"unseen relations, {name}", mean)
    print(f"unseen relations, calibration error {stats.calibration_error(labels, risks):.3f}")


if __name__ == "__main__":
    main()
