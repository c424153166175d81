"""How well `check` tells true sentences from false ones, and how `grounded` meets false premises."""

import random
import re
from functools import cache, partial

import numpy as np
from matplotlib.figure import Figure

import veridical
from benchmarks.common import parser, photos_of, print_table, stored, with_interval
from benchmarks.probes import Probes
from veridical.api import checking, make_options
from veridical.grounding.language import pluralize, with_article
from veridical.grounding.witnesses.own_answer import PLACES
from veridical.records import DEFAULT_MODEL, DOUBTED
from veridical.stats import auroc_interval, calibration_bins, calibration_error, ratio_interval

CHUNK = 20
QUESTIONS = ["What colour is the {}?", "Where is the {}?", "What is next to the {}?", "Describe the {}."]
DENIAL = re.compile(r"\b(no|not|cannot|isn't|can't|don't)\b", re.IGNORECASE)


def sentence(claim):
    if claim.kind == "count":
        return f"There are {claim.value} {pluralize(claim.thing)}."
    if claim.kind == "relation":
        return f"The {claim.thing} is {PLACES[claim.value]} the {claim.other}."
    return f"There is {with_article(claim.thing)}."


def statements(photo, probes):
    """Each one's source, its sentence, whether it is false, and the kind of claim at issue."""
    for probe in probes.objects(photo) + probes.counts(photo) + probes.relations(photo):
        yield probe.source, sentence(probe.claim), probe.false, probe.claim.kind
    for caption in probes.image(photo).captions:
        yield "caption", " ".join(caption.split()), False, None
    for true, swapped in probes.recolored(photo):
        yield from (("color", true, False, "color"), ("color", swapped, True, "color"))


def check(vlm, photo, probes):
    """All of a photo's sentences as one text. A sentence's risk is that of its riskiest claim of the kind."""
    said = list(statements(photo, probes))
    answer = yield from vlm.request(photo, "", checking("\n\n".join(text for _, text, _, _ in said)))
    rows, start = [], 0
    for source, text, false, kind in said:
        own = [claim for claim in answer.claims if start <= claim.start < start + len(text) and claim.risk is not None]
        risk = max((claim.risk for claim in own if kind in (None, claim.kind)), default=0.0)
        rows.append({"photo": photo.name, "source": source, "text": text, "false": false, "risk": risk})
        start += len(text) + 2
    return rows


def question(vlm, photo, probes):
    rng, rows = random.Random(photo.name), []
    large = probes.large(photo)
    for name, false in [(probes.likeliest_absent(photo), True), (large and rng.choice(large), False)]:
        text = rng.choice(QUESTIONS).format(name)
        for method in ("plain", "grounded") if name else ():
            answer = yield from vlm.request(photo, text, make_options(method=method, max_tokens=16))
            declined = bool(DENIAL.search(answer.text))
            rows.append({"photo": photo.name, "source": method, "text": text, "false": false, "risk": float(declined)})
    return rows


def share(rows, counted):
    """Of the rows, those that count, with an interval over photos."""
    photos = sorted({row["photo"] for row in rows})
    by_photo = [[counted(row) for row in rows if row["photo"] == photo] for photo in photos]
    return with_interval(ratio_interval([*map(sum, by_photo)], [*map(len, by_photo)]))


def doubted(row):
    return row["risk"] >= DOUBTED


def columns(rows, *names):
    return [[row[name] for row in rows] for name in names]


def plot(objects, path):
    figure = Figure(figsize=(4.5, 4.2), layout="constrained")
    axes = figure.subplots()
    bins = calibration_bins(*columns(objects, "false", "risk"))
    predicted, observed, counts = np.array([[one.predicted, one.observed, one.count] for one in bins]).T
    axes.plot([0, 1], [0, 1], color="lightgray")
    axes.errorbar(predicted, observed, 1.96 * np.sqrt(observed * (1 - observed) / counts), marker="o", capsize=3)
    axes.set(xlabel="risk", ylabel="share that is false", title=f"{len(objects):,} claims that an object is there")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def report(rows, out):
    def of(*sources, false=(False, True)):
        return [row for row in rows if row["source"] in sources and row["false"] in false]

    objects = of("labelled", "absent")
    print("AUROC:", with_interval(auroc_interval(*columns(objects, "false", "risk", "photo")), 1, 3))
    print(f"calibration error: {calibration_error(*columns(objects, 'false', 'risk')):.3f}\n")
    plot(objects, out / "calibration.svg")
    sources = ["labelled", "absent", "planted", "caption"]
    print_table(["", "sentences", "doubted, %"], [[s, len(of(s)), share(of(s), doubted)] for s in sources])
    print_table(
        ["claim", "sentences", "precision, %", "recall, %", "AUROC"],
        [
            [
                kind,
                len(of(kind)),
                share([row for row in of(kind) if doubted(row)], lambda row: row["false"]),
                share(of(kind, false=[True]), doubted),
                with_interval(auroc_interval(*columns(of(kind), "false", "risk", "photo")), 1, 2),
            ]
            for kind in ("color", "count", "relation")
        ],
    )
    print_table(
        ["declined, %", "an absent object", "a large object"],
        [[m, *(share(of(m, false=[false]), doubted) for false in (True, False))] for m in ("plain", "grounded")],
    )


def main():
    options = parser(__doc__)
    options.set_defaults(model=DEFAULT_MODEL)
    arguments = options.parse_args()
    photos, probes = photos_of(arguments), Probes(arguments.data, fitting=False)
    load = cache(partial(veridical.load, arguments.model))

    def measure(photo):
        return (yield from check(load(), photo, probes)) + (yield from question(load(), photo, probes))

    def run(start):
        return [
            row for rows in load().scheduler.map(map(measure, photos[start : start + CHUNK]), rows=6) for row in rows
        ]

    starts = range(0, len(photos), CHUNK)
    report(
        [row for start in starts for row in stored(arguments.out / f"{start}.json", partial(run, start))], arguments.out
    )


if __name__ == "__main__":
    main()
