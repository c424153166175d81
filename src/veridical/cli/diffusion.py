"""`veridical diffusion`: a risk figure for each answer of a diffusion language model."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veridical.cli.options import AsJson, Device, Dtype, Overwrite, with_groups
from veridical.cli.progress import say, with_progress
from veridical.errors import VeridicalError
from veridical.files.tables import TABLE_SUFFIXES
from veridical.pairs import parse_pairs
from veridical.report.terminal import printable

if TYPE_CHECKING:
    from veridical.diffusion.evaluation import Evaluation
    from veridical.diffusion.reply import Reply

_FEW_TRACES = 300

app = typer.Typer(
    help="Tell which answers of a diffusion language model are made up.", no_args_is_help=True, rich_markup_mode=None
)


TraceFolder = Annotated[Path, typer.Argument(help="A folder from `collect`, or of the DynHD authors' .pt files.")]


@dataclass
class Denoising:
    model: Annotated[str | None, typer.Option(help="A name or a folder. [default: answerdotai/ModernBERT-base]")] = None
    device: Device = "auto"
    dtype: Dtype = "auto"
    batch_size: Annotated[int | None, typer.Option(min=1, help="Questions at once. [default: by length]")] = None
    length: Annotated[int | None, typer.Option(help="Tokens in an answer. [default: the model's]")] = None
    steps: Annotated[int | None, typer.Option(help="Denoising steps. [default: the model's]")] = None
    temperature: Annotated[float | None, typer.Option(help="0 is greedy. [default: the model's]")] = None
    top_p: Annotated[float | None, typer.Option(help="Sample within this share of the probability.")] = None
    seed: Annotated[int | None, typer.Option(help="For samplers that draw at random.")] = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="order, top_k, order_temperature, block_length, guidance, ending."
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Checked here, so that a mistake does not wait for the model to load."""
        from veridical.diffusion.sampler import Sampler, parse_settings

        given = {name: value for name, value in asdict(self).items() if value is not None}
        settings = parse_pairs(given.pop("settings", ()), "--set KEY=VALUE")
        own = {name: given.pop(name) for name in Sampler.__dataclass_fields__ if name in given}
        return parse_settings(settings | own) | given


