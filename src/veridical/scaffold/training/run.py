"""A whole training, into a folder that the same command can finish."""

import hashlib
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from accelerate import PartialState
from peft import set_peft_model_state_dict

from veridical.api import VLM
from veridical.errors import VeridicalError
from veridical.files.adapters import CONFIG_FILE, FORM_FILE, PHASES, WEIGHTS_FILE, ReplyForm, lasting_name
from veridical.files.journal import Journal, claim_folder, read_settings
from veridical.models.adapters import with_new_adapter
from veridical.models.hardware import choose_device, choose_dtype
from veridical.models.tensor_files import explained_writes, read_tensors
from veridical.models.vision_language import VisionLanguageModel, check_detail, load_checkpoint
from veridical.progress import Progress, unwatched
from veridical.scaffold.records import Record
from veridical.scaffold.targets import form_of
from veridical.scaffold.training.examples import MAX_TOKENS, Lesson
from veridical.scaffold.training.features import FeatureStore
from veridical.scaffold.training.lessons import bundled, lessons_of
from veridical.scaffold.training.phase import Report, run_phase
from veridical.scaffold.training.replay import Conversation, own_answers
from veridical.scaffold.training.schedule import Schedule
from veridical.scaffold.training.student import Student

_SCRATCH, _JOURNAL = ".training", "training.jsonl"
_FEWEST_SEEN = 1000  # questions, over all epochs; about a fifth of the smallest run that we have measured


@contextmanager
def _unreported(label: str) -> Iterator[Report]:
    yield lambda *_: None


def _digest(data: object) -> str:
    return hashlib.sha256(repr(data).encode()).hexdigest()


