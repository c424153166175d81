"""A search of a method's settings on some images, and a report on others."""

import json
import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from veridical.catalog import name_of, portable, resolve, split_setting
from veridical.engine.method import Method
from veridical.engine.sampling import Sampling
from veridical.errors import VeridicalError
from veridical.evaluation.scores import Scores
from veridical.evaluation.selection import Selection
from veridical.files.atomic import write_text
from veridical.jobs.evaluate import Evaluation, plan_arms
from veridical.jobs.workers import Record
from veridical.method_files import TUNED_HEADER

Space = dict[str, BaseDistribution]  # by "METHOD.KEY"

# Saying less is the cheapest way to invent less, so coverage that is lost beyond an allowance costs dearly.
_FREE_COVERAGE = 0.02
_COVERAGE_PRICE = 10


def search_space(methods: Sequence[Method], fixed: Container[tuple[str, str]], asked: Sequence[str]) -> Space:
    """The methods' own ranges, less the settings that are fixed. `asked` replaces them, as LOW:HIGH or A,B,C."""
    ranges = dict(map(_parse_range, asked)) or {
        f"{name_of(method)}.{key}": values
        for method in methods
        for key, values in method.ranges.items()
        if (name_of(method), key) not in fixed
    }
    if not ranges:
        raise VeridicalError("There is no setting to search; add --search METHOD.KEY=LOW:HIGH.")
    space: Space = {}
    for name, values in ranges.items():
        made = [resolve(methods, {name: value}) for value in values]  # refuses what the method would not take
        if isinstance(values, list):
            space[name] = CategoricalDistribution(values)
            continue
        owner, key = split_setting(name)
        low, high = (getattr(method, key) for chosen in made for method in chosen if name_of(method) == owner)
        if type(low) not in (int, float) or low >= high:
            raise VeridicalError(f"{name} cannot range from {low} to {high}; give LOW:HIGH, or choices as A,B.")
        space[name] = (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high)
    return space


def split(pool: Selection, other: Selection | None, sizes: tuple[int | None, int | None], seed: int) -> list[Selection]:
    """The images to search on, and those to report on: from `other` if it is given, and never the same."""
    searched = pool.draw(sizes[0] or (None if other else len(pool.images) // 2), seed)
    held_out = (other or pool).without(searched.photos).draw(sizes[1], seed)
    if not searched.items or not held_out.items:
        raise VeridicalError("No images are left to report on; lower --limit, or add --held-out-images.")
    return [searched, held_out]


@dataclass
class Tuning:
    evaluation: Evaluation
    methods: tuple[Method, ...]
    sampling: Sampling
    folder: Path  # every trial is a run that resumes, and the search is seeded, so it resumes too
    metric: str | None = None

    def search(self, space: Space, images: Selection, trials: int, say: Callable[[str], None]) -> list[Record]:
        """Each trial's settings, figures and loss. The first has the settings as they were given."""
        plain = self._scores("plain", resolve("plain"), Sampling(seed=self.sampling.seed), images)
        ranked = {metric.name: metric for metric in plain.metrics if metric.better}
        self.metric = self.metric or plain.metrics[0].name
        if self.metric not in ranked:
            raise VeridicalError(f"Cannot tune for '{self.metric}'; give --metric one of {', '.join(ranked)}.")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=self.sampling.seed % 2**32, n_startup_trials=5)
        study = optuna.create_study(sampler=sampler)
        results = []
        for number in range(trials + 1):
            trial = study.ask(space) if number else None
            settings = {name: _rounded(value) for name, value in trial.params.items()} if trial else {}
            scores = self._scores(f"trial {number}", resolve(self.methods, settings), self.sampling, images)
            loss = self._loss(scores, plain, self.metric)
            if trial:
                study.tell(trial, loss)
            figures = {name: value for name in ranked if math.isfinite(value := _value(scores, name))}
            results.append({"settings": settings, "figures": figures, "loss": loss if math.isfinite(loss) else None})
            say(f"Trial {number}: {self.metric} {_value(scores, self.metric):.4g} with {settings or 'no change'}")
        return results

    def conclude(self, trials: list[Record], images: Sequence[Selection], out: Path, overwrite: bool) -> Record:
        """Reports on the held-out images, which choose nothing, and writes the best trial's settings."""
        best = min(trials, key=lambda trial: math.inf if trial["loss"] is None else trial["loss"])
        tuned, name = resolve(self.methods, best["settings"]), "+".join(map(name_of, self.methods))
        choices = {name: self.methods} | ({f"{name} trial {trials.index(best)}": tuned} if best["settings"] else {})
        notes = [] if best["settings"] else ["No trial beat the settings as they were given."]
        comparison = self.evaluation.report(
            plan_arms(choices, self.sampling), images[1], self.folder / "held-out", notes
        )
        record = {
            **TUNED_HEADER,
            "methods": portable(tuned),
            "tuned_with": {**self.evaluation.settings, "benchmark": comparison["benchmark"], "metric": self.metric},
            "trials": trials,
            "held_out": {run["name"]: run["figures"] for run in comparison["runs"]},
            "search_images": images[0].images,
            "held_out_images": images[1].images,
        }
        write_text(out, json.dumps(record, indent=2) + "\n", overwrite=overwrite)
        return comparison

    def _scores(self, name: str, methods: tuple[Method, ...], sampling: Sampling, images: Selection) -> Scores:
        arms = plan_arms({name: methods}, sampling)
        (run,) = self.evaluation.runs([arm for arm in arms if arm.name == name], images, self.folder / "search")
        return self.evaluation.benchmark.score(run.answers)

    def _loss(self, scores: Scores, plain: Scores, metric: str) -> float:
        loss = _value(scores, metric) * (1 if plain.metric(metric).better == "lower" else -1)
        for coverage in (self.evaluation.benchmark.tradeoff or ())[:1]:
            lost = _value(plain, coverage) - _value(scores, coverage) - _FREE_COVERAGE
            loss += _COVERAGE_PRICE * lost if lost > 0 else 0
        return math.inf if math.isnan(loss) else loss


def _value(scores: Scores, name: str) -> float:
    return scores.value(name) if name in (metric.name for metric in scores.metrics) else math.nan


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _parse_range(option: str) -> tuple[str, Sequence[Any]]:
    name, _, text = option.partition("=")
    if text.count(":") > 1 or not {":", ","} & set(text):
        raise VeridicalError(f"--search {option} is no range; write METHOD.KEY=LOW:HIGH, or choices as METHOD.KEY=A,B.")
    return name, tuple(text.split(":")) if ":" in text else text.split(",")
