"""True and false claims about COCO photos, made from their boxes and their captions."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import permutations

from veridical.evaluation.chair import Chair
from veridical.grounding.judge import claims_in
from veridical.grounding.language import COLORS, Assertion, thing_named

# Things outside COCO's classes that its photos very seldom hold. Fitting plants the even ones, reporting the odd.
OUTSIDERS = """accordion anvil armadillo axe bagpipe banjo beehive binoculars bulldozer cactus camel cannon canoe
cello chainsaw chandelier compass crocodile crown dinosaur dolphin drum flamingo flute gorilla guitar hammock harp
hedgehog helicopter hourglass jellyfish kangaroo lantern lighthouse lobster microscope octopus ostrich owl panda
peacock penguin piano pineapple pumpkin raccoon robot saxophone scarecrow snowman submarine sword telescope tiger
tractor trampoline trumpet turtle typewriter violin walrus wheelbarrow windmill""".split()  # noqa: SIM905
LARGE = 0.02  # of the photo
_CLEAR_GAP = 0.15  # between two boxes' middles
_OPPOSITES = {"left": "right", "right": "left", "above": "below", "below": "above"}


@dataclass(frozen=True)
class Probe:
    source: str
    claim: Assertion
    false: bool


class Probes:
    def __init__(self, data, *, fitting):
        self.chair = Chair.load(*data)
        self.outsiders = OUTSIDERS[0 if fitting else 1 :: 2]
        self.together = defaultdict(Counter)
        for image in self.chair.coco.images.values():
            for category in image.categories:
                self.together[category].update(sorted(image.categories))

    def image(self, photo):
        return self.chair.coco.find(photo)

    def likeliest_absent(self, photo):
        """The class that most often goes with the photo's own, and that neither its boxes nor its captions name."""
        counts = sum((self.together[category] for category in sorted(self.image(photo).categories)), Counter())
        truth, classes = self.chair.truth(photo), self.chair.vocabulary.classes
        return next((name for name, _ in counts.most_common() if classes.get(name, name) not in truth), None)

    def large(self, photo):
        image = self.image(photo)
        return sorted({one.category for one in image.instances if one.area >= LARGE * image.width * image.height})

    def outsider(self, photo):
        said = " ".join(self.image(photo).captions).lower()
        return random.Random(self.image(photo).id).choice([name for name in self.outsiders if name not in said])

    def objects(self, photo):
        absent = self.likeliest_absent(photo)
        return [
            *(Probe("labelled", thing_named(name), False) for name in sorted(self.image(photo).categories)),
            *([Probe("absent", thing_named(absent), True)] if absent else []),
            Probe("planted", thing_named(self.outsider(photo)), True),
        ]

    def captioned(self, photo, kind):
        """What people's captions claim, each claim once."""
        found = (claim for caption in self.image(photo).captions for claim in claims_in(caption))
        return list({(claim.thing, claim.value): claim for claim in found if claim.kind == kind}.values())

    def colors(self, photo):
        claims, rng = self.captioned(photo, "color"), random.Random(self.image(photo).id)
        others = sorted(set(COLORS.values()) - {COLORS[claim.value] for claim in claims})
        pairs = ((claim, replace(claim, value=rng.choice(others))) for claim in claims[:3])
        return _both_ways("color", pairs)

    def recolored(self, photo):
        """People's captions that give one colour, each beside itself with a colour that none of them names."""
        rng, named = random.Random(self.image(photo).id), {COLORS[c.value] for c in self.captioned(photo, "color")}
        for caption in (" ".join(caption.split()) for caption in self.image(photo).captions):
            if len(colors := [claim for claim in claims_in(caption) if claim.kind == "color"]) == 1:
                other = rng.choice(sorted(set(COLORS.values()) - named))
                yield caption, caption[: colors[0].start] + other + caption[colors[0].end :]

    def counts(self, photo):
        """Only classes with a few boxes, none of them tiny: COCO leaves crowds and far things uncounted."""
        image, rng, pairs = self.image(photo), random.Random(self.image(photo).id), []
        for name, instances in self._by_class(photo).items():
            if 2 <= len(instances) <= 5 and min(one.area for one in instances) > 0.002 * image.width * image.height:
                wrong = rng.choice([n for n in range(2, 8) if 1 <= abs(n - len(instances)) <= 2])
                pairs.append([replace(thing_named(name), kind="count", value=str(n)) for n in (len(instances), wrong)])
        return _both_ways("count", pairs)

    def relations(self, photo):
        """Between classes that have one box each."""
        image, pairs = self.image(photo), []
        single = {name: ones[0].box for name, ones in self._by_class(photo).items() if len(ones) == 1 and ones[0].box}
        middles = {n: ((b[0] + b[2]) / 2 / image.width, (b[1] + b[3]) / 2 / image.height) for n, b in single.items()}
        for first, second in permutations(middles, 2):
            for axis, words in enumerate([("left", "right"), ("above", "below")]):
                if abs(gap := middles[first][axis] - middles[second][axis]) > _CLEAR_GAP:
                    claim = replace(thing_named(first), kind="relation", other=thing_named(second).thing)
                    pairs.append([replace(claim, value=word) for word in (words[gap > 0], _OPPOSITES[words[gap > 0]])])
        return _both_ways("relation", random.Random(image.id).sample(pairs, min(2, len(pairs))))

    def _by_class(self, photo):
        instances = defaultdict(list)
        for instance in self.image(photo).instances:
            instances[instance.category].append(instance)
        return instances


def _both_ways(source, pairs):
    return [Probe(source, claim, false) for pair in pairs for claim, false in zip(pair, (False, True), strict=True)]
