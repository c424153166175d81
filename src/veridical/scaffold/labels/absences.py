"""Things that a scene lacks, although they usually go with what it holds."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from veridical.scaffold.labels.facts import clear_kinds
from veridical.scaffold.labels.scene import Scene

_MOST_USES = 6  # of one thing's absence from one scene
_LOOKED_AT = 400  # scenes for one choice, so that the work grows no faster than the data
_LIKELIEST = 0.25  # the share of them among which one is drawn


class Company:
    """How often things appear together."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.together: dict[str, Counter[str]] = defaultdict(Counter)
        for scene in scenes:
            for name in scene.kinds:
                self.together[name].update(scene.kinds.keys())

    def fit(self, name: str, scene: Scene) -> float:
        """The chance of the thing beside one of the scene's own, on average."""
        return sum(self.together[own][name] / self.together[own][own] for own in scene.kinds) / len(scene.kinds)


class Absences:
    def __init__(self, scenes: Sequence[Scene], company: Company, least_area: float, rng: random.Random) -> None:
        self.company, self.rng = company, rng
        self.scenes = [scene for scene in scenes if clear_kinds(scene, least_area)]
        self.showing: dict[str, list[Scene]] = defaultdict(list)
        for scene in self.scenes:
            for kind in clear_kinds(scene, least_area):
                self.showing[kind.name].append(scene)
        self.uses = Counter[tuple[Scene, str]]()

    def find(self, subjects: Sequence[str]) -> tuple[Scene, str] | None:
        """A scene that lacks one of the subjects and shows any other, and the one that it lacks."""
        for name in self.rng.sample(subjects, len(subjects)):
            pool = next((self.showing[other] for other in subjects if other != name), self.scenes)
            drawn = self.rng.sample(pool, min(len(pool), _LOOKED_AT))
            fits = {scene: self.company.fit(name, scene) for scene in drawn if scene.lacks(name)}
            # Where the thing goes with nothing else, as with one class a photo, any scene is as likely as another.
            loner = len(self.company.together[name]) == 1
            ranked = [
                s
                for s in sorted(fits, key=lambda s: -fits[s])
                if (fits[s] or loner) and self.uses[s, name] < _MOST_USES
            ]
            if ranked:
                likeliest = ranked[: max(2, round(_LIKELIEST * len(ranked)))]
                scene = min(likeliest, key=lambda scene: (self.uses[scene, name], self.rng.random()))
                self.uses[scene, name] += 1
                return scene, name
        return None
