"""`--ray [ADDRESS]`, for the commands that go through many photos."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from veridical.cli.options import Loading
from veridical.errors import VeridicalError

if TYPE_CHECKING:
    from veridical.jobs.workers import Workers

_RAY = "--ray"
_ADDRESS = re.compile(r"auto|local|\w+://.*|[^-/\\][^/\\]*:\d+")


@dataclass
class Scaling:
    ray: Annotated[
        str | None,
        typer.Option(metavar="[ADDRESS]", help="Run on Ray: the cluster at HOST:PORT, or one on this machine."),
    ] = None
    workers: Annotated[
        int | None, typer.Option(min=1, help="How many models Ray runs. [default: one a GPU, or one for 8 cores]")
    ] = None

    def __post_init__(self) -> None:
        if self.ray is None and self.workers:
            raise VeridicalError("--workers counts Ray's workers; add --ray.")
        if self.ray is not None and not all(map(find_spec, ("ray", "pyarrow", "pandas"))):
            raise VeridicalError('--ray needs Ray Data; in your clone of Veridical, run: pip install ".[ray]"')

    def open(self, loading: Loading, batch_size: int | None = None) -> "AbstractContextManager[Workers]":
        keywords = asdict(loading) | {"batch_size": batch_size}
        if self.ray is None:
            from veridical.jobs.workers import OneWorker

            return nullcontext(OneWorker(keywords))
        from veridical.jobs.cluster.driver import Cluster

        return Cluster(keywords, self.ray or None, self.workers)


class WithBareRay(TyperCommand):
    """Typer has no option whose value is optional, so a `--ray` with no address after it gets an empty one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = list(args)
        for index, (word, following) in enumerate(zip(args, [*args[1:], ""], strict=False)):
            if word == "--":
                break
            if word == _RAY and not _ADDRESS.fullmatch(following):
                words[index] = f"{_RAY}="
        return super().parse_args(ctx, words)
