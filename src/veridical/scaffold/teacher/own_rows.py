"""A user's own questions and answers, for a teacher to structure."""

import json
from pathlib import Path

from pydantic import ValidationError

from veridical.errors import VeridicalError, first_fault
from veridical.files.tables import IMAGE_ALIASES, read_located_rows
from veridical.scaffold.dataset import locate
from veridical.scaffold.grading import with_category
from veridical.scaffold.records import PERCEPTION, Question


def read_questions(table: Path, images: Path) -> dict[Path, list[Question]]:
    by_photo: dict[Path, list[Question]] = {}
    for place, row in read_located_rows(table, ("image", "question", "answer"), aliases=IMAGE_ALIASES):
        own = by_photo.setdefault(locate(Path(str(row["image"]).strip()), images, table.parent), [])
        given = {
            name: row[name] for name in ("question", "answer", "category", "options") if row.get(name) not in (None, "")
        }
        if isinstance(given.get("answer"), bool):
            given["answer"] = "Yes" if given["answer"] else "No"
        try:
            if isinstance(given.get("options"), str):  # a cell of a spreadsheet
                given["options"] = json.loads(given["options"])
            qa = Question(id=f"Q{len(own) + 1}", **given)
            own.append(qa if "category" in given else with_category(qa, PERCEPTION))
        except ValidationError as error:
            raise VeridicalError(f"{place}: {first_fault(error)}; repair that row.") from None
        except ValueError:
            raise VeridicalError(f'{place}: write the options as ["first", "second"].') from None
    if not by_photo:
        raise VeridicalError(f"{table} holds no questions; give it rows with an image, a question and an answer.")
    return by_photo
