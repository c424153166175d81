"""What `eval`, `tune` and `score` share: options, the judge, and how they print a comparison."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veridical.cli.options import Loading, Settings, parse_settings

if TYPE_CHECKING:
    from veridical.chat import Chat
    from veridical.engine.method import Method
    from veridical.engine.sampling import Sampling
    from veridical.evaluation.benchmark import Benchmark
    from veridical.evaluation.protocols import Protocol
    from veridical.evaluation.selection import Selection
    from veridical.jobs.evaluate import Evaluation
    from veridical.jobs.workers import Workers

BenchmarkName = Annotated[str, typer.Argument(help="chair, pope, amber, mme, mmhal or pairwise.")]


@dataclass(kw_only=True)
class Benchmarking:
    """An option that is given overrides the protocol's."""

    images: Annotated[Path, typer.Option(help="The folder of the photos.")]
    data: Annotated[list[Path], typer.Option(help="The benchmark's files, or a folder of them. May be repeated.")]
    protocol: Annotated[str | None, typer.Option(help="dlc or crg: that paper's way of running.")] = None
    ids: Annotated[Path | None, typer.Option(help="Only these images: a .txt with one on each line, or a table.")] = (
        None
    )
    settings: Settings = None
    prompt: Annotated[str | None, typer.Option(help="{question} in it stands for the benchmark's own.")] = None
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The longest answer. [default: 512]")] = None
    temperature: Annotated[float | None, typer.Option(help="For the methods. [default: 0, greedy]")] = None
    top_k: int | None = None
    top_p: float | None = None
    seed: Annotated[int | None, typer.Option(help="For sampling, and for drawing images. [default: 0]")] = None
    batch_size: Annotated[int | None, typer.Option(min=1, help="Images in a batch. [default: 32]")] = None
    split: Annotated[str | None, typer.Option(help="One split of POPE or AMBER.")] = None
    lenient: Annotated[bool, typer.Option("--lenient", help="Read yes and no as a person would.")] = False
    judge: Annotated[str | None, typer.Option(help="The model that judges mmhal and pairwise.")] = None
    judge_url: Annotated[str | None, typer.Option(help="The judge's endpoint; its key is OPENAI_API_KEY.")] = None

    @cached_property
    def rules(self) -> "Protocol":
        from veridical.evaluation.protocols import find_protocol

        given = {name: getattr(self, name) for name in ("prompt", "max_tokens", "temperature", "top_p", "seed")}
        return replace(find_protocol(self.protocol), **{name: v for name, v in given.items() if v is not None})

    def sampling(self) -> "Sampling":
        from veridical.engine.sampling import Sampling

        return Sampling(self.rules.temperature, self.top_k, self.rules.top_p, self.rules.seed)

    def methods(self, choices: str) -> "dict[str, tuple[Method, ...]]":
        from veridical.catalog import resolve_each

        return resolve_each(choices, parse_settings(self.settings), self.rules.settings)

    def select(self, benchmark: "Benchmark", folder: Path, ids: Path | None = None) -> "Selection":
        from veridical.evaluation.selection import Selection, only_captions

        found = Selection.of(benchmark, folder)
        rules = self.rules if only_captions(found.items) else replace(self.rules, prompt=self.prompt)
        return (found.listed_in(ids) if ids else found).worded(rules)

    def evaluation(self, name: str, loading: Loading, workers: "Workers | None" = None) -> "Evaluation":
        from veridical.cli.progress import say, with_progress
        from veridical.evaluation.benchmark import open_benchmark
        from veridical.jobs.answering import IMAGES_IN_A_BATCH
        from veridical.jobs.evaluate import Evaluation
        from veridical.jobs.workers import OneWorker

        judge = open_judge(self.judge, self.judge_url)
        options = {"images": self.images, "judge": judge, "split": self.split, "lenient": self.lenient}
        benchmark = open_benchmark(name, self.data, **options)
        workers = workers or OneWorker(asdict(loading))
        device, dtype = workers.hardware()
        settings = loading.settings() | {"dtype": dtype, "device": device, "prompt": self.prompt}
        return Evaluation(benchmark, workers, settings, self.batch_size or IMAGES_IN_A_BATCH, with_progress, say)


def open_judge(model: str | None, url: str | None) -> "Chat | None":
    if not model:
        return None
    from veridical.chat import Chat

    return Chat(model, url)


def show(comparison: Mapping[str, Any], as_json: bool) -> None:
    from rich.console import Console

    from veridical.report.table import for_terminal

    if as_json:
        print(json.dumps(comparison))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(for_terminal(comparison))
