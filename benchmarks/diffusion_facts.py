"""Writes the T-REx questions on which the diffusion detector is measured.

    python benchmarks/diffusion_facts.py trex.jsonl runs/trex

The input has rows of id, question, answers, subject and relation, with the slot written [Y].
"""

import argparse
import json
import random
from pathlib import Path

from veridical.files.atomic import write_text
from veridical.files.tables import read_rows

SIZES = {"test": 600, "train": 1400, "development": 1000}


def split_facts(path: Path) -> dict[str, list[dict]]:
    """One fact for each subject, so that no two parts share one."""
    facts = [row for row in read_rows(path) if row["question"].rstrip(" .").endswith("[Y]")]
    random.Random(0).shuffle(facts)
    distinct = iter({fact["subject"].casefold(): fact for fact in facts}.values())
    return {name: [next(distinct) for _ in range(size)] for name, size in SIZES.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for name, part in split_facts(arguments.facts).items():
        write_text(arguments.out / f"{name}.jsonl", "".join(json.dumps(fact) + "\n" for fact in part))
