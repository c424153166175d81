"""Stock transformers, and ways to look inside a row, for tests to compare."""

from contextlib import closing

import torch

from veridical.api import make_options
from veridical.engine.row import Row
from veridical.models.families.common import chat_template
from veridical.models.prompt import Turn


def stock_inputs(processor, messages):
    images = [image for message in messages for image in message.get("images", [])]
    if (template := chat_template(processor)) is None:
        return processor(text="\n".join(m["text"] for m in messages), images=images or None, return_tensors="pt")
    conversation = [
        {
            "role": message["role"],
            "content": [{"type": "image", "image": image} for image in message.get("images", [])]
            + [{"type": "text", "text": message["text"]}],
        }
        for message in messages
    ]
    return processor.apply_chat_template(
        conversation,
        chat_template=template,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def stock_tokens(model, processor, messages, count, **options):
    inputs = stock_inputs(processor, messages)
    output = model.generate(**inputs, max_new_tokens=count, **{"do_sample": False, **options})
    return [token for token in output[0, inputs["input_ids"].shape[1] :].tolist() if token != 2]


@torch.no_grad()
def stock_logits(model, inputs, tail=()):
    """The next token's logits from one uncached pass."""
    inputs = dict(inputs)
    for name, fill in {"input_ids": None, "attention_mask": 1, "token_type_ids": 0, "mm_token_type_ids": 0}.items():
        if name in inputs:
            more = [token if fill is None else fill for token in tail]
            inputs[name] = torch.cat([inputs[name], torch.tensor([more], dtype=torch.long)], dim=1)
    return model(**inputs, use_cache=False).logits[0, -1]


def user(text, *images):
    return {"role": "user", "text": text, "images": list(images)}


def ids(answer):
    return [step["id"] for step in answer.trace]


def in_row(vlm, image, text, body, **options):
    """A flow that opens a row and hands it to the generator function `body`."""
    prompt = vlm.model.prompt([Turn("user", [vlm.open(image), text])], vlm.detail)
    with closing(Row(vlm.model, vlm.scheduler.cache, prompt, make_options(**{"method": "plain", **options}))) as row:
        yield from row.start()
        return (yield from body(row))


def advance(row, steps):
    for _ in range(steps):
        yield from row.advance()
    return list(row.tokens)
