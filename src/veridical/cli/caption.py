"""`veridical caption`: many photos, into a file that a later run can finish."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from veridical.cli.options import BatchSize, Generating, Loading, with_groups
from veridical.cli.scaling import Scaling
from veridical.errors import VeridicalError
from veridical.records import DEFAULT_PROMPT


@with_groups
def caption(
    paths: Annotated[list[Path], typer.Argument(help="Photos, folders, or tables with columns image and prompt.")],
    out: Annotated[Path, typer.Option(help="A .jsonl or .csv file. The same command resumes it.")],
    prompt: Annotated[str, typer.Option(help="For each photo that has none of its own.")] = DEFAULT_PROMPT,
    sidecar: Annotated[bool, typer.Option("--sidecar", help="Also write NAME.txt beside each photo.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace sidecars or a CSV file. A run is never discarded.")
    ] = False,
    batch_size: BatchSize = None,
    *,
    loading: Loading,
    generating: Generating,
    scaling: Scaling,
) -> None:
    """Caption photos and folders."""
    if missing := [path for path in paths if not path.exists()]:  # before the seconds that importing torch takes
        raise VeridicalError(f"{missing[0]} does not exist; give a photo, a folder of photos or a table.")

    from veridical.api import make_options
    from veridical.cli.progress import conclude, with_progress
    from veridical.jobs.caption import caption_all, list_tasks, refuse_moved
    from veridical.jobs.output import Output, decoding_settings
    from veridical.jobs.sidecars import Sidecars

    tasks = list_tasks(paths, prompt)
    keywords = generating.keywords()
    settings = loading.settings() | decoding_settings(keywords) | {"prompt": prompt}
    with (
        Output(out, settings, key=tasks[0].key_field, overwrite=overwrite) as output,
        scaling.open(loading, batch_size) as workers,
    ):
        pending = [task for task in tasks if task.key not in output.journal]
        refuse_moved(pending, output.journal.records())
        sidecars = Sidecars([task.image for task in tasks], overwrite=overwrite) if sidecar else None
        if sidecars:
            sidecars.check(task.image for task in pending)
            sidecars.catch_up(output.journal.records())
        records = workers.run(partial(caption_all, options=make_options(**keywords)), pending)
        for record in with_progress(records, "Captioning", len(tasks), len(tasks) - len(pending)):
            output.add(record)
            if sidecars:
                sidecars.write(record)
    conclude(len(tasks) - len(output.errors), output.errors, out, earlier=len(tasks) - len(pending))
