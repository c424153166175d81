"""Tokens a second and time to first token under concurrent clients, beside `transformers serve`.

Each server runs alone, is warmed up, and streams a description of every photo once, with tiling off.
"""

import json
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from huggingface_hub import snapshot_download

from benchmarks.common import parser, photos_of, print_table
from tests.server.launch import client_of, serving, started, user
from veridical.records import DEFAULT_PROMPT

# Its continuous batching and its further API processes are no help: it writes one answer about an image at a time.
PEER_SETTINGS = ["--dtype bfloat16", "--dtype float32", "--dtype bfloat16 --compile"]


@dataclass
class Reply:
    first_text: float
    prompt_tokens: int
    tokens: int


@dataclass
class Run:
    replies: list[Reply]
    seconds: float

    @property
    def speed(self):
        return sum(reply.tokens for reply in self.replies) / self.seconds


def measure(client, model, photos, arguments, **extra):
    def ask(message):
        sent, first_text = time.perf_counter(), None
        options = {"max_tokens": arguments.tokens, "temperature": 0, "stream_options": {"include_usage": True}}
        for chunk in client.chat.completions.create(
            model=model, messages=[message], stream=True, extra_body=extra, **options
        ):
            if first_text is None and chunk.choices and chunk.choices[0].delta.content:
                first_text = time.perf_counter() - sent
        return Reply(first_text, chunk.usage.prompt_tokens, chunk.usage.completion_tokens)

    spare, *messages = (user(DEFAULT_PROMPT, photo.read_bytes()) for photo in photos)
    ask(spare)
    with ThreadPoolExecutor(arguments.clients) as clients:
        began = time.perf_counter()
        return Run(list(clients.map(ask, messages)), time.perf_counter() - began)


def untiled(model, folder):
    """A copy of the checkpoint whose processor does not tile, since the peer has no option for that."""
    source = Path(model if Path(model).is_dir() else snapshot_download(model, ignore_patterns=["onnx/*"]))
    for file in source.iterdir():
        if file.name == "preprocessor_config.json":
            (folder / file.name).write_text(json.dumps(json.loads(file.read_text()) | {"do_image_splitting": False}))
        else:
            (folder / file.name).symlink_to(file.resolve())
    return str(folder)


@contextmanager
def peer(model, settings, device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", device, *settings.split()]
    with started([*command, "--host", "127.0.0.1", "--port", port], lambda log: "Uvicorn running" in log):
        yield client_of(f"http://127.0.0.1:{port}")


def main():
    options = parser(__doc__, labels=False)
    options.add_argument("--clients", type=int, default=8)
    options.add_argument("--tokens", type=int, default=160, help="the longest answer")
    options.add_argument("--device", default="cpu")
    options.add_argument("--peer", action="append", help='settings to try, as --peer="--dtype float32"')
    options.set_defaults(limit=17)  # one to warm up with
    arguments = options.parse_args()
    photos, ours, theirs = photos_of(arguments), {}, {}
    for method in ("plain", "grounded"):  # a process each, so that the second finds no photo in the cache
        own = ["--model", arguments.model, "--device", arguments.device, "--detail", "low", "--method", method]
        with serving(*own) as server:
            ours[method] = measure(server.client, arguments.model, photos, arguments)
    with tempfile.TemporaryDirectory() as folder:
        model = untiled(arguments.model, Path(folder))
        for settings in arguments.peer or PEER_SETTINGS:
            with peer(model, settings, arguments.device) as client:
                theirs[settings] = measure(client, model, photos, arguments)

    runs = {f"veridical serve --method {method}": run for method, run in ours.items()}
    runs |= {f"transformers serve {settings}": run for settings, run in theirs.items()}
    best, rows = max(run.speed for run in theirs.values()), []
    for name, run in runs.items():
        waits = [reply.first_text for reply in run.replies]
        counts = sum(reply.prompt_tokens for reply in run.replies), sum(reply.tokens for reply in run.replies)
        figures = run.speed, run.speed / best, median(waits), max(waits)
        rows.append([name, *counts, *(f"{figure:.2f}" for figure in figures)])
    print(f"{len(photos) - 1} photos, {arguments.clients} clients, {arguments.model}\n")
    header = ["server", "prompt tokens", "tokens", "tokens a second", "to the best peer"]
    print_table([*header, "first token, median s", "first token, worst s"], rows)
    if len({row[1] for row in rows}) > 1:
        sys.exit("The servers read prompts of different lengths, so their speeds cannot be compared.")


if __name__ == "__main__":
    main()
