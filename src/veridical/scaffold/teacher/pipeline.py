"""One photo's way through the pipeline: questions, the blind filter, review, structuring and consistency."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import ImageDraw, ImageOps
from PIL.Image import Image
from pydantic import ValidationError

from veridical.chat import Chat
from veridical.errors import ImageError, first_fault
from veridical.files.photos import open_photo
from veridical.scaffold.labels.scene import Scene
from veridical.scaffold.records import CATEGORIES, Annotation, Question, Record
from veridical.scaffold.teacher import calls, prompts
from veridical.scaffold.teacher.calls import CallError, ask

_ROUNDS = 5
_EXEMPLARS = 3
_FEWEST = 3  # objects and relations
_SIDE = 1536  # pixels; endpoints reduce a larger photo anyway
_LABELS_SHOWN = 60

Rejected = list[dict[str, Any]]


@dataclass(frozen=True)
class Pipeline:
    vision: Chat
    reviewer: Chat  # reads text only, and also judges the blind answers
    blind: Sequence[Chat] = ()
    exemplars: Sequence[Record] = ()
    per_photo: int = 10

    @property
    def settings(self) -> dict[str, Any]:
        models = {
            "teacher": self.vision.model,
            "reviewer": self.reviewer.model,
            "blind": [one.model for one in self.blind],
        }
        return models | {"per_photo": self.per_photo, "exemplars": zlib.crc32(repr(self.exemplars).encode())}

    def run(self, scene: Scene, given: Sequence[Question] = ()) -> dict[str, Any]:
        """The photo's record in the journal. Questions that are `given` are only structured."""
        done: dict[str, Any] = {"image_id": scene.source.image_id}
        rejected: Rejected = []
        try:
            photo = open_photo(scene.source.image, longest=_SIDE).image
            photo = ImageOps.contain(photo, (_SIDE, _SIDE)) if max(photo.size) > _SIDE else photo
            questions = list(given) or self._questions(scene, photo, rejected)
            annotated = [(qa, self._annotate(scene, photo, qa)) for qa in questions]
        except (CallError, ImageError) as error:
            return done | {"error": f"{scene.source.image}: {error}"}
        rejected += [_rejection(qa, "inconsistent annotation") for qa, annotation in annotated if not annotation]
        accepted = [{"qa": qa.model_dump(), "annotation": note.model_dump()} for qa, note in annotated if note]
        return done | {"accepted": accepted, "rejected": rejected}

    def _questions(self, scene: Scene, photo: Image, rejected: Rejected) -> list[Question]:
        questions = []
        written = ask(self.vision, calls.Written, prompts.write_questions(self.per_photo), [photo])
        for number, raw in enumerate(written.questions, 1):
            if not (qa := _well_formed(raw, f"Q{number}")):
                rejected.append({"qa": raw, "reason": "malformed question"})
            elif self.blind and all(self._guesses(model, qa) for model in self.blind):
                rejected.append(_rejection(qa, "answered without the photo"))
            else:
                questions.append(qa)
        questions = questions and list(self._sensible(photo, questions, rejected))
        return questions and list(self._true(scene, photo, questions, rejected))

    def _guesses(self, model: Chat, qa: Question) -> bool:
        guess = ask(model, calls.Guess, prompts.answer_blind(qa.text)).answer
        return calls.is_similar(self.reviewer, prompts.compare(qa.text, qa.answer, str(guess)))

    def _sensible(self, photo: Image, questions: list[Question], rejected: Rejected) -> Iterator[Question]:
        setting = ask(self.vision, calls.Setting, prompts.describe_scene(), [photo]).model_dump_json()
        prompt = prompts.review_sense(setting, _listed(questions))
        review = ask(self.reviewer, calls.SenseReview, prompt, fits=lambda got: _covers(got.results, questions))
        bad = {result.id for result in review.results if result.bad_question}
        rejected += [_rejection(qa, "does not fit the scene") for qa in questions if qa.id in bad]
        return (qa for qa in questions if qa.id not in bad)

    def _true(self, scene: Scene, photo: Image, questions: list[Question], rejected: Rejected) -> Iterator[Question]:
        things = sorted(scene.things, key=lambda thing: -thing.area)[:_LABELS_SHOWN]
        overlay = photo.copy()
        for thing in things:
            box = [share * side for share, side in zip(thing.box, photo.size * 2, strict=True)]
            ImageDraw.Draw(overlay).rectangle(box, outline="yellow", width=2)
            ImageDraw.Draw(overlay).text(
                (box[0], box[1]), thing.name, "yellow", font_size=14, stroke_width=1, stroke_fill="black"
            )
        labels = [{"class": thing.name, "bbox_xyxy": [round(edge, 2) for edge in thing.box]} for thing in things]
        prompt = prompts.review_truth(json.dumps(labels) if labels else None, _listed(questions))
        images = [photo, overlay] if labels else [photo]
        review = ask(self.vision, calls.TruthReview, prompt, images, lambda got: _covers(got.results, questions))
        results = {result.id: result for result in review.results}
        for qa in questions:
            changes = {k: v for k, v in (results[qa.id].mended or {}).items() if k in ("question", "options", "answer")}
            if not results[qa.id].delete and (mended := _well_formed(qa.model_dump() | changes, qa.id)):
                yield mended
            else:
                rejected.append(_rejection(qa, "not borne out by the photo"))

    def _annotate(self, scene: Scene, photo: Image, qa: Question) -> Annotation | None:
        def distance(exemplar: Record) -> tuple[bool, bool, int]:
            mixed = zlib.crc32(f"{qa.question}/{exemplar.image_id}/{exemplar.qa.id}".encode())
            return exemplar.domain != scene.source.domain, exemplar.qa.category != qa.category, mixed

        nearest = sorted(self.exemplars, key=distance)[:_EXEMPLARS]
        exemplars = [exemplar.model_dump_json(include={"qa", "annotation"}) for exemplar in nearest]
        question, feedback = qa.model_dump_json(), list[str]()
        while len(feedback) < _ROUNDS:
            raw = ask(self.vision, calls.Anything, prompts.structure(question, exemplars, feedback), [photo])
            try:
                annotation = Annotation.model_validate(raw.model_dump())
            except ValidationError as error:
                feedback.append(first_fault(error))
                continue
            if faults := " ".join(annotation.faults(_FEWEST)):
                feedback.append(faults)
                continue
            check = ask(
                self.reviewer, calls.Consistency, prompts.check_consistency(question, annotation.model_dump_json())
            )
            if check.passed:
                return annotation
            feedback.append(check.feedback or "It is not consistent.")
        return None


def _well_formed(raw: Any, name: str) -> Question | None:
    try:
        qa = Question(**raw | {"id": name})
    except (TypeError, ValidationError):
        return None
    has_its_options = len(qa.options or ()) == (0 if qa.type == "open_ended" else 4)
    return qa if qa.category in CATEGORIES and has_its_options else None


def _covers(results: Sequence[calls.Sense | calls.Truth], questions: Sequence[Question]) -> bool:
    return sorted(result.id for result in results) == sorted(qa.id for qa in questions)


def _listed(questions: Sequence[Question]) -> str:
    return json.dumps([qa.model_dump() for qa in questions], ensure_ascii=False)


def _rejection(qa: Question, reason: str) -> dict[str, Any]:
    return {"qa": qa.model_dump(), "reason": reason}
