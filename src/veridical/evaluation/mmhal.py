"""MMHal-Bench (Sun et al. 2023): 96 open questions, rated 0 to 6 by a judge that sees a list of contents, no photo."""

import ast
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from veridical.chat import Question
from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import (
    Benchmark,
    Item,
    NoQuestionsError,
    Response,
    has_columns,
    plain_id,
    read_answer_rows,
    unanswered,
)
from veridical.evaluation.downloads import Download, Sources
from veridical.evaluation.judging import ask_judge
from veridical.evaluation.scores import Metric, Scores, Tally
from veridical.files.tables import Row, open_text, read_rows

LOWEST_CLEAN_RATING = 3

_COLUMNS = ("image_id", "image_src", "image_content", "question", "question_type", "gt_answer")
_PUBLISHED = "https://huggingface.co/datasets/Shengcao1006/MMHal-Bench/resolve/main/"
_OUR_PROMPT = """Grade a model's answer about a photo that you cannot see. Rely on the two references.

Things in the photo: {}
Question: {}
A person's answer: {}
The model's answer: {}

First decide whether the model states anything that the references contradict or make implausible.
If it does, give 0, 1 or 2. If it does not, give 3, 4 or 5. Within each range, take the lowest number for an answer that
tells the asker nothing, the middle one for a partial answer, and the highest for a full one. Give 6 in place of 5 if
the answer is also well reasoned. Explain briefly, and end with one line of the form "Rating: N"."""


def parse_rating(reply: str) -> int | None:
    """None unless the reply gives exactly one rating. The official scorer would count that as 0."""
    ratings = set(re.findall(r"rating[*_]*:[*_ ]*(\d+(?:\.\d+)?)", reply.lower()))
    return int(ratings.pop()) if len(ratings) == 1 and ratings <= set("0123456") else None


class MmHal(Benchmark):
    name = "mmhal"
    sources = Sources(
        files=(Download(_PUBLISHED + "response_template.json"), Download(_PUBLISHED + "eval_gpt4.py")),
        photos=(Download(_PUBLISHED + "test_data.zip"),),
    )

    @cached_property
    def questions(self) -> dict[str, Row]:
        for path in self.options.find("*template*.json", "*mmhal*.json", "*mmhal*.jsonl", "*mmhal*.csv"):
            if has_columns(path, _COLUMNS):
                return {plain_id(row["image_id"]): row for row in read_rows(path, _COLUMNS)}
        raise NoQuestionsError("no MMHal-Bench questions were found; give --data its response_template.json")

    def items(self) -> list[Item]:
        return [Item(id, row["image_src"].rsplit("/", 1)[-1], row["question"]) for id, row in self.questions.items()]

    def rows(self, path: Path) -> Iterable[tuple[str, Row]]:
        for place, row in read_answer_rows(path):
            yield place, {**row, "id": row["image_id"], "image": row.get("image_src")} if "image_id" in row else row

    def measure(self, responses: Sequence[Response], tally: Tally) -> Scores:
        official = self._official_prompt()
        asked = (Question(self._fill(official or _OUR_PROMPT, response)) for response in responses)
        ratings, notes = ask_judge(self.judge(), asked, len(responses), parse_rating)
        kinds = [self.questions[response.item.id]["question_type"] for response in responses]
        for response, rating, kind in zip(responses, ratings, kinds, strict=True):
            if rating is not None:
                tally.add(response.item.image, rated=1, rating=rating, flawed=rating < LOWEST_CLEAN_RATING)
                tally.add(response.item.image, kind, rated=1, rating=rating)
        means = [
            Metric(kind or "score", kind or "score", tally.ratio("rating", "rated", kind), "higher", False, 2)
            for kind in ("", *sorted(set(kinds)))
        ]
        means.insert(1, Metric("hallucination_rate", "hallucination rate", tally.ratio("flawed", "rated"), "lower"))
        scores = Scores(self.name, tally.images, means, notes + unanswered(responses, len(self.questions)))
        if official is None:
            scores.unofficial.append("Unofficial: the judge's prompt is ours, since --data holds no eval_gpt4.py.")
        return scores

    def _fill(self, prompt: str, response: Response) -> str:
        row = self.questions[response.item.id]
        contents = row["image_content"] if isinstance(row["image_content"], str) else ", ".join(row["image_content"])
        return prompt.format(contents, row["question"], row["gt_answer"], response.text)

    def _official_prompt(self) -> str | None:
        """The `template` string of the authors' script, which is parsed and never run."""
        for path in self.options.find("eval_gpt4*.py", "eval_mmhal*.py"):
            with open_text(path) as file:
                source = file.read()
            try:
                nodes = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
                prompt = next(ast.literal_eval(n.value) for n in nodes if ast.unparse(n.targets[0]) == "template")
                if "\0" in prompt.format("", "", "", "\0"):
                    return prompt
            except (SyntaxError, StopIteration, ValueError, LookupError, AttributeError):
                pass
            raise VeridicalError(f"{path} has no `template` with four places; give the authors' eval_gpt4.py")
        return None


BENCHMARK = MmHal
