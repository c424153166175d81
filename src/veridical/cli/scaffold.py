"""`veridical scaffold`: build data, train an adapter, evaluate it and export it."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veridical.cli.options import AsJson, Detail, Device, Dtype, Generating, Loading, Model, Overwrite, with_groups
from veridical.errors import VeridicalError

if TYPE_CHECKING:
    from veridical.scaffold.teacher.pipeline import Pipeline

app = typer.Typer(help="Teach a small model to ground before it answers.", no_args_is_help=True, rich_markup_mode=None)

Data = Annotated[Path, typer.Argument(help="The folder that `scaffold build` wrote, or an annotations file.")]
Moved = Annotated[Path | None, typer.Option("--images", help="The photos' folder, if they have moved.")]
_TEACHER_TOKENS = 8192


@dataclass
class Teaching:
    teacher: Annotated[str | None, typer.Option(help="A vision model that writes the data, in place of the rules.")] = (
        None
    )
    teacher_url: Annotated[str | None, typer.Option(help="Its endpoint; the key is OPENAI_API_KEY.")] = None
    reviewer: Annotated[str | None, typer.Option(help="A text model there. [default: the teacher]")] = None
    blind: Annotated[
        list[str] | None, typer.Option(help="A text model for the blind filter. Give two. [default: the reviewer]")
    ] = None
    exemplars: Annotated[Path | None, typer.Option(help="Annotations for the teacher to imitate.")] = None
    per_photo: Annotated[int, typer.Option(min=5, help="How many questions the teacher writes.")] = 10

    def pipeline(self) -> "Pipeline | None":
        from veridical.chat import Chat
        from veridical.scaffold.dataset import read_exemplars
        from veridical.scaffold.teacher.pipeline import Pipeline

        if not self.teacher:
            if self != Teaching():
                raise VeridicalError("These options are for a teacher; name one with --teacher.")
            return None
        reviewer = self.reviewer or self.teacher
        names = (self.teacher, reviewer, *dict.fromkeys(self.blind or [reviewer]))
        vision, text, *blind = (Chat(name, self.teacher_url, max_tokens=_TEACHER_TOKENS) for name in names)
        return Pipeline(vision, text, blind, read_exemplars(self.exemplars) if self.exemplars else (), self.per_photo)


@app.command()
@with_groups
def build(
    images: Annotated[Path, typer.Option(help="The folder of the photos.")],
    out: Annotated[Path, typer.Option(help="A folder for the data. The same command resumes it.")],
    annotations: Annotated[
        Path | None, typer.Option(help="COCO's JSON, YOLO's data.yaml, Cityscapes' gtFine, or Hypersim's scenes.")
    ] = None,
    questions: Annotated[
        Path | None, typer.Option(help="Your own rows of image, question and answer, for the teacher to structure.")
    ] = None,
    val: Annotated[float, typer.Option(min=0, max=1, help="The share of the photos for validation.")] = 0.1,
    test: Annotated[float, typer.Option(min=0, max=1, help="The share for the test.")] = 0.1,
    min_area: Annotated[
        float, typer.Option(min=0, max=1, help="Ask only about things of this share of a photo.")
    ] = 0.01,
    seed: int = 0,
    overwrite: Overwrite = False,
    *,
    teaching: Teaching,
) -> None:
    """Make questions with their reasoning, from labels or with a teacher."""
    from veridical.cli.progress import conclude, say, with_progress
    from veridical.report.terminal import printable
    from veridical.scaffold.building import SAMPLES, Build

    job = Build(images, annotations, questions, teaching.pipeline(), val, test, min_area, seed, with_progress)
    summary = job.write(out, overwrite=overwrite)
    total = sum(summary["categories"].values())
    splits = ", ".join(f"{summary[split]} {split}" for split in ("train", "val", "test"))
    print(f"{total} questions about {summary['photos']} photos: {splits}.")
    for heading in ("categories", "dropped"):
        if summary[heading]:
            print(
                f"{heading.capitalize()}:",
                *(f"{count:7} {printable(name)}" for name, count in summary[heading].items()),
                sep="\n",
            )
    say(f"Look through {out / SAMPLES}.")
    conclude(summary["photos"], job.errors, out)


@app.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="A folder for the adapter. The same command resumes it.")],
    preset: Annotated[
        str, typer.Option(help="auto, paper, all-at-once, answer-only, flat-cot, tagged-cot, or an order such as s34.")
    ] = "auto",
    epochs: Annotated[
        float | None, typer.Option(min=0.001, help="In all, shared among the phases. [default: the preset's]")
    ] = None,
    lr: Annotated[
        float | None, typer.Option(min=1e-9, help="The highest learning rate. [default: the preset's]")
    ] = None,
    rank: Annotated[int, typer.Option(min=1)] = 16,
    replay: Annotated[
        str, typer.Option(help="own (the base model's answers), none, or a file in LLaVA's format.")
    ] = "own",
    replay_images: Annotated[Path | None, typer.Option(help="That file's photos. [default: its folder]")] = None,
    images: Moved = None,
    seed: int = 42,
    overwrite: Overwrite = False,
    model: Model = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    detail: Detail = "auto",
) -> None:
    """Train a LoRA adapter through the four phases."""
    from veridical.cli.progress import say, training_progress, with_progress
    from veridical.files.adapters import model_for
    from veridical.scaffold.dataset import read_records
    from veridical.scaffold.training.schedule import plan

    records = read_records(data, "train", images)
    schedule = replace(plan(preset, len(records), epochs, lr), rank=rank)

    from veridical.scaffold.training.replay import PAPER_SHARE, read_llava
    from veridical.scaffold.training.run import Training

    general = None
    if replay != "own":
        count = round(PAPER_SHARE * len(records))
        general = [] if replay == "none" else read_llava(Path(replay), replay_images, count, seed)
    training = Training(
        records,
        schedule,
        model_for(model, None),
        device,
        dtype,
        detail,
        general,
        seed,
        with_progress,
        training_progress,
        say,
    )
    training.run(out, overwrite=overwrite)
    training.say(f"The adapter is in {out}. Use it with --adapter.")


@dataclass
class Answering(Generating):
    max_tokens: Annotated[int, typer.Option(help="The longest answer, after any reasoning.")] = 64


@app.command("eval")
@with_groups
def evaluate(
    data: Data,
    limit: Annotated[int | None, typer.Option(min=1, help="Draw this many questions.")] = None,
    split: Annotated[str, typer.Option(help="Of a folder: test, val or train.")] = "test",
    phases: Annotated[bool, typer.Option("--phases", help="Also give entity and graph F1 after each phase.")] = False,
    blank: Annotated[bool, typer.Option("--blank", help="Show a grey picture in place of each photo.")] = False,
    judge: Annotated[str | None, typer.Option(help="A model that judges answers in free text.")] = None,
    judge_url: Annotated[str | None, typer.Option(help="Its endpoint; the key is OPENAI_API_KEY.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .jsonl file for the replies. The same command resumes it.")
    ] = None,
    images: Moved = None,
    as_json: AsJson = False,
    *,
    loading: Loading,
    generating: Answering,
) -> None:
    """Score a model, with or without --adapter."""
    from veridical.api import make_options
    from veridical.chat import Chat
    from veridical.cli.progress import conclude, with_progress
    from veridical.jobs.output import Output, decoding_settings
    from veridical.scaffold.dataset import read_records
    from veridical.scaffold.evaluation import answer_all, draw, key_of, phase_folders, score, table
    from veridical.scaffold.records import SPLITS

    if split not in SPLITS:
        raise VeridicalError(f"Unknown split '{split}'; use {', '.join(SPLITS)}.")
    records = draw(read_records(data, split, images, whole_file=True), limit, generating.seed)
    keywords, errors = generating.keywords(), []
    judging = Chat(judge, judge_url) if judge else None
    earlier = phase_folders(loading.adapter)[:-1] if phases else []

    def measure(loading: Loading, path: Path) -> dict[str, Any]:
        with Output(path, loading.settings() | decoding_settings(keywords) | {"blank": blank}, key="key") as output:
            pending = [record for record in records if key_of(record) not in output.journal]
            replies = answer_all(loading.load(), pending, make_options(**keywords), blank=blank) if pending else ()
            for reply in with_progress(replies, "Answering", len(records), len(records) - len(pending)):
                output.add(reply)
            errors.extend(output.errors)
            return score(records, {reply["key"]: reply for reply in output.journal.records()}, judging)

    with ExitStack() as stack:
        path = out or Path(stack.enter_context(TemporaryDirectory())) / "replies.jsonl"
        figures = measure(loading, path)
        if phases:
            results = [
                measure(replace(loading, adapter=one), path.with_stem(f"{path.stem}-phase-{one.name}"))
                for one in earlier
            ]
            figures["phases"] = [
                {name: result[name] for name in ("entity_f1", "graph_f1")} for result in [*results, figures]
            ]
    print(json.dumps(figures) if as_json else table(figures))
    if errors or out:
        conclude(figures["questions"], errors, out or "this report")


@app.command()
def export(
    adapter: Annotated[Path, typer.Argument(help="The folder that `scaffold train` wrote.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
    model: Annotated[str | None, typer.Option(help="[default: the adapter's]")] = None,
    dtype: Dtype = "auto",
) -> None:
    """Merge an adapter into its model, for stock transformers."""
    from veridical.cli.progress import say
    from veridical.scaffold import export as exporting

    exporting.export(adapter, out, model, dtype)
    say(f"The model is in {out}.")
