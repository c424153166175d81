"""POPE as `veridical eval` answers it, beside a stock `generate` loop on the same questions and weights."""

from pathlib import Path

import veridical
from benchmarks.common import cpu_timed, load_stock, parser, print_table, stock_generate
from veridical.api import make_options
from veridical.evaluation.benchmark import open_benchmark
from veridical.evaluation.selection import Selection
from veridical.jobs.answering import Batch


def main():
    options = parser(__doc__, labels=False)
    options.add_argument("--data", nargs="+", type=Path, required=True, help="POPE's questions, or COCO annotations")
    arguments = options.parse_args()
    selection = Selection.of(open_benchmark("pope", arguments.data), arguments.images).draw(arguments.limit, 0)
    model, processor = load_stock(arguments.model)
    vlm, plain = veridical.wrap(model, processor, detail="low"), make_options(method="plain")

    def stock(item):
        photo = selection.photos[item.image]
        tokens = stock_generate(model, processor, photo, item.prompt, max_new_tokens=item.max_tokens)
        return processor.decode(tokens, skip_special_tokens=True).strip()

    items = selection.items
    stock(items[0])
    Batch(vlm, selection.only(selection.images[:1])).warm_up(plain)
    theirs, slow = cpu_timed(lambda: [stock(item) for item in items])
    records, fast = cpu_timed(lambda: Batch(vlm, selection).answer(plain))
    same = sum(record["text"] == text for record, text in zip(records, theirs, strict=True))
    print(f"{len(items)} questions on {len(selection.images)} photos, {model.dtype}; {same} answers are the same.\n")
    rows = {"stock generate": slow, "veridical eval": fast}
    print_table(
        ["", "CPU seconds a question", "speed"],
        [[name, f"{seconds / len(items):.3f}", f"{slow / seconds:.1f}x"] for name, seconds in rows.items()],
    )


if __name__ == "__main__":
    main()
