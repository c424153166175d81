"""CPU seconds for a training step of eight questions, beside a plain Trainer set-up on the same ones."""

import argparse
import random
import shutil
import tempfile
from functools import partial
from pathlib import Path

from transformers import PrinterCallback, Trainer, TrainingArguments

from benchmarks.common import SMALL, cpu_timed, load_stock, print_table
from veridical.api import VLM
from veridical.files.photos import open_photo
from veridical.models.adapters import with_new_adapter
from veridical.models.vision_language import VisionLanguageModel
from veridical.scaffold.dataset import read_records
from veridical.scaffold.targets import form_of, target_of
from veridical.scaffold.training.features import FeatureStore
from veridical.scaffold.training.lessons import bundled, lessons_of
from veridical.scaffold.training.phase import run_phase
from veridical.scaffold.training.schedule import Phase, Schedule
from veridical.scaffold.training.student import Student

QUESTIONS, STEP = 24, 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder from `scaffold build`")
    records = read_records(parser.parse_args().data, "train")[:QUESTIONS]
    model, processor = load_stock(SMALL)
    peft = with_new_adapter(model, Schedule.rank, Schedule.dropout).train()
    form, scratch = form_of(records, "scaffold", "low"), Path(tempfile.mkdtemp())

    def collate(some):
        texts = [
            processor.apply_chat_template(
                [
                    {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": form.asking(r.qa.text)}]},
                    {"role": "assistant", "content": [{"type": "text", "text": target_of(r).text}]},
                ]
            )
            for r in some
        ]
        images = [[open_photo(r.image).image] for r in some]
        inputs = processor(text=texts, images=images, do_image_splitting=False, padding=True, return_tensors="pt")
        tokens = inputs["input_ids"]
        asked = (tokens == model.generation_config.eos_token_id).cumsum(1) == 0
        return inputs.to(model.dtype) | {"labels": tokens.masked_fill(asked | (inputs["attention_mask"] == 0), -100)}

    def plain():
        options = {"use_cpu": True, "disable_tqdm": True, "remove_unused_columns": False, "save_strategy": "no"}
        arguments = TrainingArguments(scratch, num_train_epochs=1, per_device_train_batch_size=STEP, **options)
        trainer = Trainer(peft, arguments, collate, records)
        trainer.remove_callback(PrinterCallback)
        trainer.train()

    vlm = VLM(VisionLanguageModel(model, processor, learning=True), "low")
    store = FeatureStore(vlm, scratch / "features", {record.image for record in records})
    student = Student(vlm.model, [p for p in peft.parameters() if p.requires_grad], store.__getitem__)

    def ours(fields):
        bundles = bundled(list(lessons_of(store, records, form, "scaffold")), random.Random(0))
        run_phase(student, Phase(fields, 1, 1e-5, "constant", 0), bundles, scratch / "run", 1, 0, lambda *_: None)
        shutil.rmtree(scratch / "run")

    rival = cpu_timed(plain)[1]
    seconds = {"all fields, photos not yet encoded": cpu_timed(lambda: ours(4))[1]}
    seconds |= {name: cpu_timed(partial(ours, n))[1] for name, n in (("all fields", 4), ("entities only", 1))}
    shutil.rmtree(scratch)
    rows = [[name, f"{own * STEP / QUESTIONS:.2f}", f"{rival / own:.1f}"] for name, own in seconds.items()]
    print_table(["step", "seconds", "speed"], [["plain Trainer", f"{rival * STEP / QUESTIONS:.2f}", "1"], *rows])


if __name__ == "__main__":
    main()
