"""`veridical score`: a benchmark's figures for answers made anywhere."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.benchmarking import BenchmarkName, open_judge, show
from veridical.errors import VeridicalError


def score(
    benchmark: BenchmarkName,
    answers: Annotated[list[Path], typer.Argument(help="JSONL, JSON, CSV or the benchmark's own layout.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="The benchmark's files, or a folder that holds them. May be repeated.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with shares as fractions.")] = False,
    out: Annotated[Path | None, typer.Option(help="A folder for reports in JSON, Markdown, LaTeX and HTML.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the reports in --out.")] = False,
    images: Annotated[Path | None, typer.Option(help="The photos, for the HTML report and the pairwise judge.")] = None,
    split: Annotated[str | None, typer.Option(help="The split of POPE or AMBER that was answered.")] = None,
    lenient: Annotated[bool, typer.Option("--lenient", help="Read yes and no as a person would (unofficial).")] = False,
    seed: Annotated[int, typer.Option(help="For POPE questions that are built from annotations.")] = 0,
    judge: Annotated[str | None, typer.Option(help="The judge's model, for mmhal and pairwise.")] = None,
    judge_url: Annotated[str | None, typer.Option(help="Its endpoint. The key is read from OPENAI_API_KEY.")] = None,
) -> None:
    """Score answers made anywhere. Several files are compared with the first."""
    from veridical.evaluation.benchmark import open_benchmark
    from veridical.evaluation.compare import Run, compare

    if out:
        from veridical.report.comparison import FILE_NAMES, write_reports

        if not overwrite and (taken := [out / name for name in FILE_NAMES if (out / name).exists()]):
            raise VeridicalError(f"{taken[0]} already exists; add --overwrite, or choose another --out")
    client = open_judge(judge, judge_url)
    scorer = open_benchmark(benchmark, data or [], images=images, judge=client, split=split, lenient=lenient, seed=seed)
    distinct = len({path.stem for path in answers}) == len(answers)
    runs = [Run.read(scorer, path, None if distinct else str(path)) for path in answers]
    flat = as_json and len(runs) == 1
    if flat:
        print(json.dumps(scorer.score(runs[0].answers).to_dict()))
    if flat and not out:
        return
    comparison = compare(scorer, runs)
    if not flat:
        show(comparison, as_json)
    if out:
        write_reports(comparison, out, overwrite=overwrite)
        print(f"Wrote {', '.join(FILE_NAMES)} in {out}", file=sys.stderr)
