"""`veridical tune`: a method's settings, searched on some images and reported on others."""

from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.benchmarking import Benchmarking, BenchmarkName, show
from veridical.cli.options import AsJson, Loading, Overwrite, with_groups
from veridical.errors import VeridicalError


@with_groups
def tune(
    benchmark: BenchmarkName,
    method: Annotated[str, typer.Option(help="A method, or several joined by +.")],
    out: Annotated[Path, typer.Option(help="A .json file that --method accepts. Its runs go in NAME.runs.")],
    trials: Annotated[int, typer.Option(min=1)] = 20,
    search: Annotated[
        list[str] | None, typer.Option(help="METHOD.KEY=LOW:HIGH or METHOD.KEY=A,B. [default: the method's ranges]")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="[default: the benchmark's first]")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="How many images to search on. [default: half]")] = None,
    held_out: Annotated[int | None, typer.Option(min=1, help="How many to report on. [default: the rest]")] = None,
    held_out_images: Annotated[Path | None, typer.Option(help="Report on this folder's photos instead.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    run: Benchmarking,
    loading: Loading,
) -> None:
    """Search for a method's best settings.

    It searches on some images, and reports on others.
    """
    from veridical.catalog import settings_named
    from veridical.cli.options import parse_settings
    from veridical.cli.progress import conclude, say
    from veridical.jobs.tune import Tuning, search_space, split

    if out.suffix.lower() != ".json":
        raise VeridicalError(f"--method knows a tuned file by its .json; use --out {out}.json.")
    if out.exists() and not overwrite:
        raise VeridicalError(f"{out} already exists; add --overwrite, or choose another --out.")
    methods, *others = run.methods(method).values()
    if others:
        raise VeridicalError("tune takes one method; join several with +, or tune each alone.")
    space = search_space(methods, settings_named(method, parse_settings(run.settings)), search or [])
    evaluation = run.evaluation(benchmark, loading)
    pool = run.select(evaluation.benchmark, run.images, run.ids)
    other = run.select(evaluation.benchmark, held_out_images) if held_out_images else None
    images = split(pool, other, (limit, held_out), run.rules.seed)
    tuning = Tuning(evaluation, methods, run.sampling(), out.with_suffix(".runs"), metric)
    show(tuning.conclude(tuning.search(space, images[0], trials, say), images, out, overwrite), as_json)
    conclude(trials, evaluation.errors, out)
