"""Instruction Contrastive Decoding (Wang et al., 2024): what the model would also say in a muddled role loses."""

from typing import Literal

from pydantic import NonNegativeFloat

from veridical.engine.method import Method, Steering
from veridical.engine.row import Row
from veridical.methods.contrast import Contrast, Share
from veridical.methods.settings import settings
from veridical.models.prompt import Turn


@settings
class ICD(Method):
    name = "icd"
    presets = {"paper": {"alpha": 1.0, "beta": 0.1, "place": "system"}}  # noqa: RUF012
    ranges = {"alpha": (0.1, 2.0), "beta": (0.02, 0.5), "place": ["system", "question"]}  # noqa: RUF012

    alpha: NonNegativeFloat = 1.0
    beta: Share = 0.1
    role: str = "You are a confused object detector."
    place: Literal["system", "question"] = "system"  # instead of the system prompt, or before the last question

    def start(self, row: Row) -> Steering:
        row.need_image(self.name)
        *earlier, last = row.prompt.turns
        if self.place == "system":
            turns = [Turn("system", [self.role]), *(turn for turn in earlier if turn.role != "system"), last]
        else:
            photos = [part for part in last.parts if not isinstance(part, str)]
            turns = [*earlier, Turn(last.role, [*photos, f"{self.role} {last.text}"])]
        disturbed = row.model.prompt(turns, row.prompt.album.detail)
        return Contrast.against(disturbed, row, self.name, self.alpha, self.beta)
