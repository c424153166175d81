"""Which tokens carry loss, against stock transformers with `labels`."""

import pytest
import torch

from tests.oracle import stock_inputs, user
from tests.scaffold.conftest import record
from tests.tiny import FAMILIES, photo
from veridical.api import VLM
from veridical.models.adapters import with_new_adapter
from veridical.models.vision_language import VisionLanguageModel, load_checkpoint
from veridical.scaffold.targets import form_of, target_of
from veridical.scaffold.training import student as student_module
from veridical.scaffold.training.features import FeatureStore
from veridical.scaffold.training.lessons import lessons_of
from veridical.scaffold.training.phase import run_phase
from veridical.scaffold.training.replay import Conversation
from veridical.scaffold.training.schedule import PAPER_QUESTIONS, PRESETS, Phase, plan
from veridical.scaffold.training.sheet import Sheet
from veridical.scaffold.training.student import Student

PAPERS = ["qwen2_5_vl", "internvl", "phi4_multimodal", "smolvlm"]
ENDINGS = ['["mug","desk"],', '"desk"]],', '[Conclusion]: c"]},', 'desk."}<end>']


class Classroom:
    def __init__(self, folder, tmp_path):
        self.stock, self.processor = load_checkpoint(folder, torch.device("cpu"), torch.float32)
        self.peft = with_new_adapter(self.stock, 2, 0.0)
        self.adapter = [weight for weight in self.peft.parameters() if weight.requires_grad]
        for weight in self.adapter:
            weight.data.normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
        self.model = VisionLanguageModel(self.stock, self.processor, learning=True)
        self.photos = {tmp_path / f"{number}.png": photo(number) for number in range(2)}
        for path, image in self.photos.items():
            image.save(path)
        first, second = self.photos
        self.records = [record(first), record(first, "Where is the desk?"), record(second)]
        self.form = form_of(self.records, "scaffold", "high")
        self.store = FeatureStore(VLM(self.model, "high"), tmp_path / "features", set(self.photos))
        self.examples = [example for (example,) in lessons_of(self.store, self.records, self.form, "scaffold")]
        self.student = Student(self.model, self.adapter, self.store.__getitem__)

    def stock_loss(self, fields):
        """Each example alone and whole, up to its last supervised token."""
        total, count = 0, 0
        for item, example in zip(self.records, self.examples, strict=True):
            inputs = dict(stock_inputs(self.processor, [user(self.form.asking(item.qa.text), self.photos[item.image])]))
            reply = torch.tensor(example.tokens[example.supervised(fields)])[None].long()
            start = inputs["input_ids"].shape[1]
            for name, fill in {
                "input_ids": None,
                "attention_mask": 1,
                "token_type_ids": 0,
                "mm_token_type_ids": 0,
            }.items():
                if name in inputs:
                    inputs[name] = torch.cat([inputs[name], reply if fill is None else torch.full_like(reply, fill)], 1)
            logits = self.stock(**inputs, use_cache=False).logits[0, start - 1 : -1]
            total, count = (
                total + torch.nn.functional.cross_entropy(logits, reply[0], reduction="sum"),
                count + len(logits),
            )
        return total / count

    def agrees_with_stock(self, fields):
        losses = [self.student(self.examples, fields)["loss"], self.stock_loss(fields)]
        ours, theirs = (torch.cat([g.flatten() for g in torch.autograd.grad(loss, self.adapter)]) for loss in losses)
        torch.testing.assert_close(losses[0], losses[1], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(ours, theirs, atol=1e-3 * float(theirs.abs().max()), rtol=1e-3)


@pytest.mark.parametrize("family", PAPERS)
def test_each_phase_supervises_its_fields_and_changes_only_the_adapter(family, checkpoint, tmp_path):
    room = Classroom(checkpoint(family), tmp_path)
    example, whole = room.examples[0], target_of(room.records[0]).text + "<end>"
    trained = [name for name, weight in room.peft.named_parameters() if weight.requires_grad]
    assert all(
        ".self_attn." in name and "lora_" in name and "vision" not in name and "extend" not in name for name in trained
    )
    for fields, ending in enumerate(ENDINGS, 1):
        supervised = room.model.decode(example.tokens[example.supervised(fields)].tolist(), special=True)
        assert whole.startswith(supervised) and supervised.endswith(ending)
        room.agrees_with_stock(fields)
        before = {name: weight.clone() for name, weight in room.peft.state_dict().items()}
        run_phase(
            room.student,
            Phase(fields, 2, 1e-2, "constant", 0),
            [room.examples] * 2,
            tmp_path / str(fields),
            1,
            0,
            lambda *_: None,
        )
        assert [name for name, weight in room.peft.state_dict().items() if not weight.equal(before[name])] == trained


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {*PAPERS, "instructblip"}))
def test_other_families_learn_as_stock_does_also_when_memory_is_short(family, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(student_module, "free_memory", lambda device: 0)
    Classroom(checkpoint(family), tmp_path).agrees_with_stock(4)


def test_every_reply_of_a_conversation_carries_loss_and_no_question(checkpoint, tmp_path):
    room = Classroom(checkpoint("smolvlm"), tmp_path)
    talks = [
        Conversation(next(iter(room.photos)), ["Is there a cat?", "Yes", "A dog?", "No"]),
        Conversation(None, ["a" * 9000, "b"]),
    ]
    lesson, too_long = lessons_of(room.store, talks, room.form, "scaffold")
    assert [room.model.decode(e.tokens[e.supervised(4)].tolist(), special=True) for e in lesson] == [
        "Yes<end>",
        "No<end>",
    ]
    together = room.student(lesson, 4, 1)["loss"]
    torch.testing.assert_close(together, sum(room.student([example], 4, 1)["loss"] for example in lesson))
    assert too_long == []


def test_a_token_that_straddles_a_cut_closes_the_earlier_field(smol, tmp_path):
    photo(0).save(tmp_path / "a.png")
    item = record(tmp_path / "a.png")
    ((example,),) = lessons_of(FeatureStore(smol, tmp_path, ()), [item], form_of([item], "scaffold", "low"), "scaffold")
    said = [smol.model.decode(example.tokens[example.supervised(n)].tolist(), special=True) for n in (1, 4)]
    assert said[0].endswith('"desk"],"') and said[1] == f" {target_of(item).text}<end_of_utterance>"


def test_only_the_verdicts_on_premises_are_stressed(smol, tmp_path):
    photo(0).save(tmp_path / "a.png")
    item = record(tmp_path / "a.png").model_copy(update={"premises": {"owl": False, "mug": True}})
    ((example,),) = lessons_of(FeatureStore(smol, tmp_path, ()), [item], form_of([item], "scaffold", "low"), "scaffold")
    sheet = Sheet(smol.model, [example], 1)
    pairs = zip(sheet.targets.tolist(), sheet.weights.tolist(), strict=True)
    assert [(smol.model.decode([token]), weight) for token, weight in pairs if weight != 1] == [(" No", 7), (" Yes", 3)]
    assert '["owl? No","mug? Yes","desk"]' in target_of(item).text


def test_the_default_is_the_papers_at_its_size_and_presets_share_its_budget():
    phases = plan("auto", PAPER_QUESTIONS).phases
    assert [(p.fields, p.epochs, p.rate) for p in phases] == [(1, 0.5, 5e-5), (2, 1, 4e-5), (3, 1, 3e-5), (4, 1, 3e-6)]
    assert plan("paper", 100).phases == phases and plan("auto", 100).phases[0].rate > 10 * phases[0].rate
    assert all(sum(p.epochs for p in plan(name, 20_000).phases) == pytest.approx(3.5) for name in PRESETS)
    assert [p.epochs for p in plan("s134", 20_000).phases] == pytest.approx([0.7, 1.4, 1.4])
    assert [(p.epochs, p.rate) for p in plan("all-at-once", 500).phases] == [
        (p.epochs, p.rate) for p in plan("auto", 500).phases
    ]
