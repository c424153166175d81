"""Mixed good and bad requests to one server on a tiny random model: each must get its due, and memory stay flat."""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
from PIL import Image

from benchmarks.common import print_table
from tests import tiny
from tests.server.launch import data_url, eventually, grainy, png, serving, user

CHAT = "/v1/chat/completions"
ROUNDS = 10
MOST_GROWTH = 0.02  # of resident memory, from the halfway point to the end
METHODS = ["plain", "grounded", "dlc", "crg", "vcd", "pai", "opera"]
TOO_MANY_PIXELS = png(Image.new("1", (9000, 9000)))


def asking(number, image=None, **fields):
    """Every request has a photo of its own, so that no cache can stay small by luck."""
    message = user(f"Describe photo {number}.", image or photo(number), detail=("low", "high")[number % 2])
    return {"messages": [message], "method": METHODS[number % len(METHODS)], "max_tokens": 16} | fields


def photo(number):
    return grainy(number).resize((640, 480), Image.Resampling.NEAREST)


def whole(http, number):
    return bool(http.post(CHAT, json=asking(number)).raise_for_status().json()["choices"][0]["finish_reason"])


def streamed(http, number):
    *events, end = http.post(CHAT, json=asking(number, stream=True)).raise_for_status().text.strip().split("\n\n")
    choices = [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]
    text = "".join(choice["delta"].get("content", "") for choice in choices)
    return (text, end) == (choices[-1]["veridical"]["text"], "data: [DONE]")


def checked(http, number):
    body = {"image": data_url(photo(number)), "text": f"A cat sits on {number} red buses."}
    return http.post("/v1/check", json=body).raise_for_status().json()["risk"] is not None


def leaves_a_stream(http, number):
    with http.stream("POST", CHAT, json=asking(number, stream=True, method="plain", max_tokens=3000)) as response:
        return next(response.raise_for_status().iter_lines()).startswith("data: ")


def leaves_unanswered(http, number):
    with suppress(httpx2.ReadTimeout):
        http.post(CHAT, json=asking(number, method="plain", max_tokens=3000), timeout=httpx2.Timeout(None, read=0.1))
        return False
    return True


def refused(status, code, make):
    def send(http, number):
        response = http.post(CHAT, json=make(number) | {"stream": number % 3 == 0})
        return (response.status_code, response.json()["error"]["code"]) == (status, code)

    return send


KINDS = {  # how often, and what to do
    "whole reply": (5, whole),
    "streamed reply": (5, streamed),
    "check": (2, checked),
    "leaves a stream": (2, leaves_a_stream),
    "leaves before its reply": (1, leaves_unanswered),
    "broken image": (2, refused(400, "invalid_image", lambda n: asking(n, png(photo(n))[:5000]))),
    "too many pixels": (1, refused(400, "too_many_pixels", lambda n: asking(n, TOO_MANY_PIXELS))),
    "oversized body": (1, refused(413, "body_too_large", lambda n: asking(n, bytes(25_000_000)))),
    "unsupported option": (1, refused(400, "unsupported_parameter", lambda n: asking(n, presence_penalty=1))),
}


def soak(server, kinds, clients):
    """How many of each kind got their due, and the server's megabytes after each round."""

    def send(number):
        try:
            return KINDS[kinds[number]][1](server.http, number)
        except (httpx2.HTTPError, KeyError) as error:
            print(f"request {number}, {kinds[number]}: {error!r}", file=sys.stderr)
            return False

    passed, memory = Counter(), []
    with ThreadPoolExecutor(clients) as pool:
        for part in range(ROUNDS):
            numbers = range(part * len(kinds) // ROUNDS, (part + 1) * len(kinds) // ROUNDS)
            passed.update(kinds[n] for n, due in zip(numbers, pool.map(send, numbers), strict=True) if due)
            eventually(server.is_idle)
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    return passed, memory


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--requests", type=int, default=500)
    options.add_argument("--clients", type=int, default=8)
    arguments = options.parse_args()
    mix = [kind for kind, (share, _) in KINDS.items() for _ in range(share)]
    kinds = [mix[number % len(mix)] for number in range(arguments.requests)]
    random.Random(0).shuffle(kinds)
    with tempfile.TemporaryDirectory() as folder:
        model = tiny.save_family("idefics3", Path(folder, "model"))
        detector = f"grounded.detector={tiny.save_detector('OwlViT', Path(folder, 'detector'))}"
        scorer = f"dlc.scorer={tiny.save_scorer('Siglip', Path(folder, 'scorer'))}"
        with serving("--model", model, "--dtype", "float32", "--set", detector, "--set", scorer) as server:
            passed, memory = soak(server, kinds, arguments.clients)
            tracebacks = server.log.read_text().count("Traceback")
    print_table(["request", "sent", "got its due"], [[kind, kinds.count(kind), passed[kind]] for kind in KINDS])
    growth = memory[-1] / memory[ROUNDS // 2 - 1] - 1
    print("Resident MB after each tenth:", *(f"{size:.0f}" for size in memory))
    print(f"Growth over the second half: {growth:.1%}. Tracebacks in the log: {tracebacks}.")
    sys.exit(passed.total() < len(kinds) or growth > MOST_GROWTH or tracebacks > 0)


if __name__ == "__main__":
    main()