@app.command()
@with_groups
def ask(
    question: Annotated[str, typer.Argument(help="A question, a sentence with a [Y] slot, or a JSONL or CSV file.")],
    denoising: Denoising,
    detector: Annotated[Path | None, typer.Option(help="From `train`. It brings its model and sampler.")] = None,
    max_error: Annotated[float | None, typer.Option(help="Abstain so that about this share is wrong, as 0.1.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the answer's trajectory as PNG, SVG or PDF.")] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Answer, with the chance that the answer is wrong. Without a detector, with the uncalibrated TRE score."""
    from veridical import diffusion

    is_file = _names_file(question)
    asked = (
        list(diffusion.read_questions(question, need_answers=False)) if is_file else [diffusion.Question("1", question)]
    )
    keywords = denoising.keywords()
    if plot and len(asked) > 1:
        raise VeridicalError("--plot draws one answer; ask one question.")
    _check_plot(plot, overwrite)
    loaded = diffusion.load(detector=detector, **keywords)
    if loaded.detector and max_error is not None and loaded.detector.threshold(max_error) < 0:
        say(
            f"The detector's {len(loaded.detector.validation.wrong)} validation answers support no error rate as low "
            f"as {max_error}, so every answer is withheld; raise --max-error, or train on more traces."
        )
    for reply in loaded.ask_all(asked, max_error=max_error):
        print(json.dumps(reply.to_dict()) if as_json else _describe(reply, with_question=is_file), flush=True)
        if plot:
            diffusion.plot_trajectory(reply, plot, overwrite=overwrite)


@app.command()
@with_groups
def collect(
    questions: Annotated[Path, typer.Argument(help="JSONL, JSON or CSV with id, question and answers.")],
    out: Annotated[Path, typer.Option(help="The folder of traces. Run the command again to resume.")],
    denoising: Denoising,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N questions.")] = None,
    judge: Annotated[str | None, typer.Option(help="A chat model that labels in place of alias matching.")] = None,
    judge_url: Annotated[str | None, typer.Option(help="Its endpoint. The key is read from OPENAI_API_KEY.")] = None,
    question_pass: Annotated[
        bool, typer.Option("--question-pass", help="Embed each question in a pass of its own, as DynHD's authors do.")
    ] = False,
) -> None:
    """Answer questions whose answers are known, and keep each denoising trace with its label."""
    from veridical import diffusion

    asked = list(islice(diffusion.read_questions(questions), limit))
    keywords = denoising.keywords()
    if judge_url and not judge:
        raise VeridicalError("--judge-url needs the judge's model; add --judge NAME.")
    labeller = diffusion.Judge(judge, judge_url) if judge else None
    loaded = diffusion.load(question_pass=question_pass, **keywords)
    counts = loaded.collect(asked, out, labeller=labeller, progress=with_progress)
    print(
        f"{out}: {counts.traces} traces ({counts.new} new), {counts.traces - counts.wrong} right, {counts.wrong} wrong"
    )


@app.command()
def train(
    traces: TraceFolder,
    out: Annotated[Path, typer.Option(help="The detector's folder.")],
    form: Annotated[str, typer.Option(help="full, or paper for DynHD as published.")] = "full",
    test_share: Annotated[float, typer.Option(help="The share of traces to leave for `eval`.")] = 0.15,
    group_by: Annotated[str | None, typer.Option(help="A column whose rows stay in one split, as subject.")] = None,
    seed: Annotated[int, typer.Option(help="For the split and the first weights.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a detector on traces, and calibrate its risk."""
    from veridical.diffusion.detector import require_free, train

    require_free(out, overwrite)
    detector = train(traces, form=form, test_share=test_share, group_by=group_by, seed=seed)
    detector.save(out, overwrite=overwrite)
    print(f"{out}: trained on {len(detector.training.wrong)} traces, calibrated on {len(detector.validation.wrong)}")
    if len(detector.training.wrong) < _FEW_TRACES:
        say("That is few: collect some hundreds more, on questions as varied as those that you will ask.")


@app.command("eval")
def evaluate(
    traces: TraceFolder,
    detector: Annotated[Path, typer.Option(help="A folder from `train`.")],
    quick: Annotated[bool, typer.Option("--quick", help="Skip TraceDet and the ablations, which train.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw risk against coverage as PNG, SVG or PDF.")] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a detector and its rivals on every trace that it did not train on."""
    from veridical import diffusion

    _check_plot(plot, overwrite)
    evaluation = diffusion.evaluate(traces, detector, quick=quick, progress=with_progress)
    print(json.dumps(evaluation.to_dict()) if as_json else "\n".join(_report(evaluation)))
    if plot:
        diffusion.plot_coverage(evaluation, plot, overwrite=overwrite)


def _check_plot(plot: Path | None, overwrite: bool) -> None:
    if plot:
        from veridical.diffusion.plots import check_path

        check_path(plot, overwrite)


def _names_file(question: str) -> bool:
    # Unlike `Path.is_file`, this takes a text that is too long for a file's name.
    return os.path.isfile(question) or (question.lower().endswith(TABLE_SUFFIXES) and " " not in question)  # noqa: PTH113


def _describe(reply: "Reply", *, with_question: bool) -> str:
    risk = f"risk {reply.risk:.0%}" if reply.calibrated else f"TRE {reply.risk:.2f}, uncalibrated; higher is riskier"
    answer = "I don't know." if reply.text is None else " ".join(reply.text.split())
    return printable(f"{reply.question}\n  " * with_question + f"{answer}  ({risk})")


def _report(evaluation: "Evaluation") -> Iterator[str]:
    yield f"{len(evaluation.wrong)} traces, {evaluation.wrong.sum()} wrong; {evaluation.skipped} used in training"
    yield f"\n{'method':20}{'AUROC (95% interval)':25}lead of dynhd"
    for name, auroc in evaluation.auroc.items():
        lead = evaluation.lead.get(name)
        behind = f"   {lead.value:+.3f} ({lead.low:+.3f} to {lead.high:+.3f})" if lead else ""
        yield f"{name:20}{auroc.value:.3f} ({auroc.low:.3f} to {auroc.high:.3f}){behind}"
    yield "\ndynhd is this detector, and paper_form is DynHD as published."
    yield "Rows that begin with no_ or end in _only are its ablations, and the others are rivals."
    yield f"\ncalibration error {evaluation.calibration_error:.3f}"
    for row in evaluation.abstention:
        outcome = "nothing" if row.error is None else f"{row.coverage:.1%}, and {row.error:.1%} of those are wrong"
        yield f"--max-error {row.max_error} answers {outcome}"