@dataclass
class Training:
    records: Sequence[Record]
    schedule: Schedule
    model: str
    device: str = "auto"
    dtype: str = "auto"
    detail: str = "auto"
    replay: Sequence[Conversation] | None = None  # None for the base model's own answers
    seed: int = 42
    watch: Progress = unwatched
    reporting: Callable[[str], Any] = _unreported  # a context for each phase, which gives its `Report`
    say: Callable[[str], None] = lambda _: None

    def run(self, out: Path, *, overwrite: bool = False) -> None:
        """The adapter after each phase is in `phases/N`, and the last also in `out` itself."""
        device = choose_device(self.device)
        newer = self._newer_settings() if overwrite else self._follow_earlier(out)
        state = PartialState(cpu=device.type == "cpu", timeout=timedelta(days=1))  # the others wait for replay
        form = form_of(self.records, self.schedule.style, check_detail(self.detail))
        folders = [out / PHASES / str(number) for number in range(1, len(self.schedule.phases) + 1)]
        stock, processor = self._load(state.device)  # before `overwrite` removes anything
        with ExitStack() as stack:
            if state.is_main_process:
                ours = [CONFIG_FILE, WEIGHTS_FILE, FORM_FILE, PHASES, _SCRATCH]
                journal = stack.enter_context(
                    claim_folder(out, _JOURNAL, self._settings() | newer, "step", ours, overwrite=overwrite)
                )
            else:
                self.watch, self.reporting, self.say = unwatched, _unreported, lambda _: None
            state.wait_for_everyone()
            if folders[-1].exists():
                self.say("Its training was finished already; --overwrite starts afresh.")
            else:
                if state.is_main_process and "started" not in journal:  # from here on, other settings are refused
                    journal.append({"step": "started"})
                with explained_writes(out):
                    self._train(stock, processor, form, out / _SCRATCH, folders, state)
            if state.is_main_process:
                for name in (FORM_FILE, WEIGHTS_FILE, CONFIG_FILE):  # the folder is an adapter once the last is there
                    Path(shutil.copy(folders[-1] / name, out / f".{name}.part")).replace(out / name)
                shutil.rmtree(out / _SCRATCH, ignore_errors=True)
            state.wait_for_everyone()

    def _follow_earlier(self, out: Path) -> dict[str, Any]:
        """Gives what the run's format adds. Format 1 began under another default schedule, and keeps its epochs."""
        stored = (out.is_dir() and read_settings(out / _JOURNAL)) or {}
        if "phases" not in stored or "training_version" in stored:
            return self._newer_settings()
        pairs = zip(self.schedule.phases, stored["phases"], strict=False)
        self.schedule = replace(self.schedule, phases=tuple(replace(new, epochs=old["epochs"]) for new, old in pairs))
        return {}

    def _newer_settings(self) -> dict[str, Any]:
        return {"training_version": 2, "premises": _digest([record.premises for record in self.records])}

    def _settings(self) -> dict[str, Any]:
        return {
            "model": lasting_name(self.model),
            "dtype": self.dtype,
            "detail": self.detail,
            "seed": self.seed,
            **asdict(self.schedule),
            "data": _digest([(record.image, record.qa, record.annotation) for record in self.records]),
            "replay": "own answers" if self.replay is None else _digest(self.replay),
        }

    def _load(self, device: torch.device) -> tuple[Any, Any]:
        dtype = choose_dtype(self.dtype, device)
        # float16 would need its loss scaled.
        return load_checkpoint(lasting_name(self.model), device, torch.float32 if dtype == torch.float16 else dtype)

    def _train(
        self, stock: Any, processor: Any, form: ReplyForm, scratch: Path, folders: Sequence[Path], state: PartialState
    ) -> None:
        store = FeatureStore(
            VLM(VisionLanguageModel(stock, processor), self.detail),
            scratch / "features",
            {record.image for record in self.records},
        )
        if store.vlm.model.family.features_read_the_text:
            raise VeridicalError(f"{self.model} has no chat format to train on; choose another model.")
        form = form.model_copy(update={"image_options": self._usual_image_options(store.vlm)})
        lessons = self._lessons(store, self.records, form)
        if not lessons:
            raise VeridicalError("Every question is too long for the model; lower --detail.")
        if (seen := len(lessons) * sum(phase.epochs for phase in self.schedule.phases)) < _FEWEST_SEEN:
            self.say(f"This run shows the model {seen:.0f} questions. Under {_FEWEST_SEEN:,}, expect broken answers.")
        for turn in range(state.num_processes):  # the first asks the base model, and the others read its answers
            if turn == state.process_index:
                general = self._replay(store, scratch)
            state.wait_for_everyone()
        replay = self._lessons(store, general, form)

        torch.manual_seed(self.seed)
        peft = with_new_adapter(stock, self.schedule.rank, self.schedule.dropout).train()
        store.vlm = VLM(VisionLanguageModel(stock, processor, learning=True), self.detail)
        student = Student(store.vlm.model, [p for p in peft.parameters() if p.requires_grad], store.__getitem__)
        for number, (phase, folder) in enumerate(zip(self.schedule.phases, folders, strict=True), 1):
            if folder.exists():
                set_peft_model_state_dict(peft, read_tensors(folder / WEIGHTS_FILE))
                continue
            seed = self.seed + number
            bundles = bundled(lessons + replay if phase.replay else lessons, random.Random(seed))
            with self.reporting(f"Phase {number} of {len(folders)}") as report:
                run_phase(student, phase, bundles, scratch / str(number), state.num_processes, seed, report)
            if state.is_main_process:
                folder.parent.mkdir(exist_ok=True)
                with TemporaryDirectory(dir=scratch) as temporary:
                    peft.save_pretrained(draft := Path(temporary) / "adapter", save_embedding_layers=False)
                    (draft / "README.md").unlink(missing_ok=True)  # an empty form
                    form.write(draft)
                    draft.rename(folder)
            state.wait_for_everyone()

    def _usual_image_options(self, vlm: VLM) -> dict[str, Any]:
        if vlm.detail == "high":
            return {}
        photos = list(dict.fromkeys(record.image for record in self.records))
        images = sorted((vlm.open(path).image for path in photos[:: len(photos) // 9 + 1]), key=lambda i: max(i.size))
        return vlm.model.family.image_options(vlm.detail, [images[len(images) // 2]])

    def _replay(self, store: FeatureStore, scratch: Path) -> Sequence[Record | Conversation]:
        if self.replay is not None:
            return self.replay
        with Journal(scratch / "replay.jsonl", {}, key="key") as journal:
            return list(own_answers(store, self.records, journal, self.seed, self.watch))

    def _lessons(self, store: FeatureStore, items: Sequence[Record | Conversation], form: ReplyForm) -> list[Lesson]:
        made = lessons_of(store, items, form, self.schedule.style)
        lessons = [lesson for lesson in self.watch(made, "Tokenising", len(items), 0) if lesson] if items else []
        if dropped := len(items) - len(lessons):
            self.say(f"Left out {dropped} examples that exceed {MAX_TOKENS} tokens or the model's context.")
        return lessons
