"""`veridical eval`: methods on a benchmark, in one report that cannot flatter."""

from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.benchmarking import Benchmarking, BenchmarkName, show
from veridical.cli.options import AsJson, Loading, with_groups
from veridical.cli.scaling import Scaling


@with_groups
def evaluate(
    benchmark: BenchmarkName,
    methods: Annotated[str, typer.Option(help="Such as 'dlc,dlc(alpha=1),crg+vcd,tuned.json,my_file.py:MyMethod'.")],
    out: Annotated[Path, typer.Option(help="A folder for answers and reports. The same command resumes it.")],
    limit: Annotated[int | None, typer.Option(min=1, help="Draw this many images.")] = None,
    cooling: Annotated[float, typer.Option(help="The cooled control's share of the temperature.")] = 0.25,
    as_json: AsJson = False,
    *,
    run: Benchmarking,
    loading: Loading,
    scaling: Scaling,
) -> None:
    """Compare methods on a benchmark.

    Beside them run plain greedy decoding, and the cheap tricks that mimic a gain.
    """
    from veridical.cli.progress import conclude
    from veridical.evaluation.selection import only_captions
    from veridical.jobs.evaluate import plan_arms

    arms = plan_arms(run.methods(methods), run.sampling(), cooling)
    with scaling.open(loading) as workers:
        evaluation = run.evaluation(benchmark, loading, workers)
        found = run.select(evaluation.benchmark, run.images, run.ids)
        everything = evaluation.benchmark.items()
        drawn = run.rules.images if only_captions(everything) else None
        selection = found.draw(limit or (None if run.ids else drawn), run.rules.seed)
        notes = []
        if len(selection.images) < (full := drawn or len({item.image for item in everything})):
            source = "the protocol's" if drawn else "the data's"
            notes.append(f"This run covers {len(selection.images):,} images, of {source} {full:,}.")
        comparison = evaluation.report(arms, selection, out, notes)
    show(comparison, as_json)
    conclude(len(comparison["images"]), evaluation.errors, out, "images ")
