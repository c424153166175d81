"""From a folder of `veridical eval chair`: grounded beside plain greedy, and beside that cut to the same length."""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks.common import print_table, with_interval
from veridical.evaluation.chair import Chair
from veridical.evaluation.controls import cut_to_length
from veridical.grounding.judge import claims_in


def things_named(text):
    """Distinct concrete things, in any words: no parts, stuff, places or general terms."""
    return len({claim.head for claim in claims_in(text) if claim.kind == "object" and claim.category == "thing"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", nargs="+", required=True, help="COCO annotations, and CHAIR's synonyms.txt")
    arguments = parser.parse_args()
    chair = Chair.load(*arguments.data)
    plain, grounded = (chair.read(arguments.folder / f"{name}.jsonl").responses for name in ("plain", "grounded"))
    runs = {"plain": plain, "plain, cut to the same length": cut_to_length(plain, grounded), "grounded": grounded}
    rows = []
    for name, responses in runs.items():
        if responses:
            score = chair.score(responses)
            false = sum(not mention.true for mentions in score.mentions.values() for mention in mentions)
            rows.append(
                [
                    name,
                    *(with_interval(score.interval(metric)) for metric in ("chair_s", "chair_i", "recall")),
                    false,
                    f"{fmean(things_named(response.text) for response in responses):.1f}",
                    f"{score.value('words'):.0f}",
                    f"{100 * score.value('repetition'):.1f}",
                ]
            )
    header = ["", "CHAIR_S", "CHAIR_I", "recall", "false mentions", "things named", "words", "repeated 4-grams, %"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
