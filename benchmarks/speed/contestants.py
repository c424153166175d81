"""Each gives its rate in every round, by the clock, after a warm-up on a spare photo."""

import json
import resource
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.speed.limits import counting_products
from veridical import api
from veridical.models.checkpoints import quietly
from veridical.models.hardware import choose_device, choose_dtype
from veridical.records import DEFAULT_PROMPT

TOKENS, LLAVA_TOKENS, DEFAULT_TOKENS = 160, 64, 512


@dataclass(frozen=True)
class Stage:
    model: str
    device: str
    spare: Path
    limits: dict
    tokens: int = TOKENS

    def on(self, llava):
        return replace(self, model=str(llava), tokens=LLAVA_TOKENS)

    def ours(self, rounds, method, defaults=False):
        """Tokens that reach the user; with `defaults`, photos."""
        vlm = api.load(self.model, device=self.device, detail="auto" if defaults else "low")
        vlm.ask(self.spare, method=method, max_tokens=40)

        def run(photos):
            answers = list(vlm.caption(photos, method=method, max_tokens=DEFAULT_TOKENS if defaults else self.tokens))
            return len(answers) if defaults else sum(answer.tokens for answer in answers)

        with counting_products(self.limits) as least:
            result = timed(partial(run, photos) for photos in rounds)
        return result | ({"over_limit": result["seconds"] / sum(least)} if least else {})

    def questions(self, photos, second):
        """First tokens."""
        vlm = api.load(self.model, device=self.device, detail="low")

        def ask(photo, text="What is the largest thing here?"):
            return bool(vlm.ask(photo, text, method="plain", max_tokens=1))

        ask(self.spare)
        for photo in photos if second else ():
            ask(photo, DEFAULT_PROMPT)
        return timed(partial(ask, photo) for photo in photos)

    def decoding(self, photos):
        """Tokens, once the prompt is in the cache."""
        vlm = api.load(self.model, device=self.device, detail="low")
        for photo in (self.spare, *photos):
            vlm.ask(photo, method="plain", max_tokens=8)
        return timed(lambda photo=photo: vlm.ask(photo, method="plain", max_tokens=TOKENS).tokens for photo in photos)

    def stock(self, rounds, dtype, defaults=False, tokens=None):
        model, processor = self._load(dtype)
        content = [{"type": "image"}, {"type": "text", "text": DEFAULT_PROMPT}]
        text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)

        def run(photos, tokens=tokens or (DEFAULT_TOKENS if defaults else self.tokens), tiling=defaults):
            images, options = (
                [[Image.open(p).convert("RGB")] for p in photos],
                {} if tiling else {"do_image_splitting": False},
            )
            inputs = processor(text=[text] * len(photos), images=images, return_tensors="pt", **options)
            output = model.generate(**inputs.to(model.device, model.dtype), do_sample=False, max_new_tokens=tokens)
            written = output[:, inputs["input_ids"].shape[1] :] != model.generation_config.pad_token_id
            return len(photos) if defaults else int(written.sum())

        run([self.spare], 4, False)
        return timed(partial(run, photos) for photos in rounds)

    def better_stock_dtype(self):
        return max(("float32", "bfloat16"), key=lambda dtype: self.stock([[self.spare]], dtype, tokens=24)["rates"])

    def mitigv(self, rounds, method):
        """Each round as one batch, which is its fastest."""
        from mitigv import mitigate

        model, processor = self._load(choose_dtype("auto", choose_device(self.device)))
        model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
        with mitigate(method, model=model, processor=processor, device=self.device) as generate:

            def run(some, tokens=self.tokens):
                generate(
                    [Image.open(p).convert("RGB") for p in some], [DEFAULT_PROMPT] * len(some), max_new_tokens=tokens
                )
                return len(some) * tokens  # the random model never ends

            run([self.spare], 4)
            return timed(partial(run, photos) for photos in rounds)

    def _load(self, dtype):
        with quietly():
            model = AutoModelForImageTextToText.from_pretrained(self.model, dtype=dtype).to(self.device)
            return model, AutoProcessor.from_pretrained(self.model)


def llama_cpp(models):
    """Tokens, with whichever of the models is fastest."""
    options = ["-p", "0", "-n", str(TOKENS), "-d", "80", "-r", "3", "-t", str(torch.get_num_threads()), "-o", "json"]
    runs = {
        path.stem: json.loads(subprocess.check_output(["llama-bench", "-m", path, *options]))[0]["samples_ts"]
        for path in models
    }
    return {"rates": max(runs.values(), key=median), "all": runs}


def timed(rounds):
    rates, total = [], 0.0
    for run in rounds:
        started = time.perf_counter()
        count = run()
        total += (seconds := time.perf_counter() - started)
        rates.append(count / seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rates": rates, "seconds": total, "peak": (torch.cuda.max_memory_allocated() or peak) / 1e9}
