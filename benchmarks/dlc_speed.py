"""Tokens a CPU second under DLC, beside its literal form. Image encoding is included, and loading is not."""

import veridical
from benchmarks.common import cpu_timed, load_stock, parser, photos_of, print_table, stock_generate
from tests.methods.literal_dlc import LiteralDLC
from veridical.files.photos import open_photo
from veridical.records import DEFAULT_PROMPT

TOKENS = 24  # each takes the literal form seconds


def main():
    arguments = parser(__doc__, labels=False).parse_args()
    spare, photo, *_ = photos_of(arguments)
    model, processor = load_stock(arguments.model)
    vlm = veridical.wrap(model, processor, detail="low")
    literal, starts = LiteralDLC(veridical.DLC(), processor.tokenizer, model.dtype), []

    def calibrate(ids, logits):
        starts.append(ids.shape[1])
        return literal(ids[0, starts[0] :].tolist(), logits[0])[None]

    def literal_dlc():
        literal.look_at(open_photo(photo).image)
        options = {"max_new_tokens": TOKENS, "logits_processor": [calibrate]}
        return len(stock_generate(model, processor, photo, DEFAULT_PROMPT, **options))

    vlm.ask(spare, method="dlc", max_tokens=8)
    vlm.model.forget()
    runs = (lambda: vlm.ask(photo, method="dlc", max_tokens=TOKENS).tokens, literal_dlc)
    ours, theirs = (tokens / seconds for tokens, seconds in map(cpu_timed, runs))
    print_table(["ours", "the literal form", "ratio"], [[f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}"]])


if __name__ == "__main__":
    main()
