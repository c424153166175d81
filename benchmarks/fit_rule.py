"""Fits the rule that turns the witnesses' scores into a risk, and writes OUT/rule.json."""

import random
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import veridical
from benchmarks.common import BOTH_SIZES, parser, photos_of, stored
from benchmarks.probes import Probe, Probes
from veridical.engine.method import Driver
from veridical.engine.row import Options
from veridical.grounding.judge import Judge
from veridical.grounding.language import Assertion, find_assertions
from veridical.grounding.rule import Rule, group_of
from veridical.grounding.sight import look_at
from veridical.models.detector import DEFAULT_DETECTOR, Detector
from veridical.records import Answer
from veridical.stats import auroc

FALSE_SHARE = 0.2  # a risk is the chance of being false where this share of all claims is
NAMED_IN = 3  # captions, to be a common thing


class Hearing(Driver):
    def __init__(self, detector, common_things, probes, heard):
        self.detector, self.rule, self.probes, self.heard = detector, Rule({}, common_things), probes, heard

    def drive(self, row):
        sight = yield from look_at(row.photos, row.model.companion(Detector, self.detector), self.rule.common_things)
        testimonies = yield from Judge(row, sight, self.rule).hear(probe.claim for probe in self.probes)
        self.heard += [asdict(probe) | {"scores": said} for probe, said in zip(self.probes, testimonies, strict=True)]
        return Answer(None, "")


def objects_in(text):
    return list({claim.thing: claim for claim in find_assertions(text) if claim.kind == "object"}.values())


def probes_for(photo, caption, probes, pool):
    """COCO's labels judge its classes. For other words, people's captions are true and other photos' are false."""
    own = probes.captioned(photo, "object")
    heads = {claim.head for claim in own + objects_in(caption)}
    truth, vocabulary = probes.chair.truth(photo), probes.chair.vocabulary
    found = probes.objects(photo) + probes.colors(photo) + probes.counts(photo) + probes.relations(photo)
    found += [Probe("captioned", claim, False) for claim in own]
    for claim in objects_in(caption):
        if (classes := vocabulary.find(claim.head)) and claim.category == "thing":
            found.append(Probe("generated", claim, classes[0][0] not in truth))
    for claims in pool.values():
        claim = random.Random(photo.name).choice([claim for claim in claims if claim.head not in heads])
        if not any(name in truth for name, _, _ in vocabulary.find(claim.thing)):
            found.append(Probe("swapped", claim, True))
    return found


def fit(rows):
    groups, weights = defaultdict(list), {}
    for row in rows:
        groups[group_of(Assertion(**row["claim"]))].append(row)
    for group, members in sorted(groups.items()):
        names = sorted(members[0]["scores"])
        scores = np.array([[row["scores"][name] for name in names] for row in members])
        false = np.array([row["false"] for row in members])
        balance = np.where(false, FALSE_SHARE / false.mean(), (1 - FALSE_SHARE) / (1 - false.mean()))
        model = LogisticRegression(C=0.3, max_iter=1000).fit(scores, false, balance)
        fitted = zip(["bias", *names], [model.intercept_[0], *model.coef_[0]], strict=True)
        weights[group] = {name: round(float(weight), 4) for name, weight in fitted}
        print(f"{group}: {len(members)} claims, AUROC {auroc(false, model.decision_function(scores)):.3f} as fitted")
    return weights


def main():
    options = parser(__doc__, models=BOTH_SIZES)
    options.add_argument("--detector", default=DEFAULT_DETECTOR)
    arguments = options.parse_args()
    photos, probes = photos_of(arguments), Probes(arguments.data, fitting=True)
    load = cache(partial(veridical.load, detail="low"))

    def caption(model):
        return [answer.text for answer in load(model).caption(photos, method="plain", max_tokens=160)]

    def hear(model):
        vlm, heard = load(model), []
        asked = (probes_for(photo, text, probes, pool) for photo, text in zip(photos, captions[model], strict=True))
        drivers = (Hearing(arguments.detector, common_things, some, heard) for some in asked)
        flows = (vlm.request(photo, "", Options((driver,), max_tokens=1)) for photo, driver in zip(photos, drivers, strict=True))
        list(vlm.scheduler.map(flows))
        return heard

    captions = {m: stored(arguments.out / f"captions-{Path(m).name}.json", partial(caption, m)) for m in arguments.models}
    # No label goes into this list: it is what the models themselves like to call things.
    named = Counter(claim.thing for texts in captions.values() for text in texts for claim in objects_in(text))
    common_things = tuple(sorted(name for name, count in named.items() if count >= NAMED_IN))
    pool = defaultdict(list)
    for claim in (claim for photo in photos for claim in probes.captioned(photo, "object")):
        pool[group_of(claim)].append(claim)
    rows = [row for m in arguments.models for row in stored(arguments.out / f"heard-{Path(m).name}.json", partial(hear, m))]
    (arguments.out / "rule.json").write_text(Rule(fit(rows), common_things).to_json())


if __name__ == "__main__":
    main()
