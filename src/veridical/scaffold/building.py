"""From photos to a data set's folder, by labels or by a teacher."""

import hashlib
import os
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from veridical.errors import ImageError, VeridicalError
from veridical.files.atomic import digest, write_text
from veridical.files.journal import Journal, claim_folder
from veridical.files.photos import find_photos, open_photo
from veridical.progress import Progress, unwatched
from veridical.report.html import PICTURE_SIDE, fill, picture
from veridical.scaffold.dataset import ANNOTATIONS, CHAT_FILES, SUMMARY, write_dataset
from veridical.scaffold.labels import reader_for
from veridical.scaffold.labels.questions import questions_from
from veridical.scaffold.labels.scene import Scene
from veridical.scaffold.records import Question, Record, Source, Split
from veridical.scaffold.splitting import assign_splits
from veridical.scaffold.teacher.own_rows import read_questions
from veridical.scaffold.teacher.pipeline import Pipeline

SAMPLES = "samples.html"
_SAMPLE_PHOTOS, _SAMPLE_QUESTIONS = 24, 4
_PHOTOS_AT_ONCE = 4

Tasks = dict[str, tuple[Scene, list[Question]]]  # by key, with the user's own questions


@dataclass
class Build:
    images: Path
    annotations: Path | None = None
    questions: Path | None = None
    teacher: Pipeline | None = None
    val: float = 0.1
    test: float = 0.1
    least_area: float = 0.01
    seed: int = 0
    watch: Progress = unwatched
    errors: list[str] = field(default_factory=list, init=False)
    _dropped: Counter[str] = field(default_factory=Counter, init=False)

    def write(self, out: Path, *, overwrite: bool = False) -> dict[str, Any]:
        """Returns the summary. What a teacher has finished is kept in a journal, from which the files are made."""
        if not self.teacher and (self.questions or not self.annotations):
            raise VeridicalError(
                "Give --annotations to build from labels, or --teacher to have a model write the data."
            )
        given = read_questions(self.questions, self.images) if self.questions else {}
        scenes = self._scenes(list(given) or list(find_photos([self.images.resolve()])))
        written = [ANNOTATIONS, *CHAT_FILES.values(), SUMMARY, SAMPLES]
        with claim_folder(out, "build.jsonl", self._settings(), "key", written, overwrite=overwrite) as journal:
            earlier = {row["image_id"]: row["split"] for row in journal.records() if "split" in row}
            splits = assign_splits([scene.source for scene in scenes], self.val, self.test, self.seed, earlier)
            if self.teacher:
                tasks = {
                    _key(scene, asked): (scene, asked)
                    for scene in scenes
                    for asked in [given.get(scene.source.image, [])]
                }
                self._teach(self.teacher, tasks, journal)
                records = list(self._taught(tasks, splits, journal))
            else:
                records = list(questions_from(scenes, splits, self.least_area, self.seed, self._dropped))
            self._dropped["photos that gave no question"] = len(scenes) - len({record.image for record in records})
            if not records:
                cause = self.errors[0] if self.errors else "it takes photos that show a thing, and others that lack it"
                raise VeridicalError(f"No question could be made: {cause}.")
            for image_id in sorted(splits.keys() - earlier.keys()):
                journal.append({"key": f"split of {image_id}", "image_id": image_id, "split": splits[image_id]})
            records.sort(key=lambda record: record.image_id)
            write_text(out / SAMPLES, _samples(records, self.seed), overwrite=True)
            return write_dataset(out, records, self._dropped)

    def _settings(self) -> dict[str, Any]:
        paths = {"images": self.images, "annotations": self.annotations, "questions": self.questions}
        settings = {name: path and path.resolve() for name, path in paths.items()}
        shares = {"val": self.val, "test": self.test, "min_area": self.least_area, "seed": self.seed}
        return settings | shares | (self.teacher.settings if self.teacher else {})

    def _scenes(self, photos: Sequence[Path]) -> list[Scene]:
        if not photos:
            raise VeridicalError(f"There are no photos in {self.images}; give a folder that holds some.")
        read = reader_for(self.annotations, photos) if self.annotations else lambda _: None
        scenes: dict[str, Scene] = {}
        for photo in self.watch(photos, "Reading", len(photos), 0):
            scene, name = read(photo), os.path.relpath(photo, self.images.resolve())
            if scene is None and (self.questions or not self.annotations):
                scene = Scene(Source(name, photo, "photos", name), [])
            if scene and scene.source.image_id in scenes:
                first = scenes[scene.source.image_id].source.image
                raise VeridicalError(f"{first} and {photo} have the same labels; remove or rename one.")
            if fault := self._fault(scene):
                self._dropped[fault] += 1
            elif scene:
                scenes[scene.source.image_id] = scene
        if not scenes:
            raise VeridicalError(f"No photo in {self.images} can be used: there are only {', '.join(self._dropped)}.")
        return list(scenes.values())

    def _fault(self, scene: Scene | None) -> str | None:
        if scene is None or not (scene.things or self.teacher):
            return "photos without labels"
        try:
            width, height = open_photo(scene.source.image, longest=1).size
        except ImageError as error:
            self.errors.append(str(error))
            return "unreadable photos"
        # Boxes drawn before a photo was turned upright would swap left and above.
        if scene.size and abs(scene.size[0] / scene.size[1] * height / width - 1) > 0.05:
            return "photos with another shape than their labels"
        return None

    def _teach(self, teacher: Pipeline, tasks: Tasks, journal: Journal) -> None:
        pending = [key for key in tasks if key not in journal]
        pool = ThreadPoolExecutor(_PHOTOS_AT_ONCE)
        try:
            results = pool.map(lambda key: {"key": key} | teacher.run(*tasks[key]), pending)
            for result in self.watch(results, "Asking the teacher", len(tasks), len(tasks) - len(pending)):
                journal.append(result)
                self.errors += [result["error"]] if "error" in result else []
        finally:
            pool.shutdown(cancel_futures=True)

    def _taught(self, tasks: Tasks, splits: dict[str, Split], journal: Journal) -> Iterator[Record]:
        for result in journal.records():
            if result["key"] in tasks:
                source = tasks[result["key"]][0].source
                self._dropped.update(rejection["reason"] for rejection in result.get("rejected", ()))
                for item in result.get("accepted", ()):
                    yield Record(**asdict(source), split=splits[source.image_id], **item)


def _key(scene: Scene, asked: Sequence[Question]) -> str:
    """A photo is taught again when it or its own rows have changed."""
    parts = [scene.source.image_id, digest(scene.source.image), *(qa.model_dump_json() for qa in asked)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def _samples(records: Sequence[Record], seed: int) -> str:
    by_photo: dict[Path, list[Record]] = {}
    for record in records:
        by_photo.setdefault(record.image, []).append(record)
    rng = random.Random(seed)
    samples = [
        (picture(open_photo(photo, longest=PICTURE_SIDE).image), rng.sample(own, min(len(own), _SAMPLE_QUESTIONS)))
        for photo, own in rng.sample(list(by_photo.items()), min(len(by_photo), _SAMPLE_PHOTOS))
    ]
    return fill("samples.html", samples=samples, questions=len(records), photos=len(by_photo))
