"""Other ways to rank answers by risk. Higher is riskier."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from veridical.diffusion.detector import Detector
from veridical.diffusion.evidence import evidence_of
from veridical.diffusion.fitting import tuned_regression
from veridical.diffusion.network import stretch
from veridical.diffusion.scorer import FORMS, Form
from veridical.diffusion.signals import Signals
from veridical.diffusion.tracedet import fit_tracedet
from veridical.diffusion.training import fit_scorer
from veridical.diffusion.untrained import UNTRAINED

Rival = Callable[[Signals], Tensor]


def rivals_of(detector: Detector, *, networks: bool = True) -> dict[str, Rival]:
    """Those that the detector's kind of traces allows. Each is fitted on the detector's examples when it is called."""
    training, validation, form = detector.training, detector.validation, detector.scorer.form

    def flat_evidence(signals: Signals) -> Tensor:
        live = torch.ones(len(signals), detector.scorer.steps, dtype=torch.bool)
        return stretch(evidence_of(signals, form.token_filter), signals.steps, live).flatten(1)

    def logistic(features: Rival) -> Rival:
        return lambda signals: tuned_regression(
            features(training.signals), training.wrong, features(validation.signals), validation.wrong
        )(features(signals))[:, 0]

    def refitted(other: Form) -> Rival:
        return lambda signals: fit_scorer(training, validation, other, detector.seed).risk(signals)

    has_tokens = training.signals.entropy is not None
    rivals = dict(UNTRAINED) if has_tokens else {}
    rivals["logistic_evidence"] = logistic(flat_evidence)
    rivals["logistic_question"] = logistic(lambda signals: signals.question_states)
    if not networks:
        return rivals
    forms = {"no_reference": replace(form, reference=False), "no_regularisers": replace(form, regularisers=False)}
    if has_tokens:
        rivals["tracedet"] = lambda signals: fit_tracedet(training, validation, detector.seed).score(signals)
        forms = {"paper_form": FORMS["paper"], "no_filter": replace(form, token_filter="none"), **forms}
    if form.answer_states:
        rivals["answer_states_only"] = lambda signals: detector.scorer.votes(signals)[:, 1]
        rivals["no_answer_states"] = lambda signals: detector.scorer.votes(signals)[:, 0]
    return rivals | {name: refitted(other) for name, other in forms.items() if other != form}
