"""Options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veridical.pairs import parse_pairs
from veridical.records import DEFAULT_METHOD, DEFAULT_MODEL, FORMAT_VERSION

if TYPE_CHECKING:
    from veridical.api import VLM, Generation

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that are in the way.")]
BatchSize = Annotated[int | None, typer.Option(min=1, help="The most photos at once. [default: by free memory]")]
Model = Annotated[str | None, typer.Option(help=f"A name on the hub, or a folder. [default: {DEFAULT_MODEL}]")]
Detail = Annotated[str, typer.Option(help="low (one tile), auto, or high (the model's own tiling).")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Dtype = Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="METHOD.KEY=VALUE", help="A method's setting. May be repeated.")
]


@dataclass
class Loading:
    model: Model = None
    adapter: Annotated[Path | None, typer.Option(help="A LoRA adapter's folder, such as `scaffold train` writes.")] = (
        None
    )
    device: Device = "auto"
    dtype: Dtype = "auto"
    detail: Detail = "auto"

    def settings(self) -> dict[str, Any]:
        """What a run records about its model."""
        from veridical.files.adapters import WEIGHTS_FILE, lasting_name, model_for
        from veridical.files.atomic import digest

        model = lasting_name(model_for(self.model, self.adapter))
        settings = {"record_version": FORMAT_VERSION, "model": model, "dtype": self.dtype, "detail": self.detail}
        return settings | ({"adapter_sha256": digest(self.adapter / WEIGHTS_FILE)} if self.adapter else {})

    def load(self, batch_size: int | None = None) -> "VLM":
        from veridical.api import load

        return load(**asdict(self), batch_size=batch_size)


@dataclass
class Generating:
    method: Annotated[str, typer.Option(help="A method, or several joined by +, such as dlc+crg.")] = DEFAULT_METHOD
    settings: Settings = None
    max_tokens: Annotated[int, typer.Option(help="The longest answer.")] = 512
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.0
    top_k: Annotated[int | None, typer.Option(help="Sample among this many tokens.")] = None
    top_p: Annotated[float, typer.Option(help="Sample within this share of the probability.")] = 1.0
    seed: int = 0
    stop: Annotated[list[str] | None, typer.Option(help="End the answer before this text. May be repeated.")] = None

    def keywords(self) -> "Generation":
        """Checked here, so that a mistake does not wait for the model to load."""
        from veridical.api import make_options

        keywords: Any = asdict(self) | {"settings": parse_settings(self.settings), "stop": self.stop or ()}
        make_options(**keywords)
        return keywords


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    return parse_pairs(settings or (), "--set METHOD.KEY=VALUE")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows the fields of each dataclass among a command's parameters as options of that command."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        made = {name: group(**{key: values.pop(key) for key in fields[name]}) for name, group in groups.items()}
        command(**values, **made)

    flat = [part for p in parameters for part in (fields[p.name].values() if p.name in groups else [p])]
    expanded.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    expanded.__annotations__ = {p.name: p.annotation for p in flat}
    return expanded
