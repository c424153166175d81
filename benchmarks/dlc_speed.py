"""Tokens a CPU second, image encoding included and loading excluded, beside what each would otherwise be."""

import veridical
from benchmarks.common import cpu_timed, load_stock, parser, photos_of, print_table, stock_generate
from tests.methods.literal_dlc import LiteralDLC
from veridical.files.photos import open_photo
from veridical.records import DEFAULT_PROMPT

TOKENS = 160
LITERAL_TOKENS = 24  # each takes seconds
SINGLY = 4  # photos


def main():
    arguments = parser(__doc__, labels=False).parse_args()
    spare, *photos = photos_of(arguments)
    model, processor = load_stock(arguments.model)
    vlm = veridical.wrap(model, processor, detail="low")
    literal = LiteralDLC(veridical.DLC(), processor.tokenizer, model.dtype)

    def stock(photo, tokens=TOKENS, **options):
        return len(stock_generate(model, processor, photo, DEFAULT_PROMPT, max_new_tokens=tokens, **options))

    def literal_dlc(photo):
        literal.look_at(open_photo(photo).image)
        starts = []

        def calibrate(ids, logits):
            starts.append(ids.shape[1])
            return literal(ids[0, starts[0] :].tolist(), logits[0])[None]

        return stock(photo, LITERAL_TOKENS, logits_processor=[calibrate])

    def ours(some, method, tokens=TOKENS, **options):
        """Nothing is left from an earlier run."""
        fresh = veridical.VLM(vlm.model, "low", **options)
        fresh.model.forget()
        return sum(answer.tokens for answer in fresh.caption(some, method=method, max_tokens=tokens))

    def speed(run):
        tokens, seconds = cpu_timed(run)
        return tokens / seconds

    stock(spare, 4)
    ours([spare], "dlc+crg", 8)
    few = photos[:SINGLY]
    loop = speed(lambda: sum(map(stock, few)))
    plain = speed(lambda: ours(few, "plain", batch_size=1))
    folder = speed(lambda: ours(photos, "plain"))
    pairs = {
        ("one photo, plain", "stock generate"): (plain, loop),
        (f"{len(photos)} photos, plain", "stock generate"): (folder, loop),
        ("one photo, crg", "plain"): (speed(lambda: ours(few, "crg", batch_size=1)), plain),
        (f"{len(photos)} photos, crg", "plain"): (speed(lambda: ours(photos, "crg")), folder),
        (f"one photo, dlc, {LITERAL_TOKENS} tokens", "the literal form"): (
            speed(lambda: ours(few[:1], "dlc", LITERAL_TOKENS)),
            speed(lambda: literal_dlc(few[0])),
        ),
    }
    rows = [[work, f"{a:.1f}", rival, f"{b:.1f}", f"{a / b:.2f}"] for (work, rival), (a, b) in pairs.items()]
    print_table(["work", "tokens a second", "beside", "tokens a second", "ratio"], rows)


if __name__ == "__main__":
    main()
