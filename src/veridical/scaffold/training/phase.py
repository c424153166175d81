"""One phase on transformers' Trainer, with its own optimiser, resumed from its last whole checkpoint."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from veridical.errors import VeridicalError
from veridical.scaffold.training.lessons import Bundle, collate
from veridical.scaffold.training.schedule import Phase
from veridical.scaffold.training.student import Student

BUNDLES_IN_A_STEP = 2
SAVE_EVERY = 25  # steps
_WHOLE = "whole"  # Trainer writes a checkpoint file by file, so a kill can leave part of one

Report = Callable[[int, int, float], None]  # the step, how many there are, and its loss


class _OneDeviceEach(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """With several GPUs and no launcher, Trainer would copy the model by DataParallel."""
        return min(1, super().n_gpu)


class _Watcher(TrainerCallback):
    def __init__(self, report: Report) -> None:
        self.report = report

    def on_log(self, arguments: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            if not math.isfinite(logs["loss"]):
                raise VeridicalError("The loss is no longer a number; lower --lr, or use --dtype float32.")
            self.report(state.global_step, state.max_steps, logs["loss"])

    def on_save(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        arguments.distributed_state.wait_for_everyone()
        (Path(arguments.output_dir) / f"checkpoint-{state.global_step}" / _WHOLE).touch()


def run_phase(
    student: Student, phase: Phase, bundles: Sequence[Bundle], folder: Path, processes: int, seed: int, report: Report
) -> None:
    each = max(1, BUNDLES_IN_A_STEP // processes)
    steps = math.ceil(phase.epochs * len(bundles) / (each * processes))
    arguments = _OneDeviceEach(
        str(folder),
        max_steps=steps,
        per_device_train_batch_size=each,
        learning_rate=phase.rate,
        lr_scheduler_type=phase.curve,
        warmup_steps=min(math.ceil(phase.warmup * steps) if phase.warmup < 1 else int(phase.warmup), steps // 4),
        weight_decay=0.05,
        adam_beta2=0.95,
        seed=seed,
        use_cpu=student.model.decoder.device.type == "cpu",
        save_steps=SAVE_EVERY,
        save_total_limit=2,
        logging_steps=1,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
    )
    trainer = Trainer(student, arguments, partial(collate, phase.fields), bundles, callbacks=[_Watcher(report)])
    trainer.remove_callback(PrinterCallback)
    whole = [mark.parent for mark in folder.glob(f"checkpoint-*/{_WHOLE}")]
    last = max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)
    with torch.enable_grad():
        trainer.train(resume_from_checkpoint=last and str(last))
