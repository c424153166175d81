"""Fits a scorer: DynHD's two stages with its authors' settings, then the probe and the calibration."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from veridical.diffusion.evidence import evidence_of
from veridical.diffusion.fitting import auroc, optimise, regression, seeded, tuned_regression
from veridical.diffusion.network import MovingHinge, ReferenceGenerator, path_score, rebound_score
from veridical.diffusion.scorer import Form, Scorer
from veridical.diffusion.traces import Examples

BATCH_SIZE = 32
PATH_WEIGHT, REBOUND_WEIGHT = 0.05, 0.2


def fit_scorer(training: Examples, validation: Examples, form: Form, seed: int = 0) -> Scorer:
    signals = training.signals
    with seeded(seed):
        scorer = Scorer(form, signals.question_states.shape[1], int(signals.steps.max())).eval()
        evidence = evidence_of(signals, form.token_filter)
        if scorer.generator is not None:
            _fit_reference(scorer.generator, training, evidence)
        _fit_deviation(scorer, training, evidence, validation)
        if form.answer_states:
            states, held_out = scorer.answer_states(signals), scorer.answer_states(validation.signals)
            scorer.probe = tuned_regression(states, training.wrong, held_out, validation.wrong)
        scorer.calibration = regression(scorer.votes(validation.signals), validation.wrong, strength=1.0)
    return scorer


def _fit_reference(generator: ReferenceGenerator, training: Examples, evidence: Tensor) -> None:
    questions, live = training.signals.question_states, training.signals.live

    def loss_of(rows: Tensor) -> Tensor:
        return smooth_l1_loss(generator(questions[rows], live[rows])[live[rows]], evidence[rows][live[rows]])

    right = (~training.wrong).nonzero()[:, 0]
    optimise(generator, loss_of, right, epochs=10, batch_size=BATCH_SIZE, rate=1e-3, decay=0.05)


def _fit_deviation(scorer: Scorer, training: Examples, evidence: Tensor, validation: Examples) -> None:
    reference, live = scorer.reference(training.signals), training.signals.live
    path_hinge, rebound_hinge = MovingHinge(), MovingHinge()

    def loss_of(rows: Tensor) -> Tensor:
        seen, expected, wrong = evidence[rows], reference[rows], training.wrong[rows]
        logit, weights = scorer.deviation(seen, expected, live[rows])
        loss = binary_cross_entropy_with_logits(logit, wrong.float())
        if scorer.form.regularisers:
            loss = loss + REBOUND_WEIGHT * rebound_hinge(rebound_score(seen, weights), wrong)
            if scorer.form.reference:
                loss = loss + PATH_WEIGHT * path_hinge(path_score(seen, expected, weights), wrong)
        return loss

    def merit() -> float:
        return auroc(validation.wrong, scorer.votes(validation.signals)[:, 0])

    rows = torch.arange(len(evidence))
    optimise(scorer.deviation, loss_of, rows, epochs=30, batch_size=BATCH_SIZE, rate=3e-4, decay=0.0, merit=merit)
