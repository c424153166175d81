"""Fits the rule that turns the witnesses' scores into a risk, and writes OUT/rule.json."""

import random
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from statistics import fmean

from sklearn.linear_model import LogisticRegression

import veridical
from benchmarks.common import BOTH_SIZES, parser, photos_of, stored
from benchmarks.probes import Probe, Probes
from veridical.engine.method import Driver
from veridical.engine.row import Options
from veridical.grounding.judge import Judge
from veridical.grounding.language import Assertion, find_assertions
from veridical.grounding.rule import CLOSER, FALSE_SHARE, Rule, group_of
from veridical.grounding.sight import look_at
from veridical.models.detector import DEFAULT_DETECTOR, Detector
from veridical.records import Answer
from veridical.stats import auroc

GENERATED_WEIGHT = 2  # the models' own claims are few, and matter most
NAMED_IN = 3  # captions, to be a common thing


class Hearing(Driver):
    """Adds the witnesses' scores to rows that each hold a claim."""

    def __init__(self, detector, common_things, rows, stage):
        self.detector, self.rule, self.rows, self.stage = detector, Rule({}, common_things), rows, stage

    def drive(self, row):
        sight = yield from look_at(row.photos, row.model.companion(Detector, self.detector), self.rule.common_things)
        judge, claims = Judge(row, sight, self.rule), [claim_of(one) for one in self.rows]
        for stage in dict.fromkeys(["testify", self.stage]):
            for one, scores in zip(self.rows, (yield from judge.hear(claims, stage)), strict=True):
                one["scores"] = one.get("scores", {}) | scores
        return Answer(None, "")


def claim_of(row):
    return Assertion(**row["claim"])


def objects_in(text):
    return list({c.thing: c for c in find_assertions(text) if c.kind == "object" and not c.vague}.values())


def probes_for(photo, caption, probes, pool):
    """COCO's labels judge its classes. For other words, people's captions are true and other photos' are false."""
    own = probes.captioned(photo, "object")
    heads = {claim.head for claim in own + objects_in(caption)}
    truth, vocabulary = probes.chair.truth(photo), probes.chair.vocabulary
    found = probes.objects(photo) + probes.colors(photo) + probes.counts(photo) + probes.relations(photo)
    found += [Probe("captioned", claim, False) for claim in own]
    for claim in objects_in(caption):
        if (classes := vocabulary.find(claim.thing)) and claim.category == "thing":
            found.append(Probe("generated", claim, classes[-1][0] not in truth))
    for claims in pool.values():
        claim = random.Random(photo.name).choice([claim for claim in claims if claim.head not in heads])
        if not any(name in truth for name, _, _ in vocabulary.find(claim.thing)):
            found.append(Probe("swapped", claim, True))
    return found


def regress(name, rows):
    names = sorted(rows[0]["scores"])
    scores, false = [[row["scores"][name] for name in names] for row in rows], [row["false"] for row in rows]
    model = LogisticRegression(C=0.3, max_iter=1000).fit(scores, false, [row["weight"] for row in rows])
    print(f"{name}: {len(rows)} claims, AUROC {auroc(false, model.decision_function(scores)):.3f} as fitted")
    fitted = zip(["bias", *names], [model.intercept_[0], *model.coef_[0]], strict=True)
    return {name: round(float(weight), 4) for name, weight in fitted}


def fit(rows):
    """Each group is weighted so that `FALSE_SHARE` of its claims are false."""
    groups = defaultdict(list)
    for row in rows:
        groups[group_of(claim_of(row))].append(row)
    for members in groups.values():
        weights = [GENERATED_WEIGHT if row["source"] == "generated" else 1 for row in members]
        share = fmean([row["false"] for row in members], weights)
        for row, weight in zip(members, weights, strict=True):
            row["weight"] = weight * (FALSE_SHARE / share if row["false"] else (1 - FALSE_SHARE) / (1 - share))
    return {group: regress(group, members) for group, members in sorted(groups.items())}


def main():
    options = parser(__doc__, models=BOTH_SIZES)
    options.add_argument("--detector", default=DEFAULT_DETECTOR)
    arguments = options.parse_args()
    photos, probes, models = photos_of(arguments), Probes(arguments.data, fitting=True), arguments.models
    load = cache(partial(veridical.load, detail="low"))

    def for_each_model(name, compute):
        return {m: stored(arguments.out / f"{name}-{Path(m).name}.json", partial(compute, m)) for m in models}

    def caption(model):
        return [answer.text for answer in load(model).caption(photos, method="plain", max_tokens=160)]

    def hear(model, rows_by_photo, stage):
        vlm = load(model)
        drivers = {photo: Hearing(arguments.detector, things, rows, stage) for photo, rows in rows_by_photo if rows}
        list(vlm.scheduler.map(vlm.request(photo, "", Options((one,), max_tokens=1)) for photo, one in drivers.items()))
        return [rows for _, rows in rows_by_photo]

    def first_look(model):
        asked = zip(photos, captions[model], strict=True)
        return hear(model, [(p, [*map(asdict, probes_for(p, text, probes, pool))]) for p, text in asked], "testify")

    def is_unsure(row):
        return rule.is_unsure(claim_of(row), rule.risk(claim_of(row), row["scores"]))

    def closer_look(model):
        """Close-ups are slow, so the models share the photos."""
        own = list(zip(photos, heard[model], strict=True))[models.index(model) :: len(models)]
        return hear(
            model, [(photo, [dict(row) for row in rows if is_unsure(row)]) for photo, rows in own], "look_closer"
        )

    captions = for_each_model("captions", caption)
    # No label goes into this list: it is what the models themselves like to call things.
    named = Counter(claim.thing for texts in captions.values() for text in texts for claim in objects_in(text))
    things = tuple(sorted(name for name, count in named.items() if count >= NAMED_IN))
    pool = defaultdict(list)
    for claim in (claim for photo in photos for claim in probes.captioned(photo, "object")):
        pool[group_of(claim)].append(claim)
    heard = for_each_model("heard", first_look)
    rule = Rule(fit(flattened(heard)), things)
    closer = regress(CLOSER, flattened(for_each_model("closer", closer_look)))
    (arguments.out / "rule.json").write_text(Rule({**rule.weights, CLOSER: closer}, things).to_json())


def flattened(by_model):
    return [row for by_photo in by_model.values() for rows in by_photo for row in rows]


if __name__ == "__main__":
    main()
