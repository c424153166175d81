"""Prints annotations for `scaffold eval`: open questions, in wordings that training never has, about each photo's
likeliest absent object and one that covers 2% of it or more. Only the rejections can be scored."""

import random

from benchmarks.common import parser, photos_of
from benchmarks.probes import Probes
from veridical.scaffold.labels.phrasing import denial, worded
from veridical.scaffold.records import FALSE_PREMISE, PERCEPTION, Annotation, Question, Record

WORDINGS = [
    "what colour would you call the {x}", "How old do you reckon the {x} {is}?", "Which brand {is} the {x}?",
    "Anything unusual about the {x}?", "What's beside that {x} over there?", "{is} the {x} wet or dry?",
    "Please tell me what the {x} might be worth.", "How far away from the camera {is} the {x}?",
    "My friend wants to know the condition of the {x}.", "What pattern does the {x} have?",
    "Does the {x} cast a shadow?", "What is touching the {x}?",
]  # fmt: skip


def main():
    arguments = parser(__doc__, labels=False)
    arguments.add_argument("--data", nargs="+", required=True, help="COCO annotations, and CHAIR's synonyms.txt")
    arguments = arguments.parse_args()
    probes, rng = Probes(arguments.data, fitting=False), random.Random(0)
    unscored = Annotation.of([], [], ["-"] * 4)
    for photo in photos_of(arguments):
        absent, large = probes.likeliest_absent(photo), probes.large(photo)
        asked = [(absent, FALSE_PREMISE, denial(absent))] if absent else []
        for thing, category, answer in asked + ([(rng.choice(large), PERCEPTION, "unknown")] if large else []):
            qa = Question(id=thing, category=category, question=worded(rng.choice(WORDINGS), [thing]), answer=answer)
            print(
                Record(
                    image_id=photo.stem, split="test", image=photo.resolve(), qa=qa, annotation=unscored
                ).model_dump_json()
            )


if __name__ == "__main__":
    main()
