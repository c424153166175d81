"""`veridical serve`: the OpenAI API and a page."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from veridical.cli.options import Generating, Loading, parse_settings, with_groups
from veridical.errors import VeridicalError
from veridical.server.policy import Policy, is_loopback

_MILLION = 1_000_000


@dataclass
class Defaults(Generating):
    seed: Annotated[int | None, typer.Option(help="[default: another for each request]")] = None  # type: ignore[assignment]


@dataclass
class Admitting:
    api_key: Annotated[
        str | None, typer.Option(envvar="VERIDICAL_API_KEY", help="Clients must send it. Needed beyond loopback.")
    ] = None
    image_hosts: Annotated[
        list[str] | None,
        typer.Option("--image-host", metavar="HOST[:PORT]", help="Fetch image URLs from here. May be repeated."),
    ] = None
    max_requests: Annotated[int, typer.Option(min=1, help="Running or waiting; more get 429.")] = Policy.requests
    max_body_mb: Annotated[int, typer.Option(min=1, help="The largest request.")] = Policy.body_bytes // _MILLION
    max_megapixels: Annotated[int, typer.Option(min=1, help="In one request.")] = Policy.pixels // _MILLION
    max_images: Annotated[int, typer.Option(min=1, help="In one request.")] = Policy.images
    token_limit: Annotated[int, typer.Option(min=1, help="The longest answer that a request may ask for.")] = (
        Policy.tokens
    )

    def policy(self, host: str) -> Policy:
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise VeridicalError("The API key is empty or cannot go in a header; use ASCII with no spaces.")
        if not self.api_key and not is_loopback(host):
            raise VeridicalError(f"Other machines could reach --host '{host}'; add --api-key, or VERIDICAL_API_KEY.")
        return Policy(
            api_key=self.api_key,
            image_hosts=tuple(self.image_hosts or ()),
            requests=self.max_requests,
            body_bytes=self.max_body_mb * _MILLION,
            pixels=self.max_megapixels * _MILLION,
            images=self.max_images,
            tokens=self.token_limit,
        )


@with_groups
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="The most answers at once. [default: by free memory]")
    ] = None,
    *,
    admitting: Admitting,
    loading: Loading,
    defaults: Defaults,
) -> None:
    """Serve the OpenAI chat API, and a page. The options of generation are the requests' defaults."""
    policy = admitting.policy(host)
    if defaults.max_tokens > policy.tokens:
        raise VeridicalError(f"--max-tokens is {defaults.max_tokens}, above --token-limit; change one of them.")

    from veridical.api import make_options
    from veridical.cli.progress import say
    from veridical.server.images import ImageGate
    from veridical.server.intake import Intake
    from veridical.server.menu import Menu
    from veridical.server.process import bind, keep_few_kernels, run

    gate, menu = ImageGate(policy), Menu(defaults.method, parse_settings(defaults.settings))
    chosen: Any = {"method": menu.default, "settings": None, "stop": defaults.stop or (), "seed": 0}
    options = make_options(**vars(defaults) | chosen)
    with bind(host, port) as listener:
        keep_few_kernels()
        intake = Intake(loading.load(batch_size), menu, gate, options, defaults.seed, policy.tokens)
        run(listener, intake, policy, lambda url: say(f"Serving {intake.vlm.model.name} at {url}"))
