"""A real `veridical serve` process, and the requests that tests and benchmarks send it."""

import base64
import io
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import numpy as np
import openai
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 600  # seconds; only a hang should reach it


@dataclass
class Served:
    url: str
    process: subprocess.Popen
    log: Path
    http: httpx2.Client
    client: openai.OpenAI

    def chat(self, messages, *, extra=None, **options):
        return self.client.chat.completions.create(model="veridical", messages=messages, extra_body=extra, **options)

    def metric(self, name):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    def is_idle(self):
        names = ("requests_open", "answers_running", "answers_waiting", "cache_slots")
        return not any(self.metric(f"veridical_{name}") for name in names)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


@contextmanager
def started(command, ready):
    """Gives the process, its log, and what `ready` made of the log's text."""
    with tempfile.NamedTemporaryFile(suffix=".log") as file:
        process, log = subprocess.Popen([*map(str, command)], stdout=file, stderr=file), Path(file.name)

        def is_up():
            assert process.poll() is None, log.read_text()
            return ready(log.read_text(errors="replace"))

        try:
            yield process, log, eventually(is_up)
        finally:
            process.kill()
            process.wait()


@contextmanager
def serving(*options, key=None):
    command = [sys.executable, "-m", "veridical", "serve", "--port", 0, *options, *(["--api-key", key] if key else [])]
    with started(command, lambda log: re.search(r"Serving .* at (http\S+)\n", log)) as (process, log, found):
        url, headers = found[1], {"Authorization": f"Bearer {key}"} if key else {}
        with (
            httpx2.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False) as http,
            client_of(url, key) as client,
        ):
            yield Served(url, process, log, http, client)


def client_of(url, key=None):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{url}/v1", api_key=key or "none", max_retries=0, timeout=PATIENCE, http_client=direct
    )


def grainy(seed):
    """A smooth picture may pass for a chart, in which nothing is checked."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (128, 144, 3), dtype=np.uint8))


def png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def data_url(image):
    return "data:image/png;base64," + base64.b64encode(image if isinstance(image, bytes) else png(image)).decode()


def user(text, *images, **image_options):
    """A message. An image is a URL, bytes or a PIL image."""
    urls = [image if isinstance(image, str) else data_url(image) for image in images]
    parts = [{"type": "image_url", "image_url": {"url": url, **image_options}} for url in urls]
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}
