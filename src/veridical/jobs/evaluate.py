"""Methods on one benchmark, beside plain greedy decoding and the controls, in a folder that a later run can finish."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from veridical.catalog import describe, resolve
from veridical.engine.method import Method
from veridical.engine.row import Options
from veridical.engine.sampling import Sampling
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Benchmark, Response
from veridical.evaluation.compare import Run, compare
from veridical.evaluation.selection import Selection
from veridical.files.atomic import write_text
from veridical.files.journal import Journal, read_settings
from veridical.jobs.answering import IMAGES_IN_A_BATCH, Answering, Share
from veridical.jobs.caption import row_key
from veridical.jobs.workers import Record, Workers
from veridical.progress import Progress, unwatched
from veridical.report.comparison import FILE_NAMES, write_reports

BASELINE = "plain"
COOLING = 0.25
IDS_FILE = "ids.txt"
_LIBRARIES = ("veridical", "torch", "transformers", "tokenizers", "pillow")


@dataclass(frozen=True)
class Arm:
    """One way of decoding. `controls` names the arms whose gain it tries to mimic."""

    name: str
    methods: tuple[Method, ...]
    sampling: Sampling
    controls: tuple[str, ...] = ()

    @property
    def file_name(self) -> str:
        """A name that had to be simplified gains a digest, so that two arms never share a file."""
        simple = re.sub(r"[^a-z0-9+]+", "-", self.name.lower()).strip("-")[-80:]
        return (
            f"{simple}.jsonl" if simple == self.name.replace(" ", "-") else f"{simple}-{row_key(self.name)[:6]}.jsonl"
        )


def plan_arms(choices: Mapping[str, tuple[Method, ...]], sampling: Sampling, cooling: float = COOLING) -> list[Arm]:
    """Plain greedy first. Where the methods sample, the plain model samples too, as it is and cooled."""
    if not 0 < cooling < 1:
        raise VeridicalError(f"The cooling is {cooling}; it must lie between 0 and 1.")
    plain, greedy = resolve(BASELINE), Sampling(seed=sampling.seed)
    arms = [
        Arm(name, methods, sampling if sampling.temperature and all(method.samples for method in methods) else greedy)
        for name, methods in choices.items()
        if methods != plain
    ]
    baselines = [Arm(BASELINE, plain, greedy)]
    if sampling.temperature:
        baselines.append(Arm(f"{BASELINE} sampled", plain, sampling))
    if sampled := tuple(arm.name for arm in arms if arm.sampling.temperature):
        cooled = replace(sampling, temperature=sampling.temperature * cooling)
        arms.append(Arm(f"{BASELINE} cooled", plain, cooled, sampled))
    return baselines + arms


@dataclass
class Evaluation:
    benchmark: Benchmark
    workers: Workers
    settings: Mapping[str, Any]  # all else that decides the answers, such as the model's name
    batch_size: int = IMAGES_IN_A_BATCH
    watch: Progress = unwatched
    say: Callable[[str], None] = lambda _: None
    errors: list[str] = field(default_factory=list)
    _answering: Answering = field(default_factory=Answering, init=False)

    def report(self, arms: Sequence[Arm], selection: Selection, folder: Path, notes: Sequence[str] = ()) -> Record:
        """Answers, compares, and writes the reports."""
        taken = [folder / name for name in (IDS_FILE, *FILE_NAMES) if (folder / name).exists()]
        if taken and read_settings(folder / arms[0].file_name) is None:
            raise VeridicalError(f"{taken[0]} is not from an earlier eval; choose another --out.")
        for note in self.benchmark.lacking():
            self.say(note)
        comparison = compare(self.benchmark, self.runs(arms, selection, folder))
        comparison["warnings"] += notes
        own = {arm.file_name for arm in arms}
        if others := sorted(path.name for path in folder.glob("*.jsonl") if path.name not in own):
            self.say(f"{folder} also holds {', '.join(others)}; name their methods too to have them in the report.")
        write_text(folder / IDS_FILE, "".join(f"{image}\n" for image in selection.images), overwrite=True)
        write_reports(comparison, folder, overwrite=True)
        return comparison

    def runs(self, arms: Sequence[Arm], selection: Selection, folder: Path) -> list[Run]:
        if self.benchmark.options.judge is None:  # a scorer that lacks a judge or a file says so now, not hours later
            self.benchmark.score([Response(self.benchmark.by_id[selection.items[0].id], "Yes")])
        with ExitStack() as stack:
            journals = [Journal(folder / arm.file_name, self._settings(arm, selection), key="id") for arm in arms]
            for journal in journals:  # any refusal comes before any work
                stack.enter_context(journal)
            total, done = len(arms) * len(selection.items), sum(map(len, journals))
            if done < total:
                deque(self.watch(self._answer(arms, journals, selection), "Answering", total, done), maxlen=0)
            if not all(map(len, journals)):
                raise VeridicalError(f"No photo could be read ({self.errors[0]}).")
            return [run for arm, journal in zip(arms, journals, strict=True) for run in self._read(arm, journal)]

    def _answer(self, arms: Sequence[Arm], journals: Sequence[Journal], selection: Selection) -> Iterator[Record]:
        by_arm = {arm.name: journal for arm, journal in zip(arms, journals, strict=True)}
        shares = list(self._shares(arms, by_arm, selection))
        for result in self.workers.run(self._answering, shares, ordered=True, singly=True):
            journal, record = by_arm[result["arm"]], result["answer"]
            if record["id"] not in journal:
                journal.append(record)
                if "error" in record and record["error"] not in self.errors:
                    self.errors.append(record["error"])
                yield record

    def _shares(self, arms: Sequence[Arm], journals: Mapping[str, Journal], selection: Selection) -> Iterator[Share]:
        """The batches that are not finished. They are the same however many workers there are."""
        images = selection.images
        for start in range(0, len(images), self.batch_size):
            some = selection.only(images[start : start + self.batch_size])
            if behind := [arm for arm in arms if any(item.id not in journals[arm.name] for item in some.items)]:
                yield Share(some, {arm.name: Options(arm.methods, arm.sampling) for arm in behind})

    def _read(self, arm: Arm, journal: Journal) -> list[Run]:
        settings = {key: value for key, value in journal.settings.items() if key != "images"}
        run = Run(arm.name, self.benchmark.read(journal.path), settings)
        name = f"{arm.name} to {arm.sampling.temperature:g}"
        return [replace(run, name=f"{name}, for {other}", control_for=other) for other in arm.controls] or [run]

    def _settings(self, arm: Arm, selection: Selection) -> Record:
        items = selection.items
        prompts = {item.prompt for item in items}
        return {
            **self.settings,
            "benchmark": self.benchmark.name,
            "images": selection.images,
            "questions": row_key(*((item.id, item.prompt, item.max_tokens) for item in items)),
            "prompt": prompts.pop() if len(prompts) == 1 else self.settings.get("prompt"),
            "max_tokens": max(item.max_tokens for item in items),
            "methods": describe(arm.methods),
            **asdict(arm.sampling),
            "batch_size": self.batch_size,
            "versions": {name: version(name) for name in _LIBRARIES},
        }
