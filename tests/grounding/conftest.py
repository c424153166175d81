"""A tiny model that follows a script, before witnesses whose verdicts the test chooses."""

import pytest

import veridical
from tests import tiny
from veridical.grounding.rule import Rule
from veridical.grounding.sight import Sight


class Script(veridical.Method):
    """Goes on with the first text that fits what is written and is not banned. It ends where none does."""

    def __init__(self, *texts):
        self.texts = texts

    def contrast(self, step):
        model, written = step.row.model, step.row.transcript.text
        rests = [text[len(written) :] for text in self.texts if text.startswith(written)]
        wanted = [model.tokenize(rest)[0] if rest else min(model.end_tokens) for rest in rests]
        step.logits = step.logits.clone()
        for rank, token in enumerate(dict.fromkeys([*wanted, min(model.end_tokens)])):
            step.logits[token] += 10_000 - 100 * rank


@pytest.fixture
def scene(monkeypatch):
    """Set `risks` by a thing's name, a colour or a count, and `noticed` to what the detector finds unasked."""

    class Scene:
        risks: dict
        noticed: list

    Scene.risks, Scene.noticed = {"person": 0.4}, []
    monkeypatch.setattr(Rule, "risk", lambda _, claim, __: Scene.risks.get(claim.value or claim.thing, 0.01))
    monkeypatch.setattr(Sight, "noticed", lambda *_: Scene.noticed)
    monkeypatch.setattr("veridical.grounding.graphics._SURE_OF_A_PHOTO", -float("inf"))
    return Scene


@pytest.fixture
def say(wrap, checkpoint, scene):
    """The grounded answer of a model that would write these texts. What is streamed must be that answer."""
    vlm = wrap("llava")

    def answer(*texts, prompt="Describe this image.", strictness=0.5, image=None, **options):
        grounded = veridical.Grounded(detector=checkpoint("OwlViT"), strictness=strictness, look_closer=False)
        stream = vlm.stream(image or tiny.photo(0), prompt, method=[grounded, Script(*texts)], **options)
        assert "".join(stream) == stream.answer.text != ""
        assert all(stream.answer.text[claim.start : claim.end] == claim.text for claim in stream.answer.claims)
        assert stream.answer.tokens <= options.get("max_tokens", 512)
        assert vlm.scheduler.cache.slots_in_use == 0
        return stream.answer

    return answer
