"""Runs side by side: paired differences from a baseline and from the controls, as plain data for `report/`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from veridical.errors import VeridicalError
from veridical.evaluation import controls
from veridical.evaluation.benchmark import Answers, Benchmark, find_images
from veridical.evaluation.scores import Metric, Scores
from veridical.files.journal import read_settings

FORMAT_VERSION = 1
EXAMPLES = 12
POSITION_BINS = 5

# Settings that change scores whatever the method is.
_FEWEST_IMAGES = 20
_MUST_AGREE = {"max_tokens": "token caps", "prompt": "prompts", "model": "models", "detail": "levels of detail"}
_CONTROLS = {"cut to {}'s length": controls.cut_to_length, "biased to {}'s yes ratio": controls.bias_to_yes_ratio}


@dataclass(frozen=True)
class Run:
    """`control_for` names the run whose gain this one tries to mimic, as cooled sampling does for a sampled method."""

    name: str
    answers: Answers
    settings: Mapping[str, Any] = field(default_factory=dict)
    control_for: str | None = None

    @classmethod
    def read(cls, benchmark: Benchmark, path: Path, name: str | None = None) -> "Run":
        """With the settings that a journal keeps beside its file, if there are any."""
        return cls(name or path.stem, benchmark.read(path), read_settings(path) or {})


def compare(benchmark: Benchmark, runs: Sequence[Run]) -> dict[str, Any]:
    """The first run is the baseline. The result can be stored as JSON."""
    _refuse_unlike(runs)
    baseline = runs[0]
    everything = [baseline, *(each for run in runs[1:] for each in (run, *_controls(baseline, run)))]
    scores = {run.name: benchmark.score(run.answers) for run in everything}
    first = scores[baseline.name]
    metrics = {metric.name: metric for result in scores.values() for metric in result.metrics}
    return {
        "version": FORMAT_VERSION,
        "benchmark": benchmark.name,
        "images": first.images,
        "baseline": baseline.name,
        "metrics": [metric.describe() for metric in metrics.values()],
        "tradeoff": list(benchmark.tradeoff)
        if benchmark.tradeoff and set(benchmark.tradeoff) <= set(metrics)
        else None,
        "runs": [_describe(run, everything, scores) for run in everything],
        "warnings": [*_warnings(runs), *dict.fromkeys(note for s in scores.values() for note in s.unofficial)],
        "examples": _examples(benchmark, [run for run in runs if not run.control_for], scores),
    }


def _refuse_unlike(runs: Sequence[Run]) -> None:
    if twice := [name for name, count in Counter(run.name for run in runs).items() if count > 1]:
        raise VeridicalError(f"two runs are named {twice[0]}; rename one")
    for run in runs[1:]:
        for noun, field_name in (("images", "image"), ("questions", "id")):
            first, other = ({getattr(r.item, field_name) for r in each.answers.responses} for each in (runs[0], run))
            if odd := first ^ other:
                raise VeridicalError(
                    f"{runs[0].name} and {run.name} cover different {noun} ({len(odd)} are in only one, such as "
                    f"{min(odd)}); run both on the same {noun}"
                )


def _warnings(runs: Sequence[Run]) -> Iterator[str]:
    for key, plural in _MUST_AGREE.items():
        values = {run.name: value for run in runs if (value := _setting(run.settings, key)) is not None}
        if len({repr(value) for value in values.values()}) > 1:
            listed = ", ".join(f"{name}: {value}" for name, value in values.items())
            yield f"The runs have different {plural} ({listed}), which alone changes the scores."
    if len(runs) > 1 and len({response.item.image for response in runs[0].answers.responses}) < _FEWEST_IMAGES:
        yield f"With fewer than {_FEWEST_IMAGES} images the intervals come out too narrow; trust no difference."
    if len(runs) > 1 and (unknown := [run.name for run in runs if _setting(run.settings, "max_tokens") is None]):
        yield f"No token cap is on record for {', '.join(unknown)}; runs compare only under equal caps."


def _setting(settings: Mapping[str, Any], key: str) -> Any:
    """At the top, or in a group such as the sampling options."""
    groups = (settings, *(value for value in settings.values() if isinstance(value, Mapping)))
    return next((group[key] for group in groups if key in group), None)


def _controls(baseline: Run, run: Run) -> Iterator[Run]:
    for label, control in _CONTROLS.items():
        if not run.control_for and (responses := control(baseline.answers.responses, run.answers.responses)):
            yield Run(f"{baseline.name} {label.format(run.name)}", Answers(responses), control_for=run.name)


def _describe(run: Run, everything: Sequence[Run], scores: Mapping[str, Scores]) -> dict[str, Any]:
    own, baseline = scores[run.name], everything[0]
    rivals = [] if run is baseline else [baseline, *(other for other in everything if other.control_for == run.name)]
    differences = {rival.name: _differences(own, scores[rival.name]) for rival in rivals}
    timed = all("seconds" in (metric.name for metric in s.metrics) for s in (own, scores[baseline.name]))
    return {
        "name": run.name,
        "control_for": run.control_for,
        "settings": dict(run.settings),
        "figures": own.figures(),
        "differences": differences,
        "verdict": _verdict(own.metrics, differences, baseline.name) if rivals and not run.control_for else None,
        "relative_time": own.value("seconds") / scores[baseline.name].value("seconds") if timed else None,
        "false_by_position": _false_by_position(run, own),
        "notes": own.notes,
    }


def _differences(own: Scores, rival: Scores) -> dict[str, dict[str, Any]]:
    found = {}
    for metric in own.metrics:
        if metric.name in (other.name for other in rival.metrics):
            change = own.difference(rival, metric.name)
            direction = None
            if metric.better and change.excludes_zero:
                direction = "better" if (change.low > 0) == (metric.better == "higher") else "worse"
            found[metric.name] = {**change.to_dict(), "clear": change.excludes_zero, "direction": direction}
    return found


def _verdict(metrics: Sequence[Metric], differences: Mapping[str, Mapping[str, Any]], baseline: str) -> str:
    """On the headline metric alone, since among many metrics one will differ by chance."""
    headline = metrics[0]
    directions = {rival: changes[headline.name]["direction"] for rival, changes in differences.items()}
    if directions[baseline] != "better":
        relation = "worse than" if directions[baseline] else "not clearly different from"
        return f"{headline.label} is {relation} {baseline}'s"
    verdict = f"{headline.label} is better than {baseline}'s"
    if unbeaten := [rival for rival, direction in directions.items() if direction != "better"]:
        verdict += f", but not clearly better than with {' or '.join(unbeaten)}"
    elif len(directions) > 1:
        verdict += " and every control's"
    costs = [m.label for m in metrics if differences[baseline].get(m.name, {}).get("direction") == "worse"]
    return verdict + (f"; worse in {', '.join(costs)}" if costs else "")


def _false_by_position(run: Run, scores: Scores) -> list[dict[str, int]] | None:
    if not scores.mentions:
        return None
    bins = [{"mentions": 0, "false": 0} for _ in range(POSITION_BINS)]
    for response in run.answers.responses:
        for mention in scores.mentions.get(response.item.id, []):
            counts = bins[POSITION_BINS * mention.start // len(response.text)]
            counts["mentions"] += 1
            counts["false"] += not mention.true
    return bins


def _examples(benchmark: Benchmark, runs: Sequence[Run], scores: Mapping[str, Scores]) -> list[dict[str, Any]]:
    """The items on which the runs' counts of false objects differ most, in whichever direction."""

    def spread(identifier: str) -> int:
        counts = [len({m.name for m in scores[run.name].mentions[identifier] if not m.true}) for run in runs]
        return max(counts) - (min(counts) if len(runs) > 1 else 0)

    chosen = sorted(filter(spread, sorted(scores[runs[0].name].mentions)), key=spread, reverse=True)[:EXAMPLES]
    responses = {run.name: {response.item.id: response for response in run.answers.responses} for run in runs}
    items = [responses[runs[0].name][identifier].item for identifier in chosen]
    paths = find_images(items, benchmark.options.images) if items and benchmark.options.images else {}
    return [
        {
            "image": item.image,
            "path": str(paths[item.image]) if item.image in paths else None,
            "answers": [
                {
                    "run": name,
                    "text": by_id[item.id].text,
                    "mentions": [vars(m) for m in scores[name].mentions[item.id]],
                }
                for name, by_id in responses.items()
            ],
        }
        for item in items
    ]
