"""False objects under DLC and CRG, beside greedy decoding and sampling."""

from functools import cache, partial
from statistics import fmean

import veridical
from benchmarks.common import cpu_timed, parser, photos_of, print_chair_table, stored
from veridical.api import make_options
from veridical.models.prompt import Turn
from veridical.models.scorer import DEFAULT_SCORER, Scorer
from veridical.records import DEFAULT_PROMPT

CHUNK = 100


def main():
    arguments = parser(__doc__).parse_args()
    photos, out = photos_of(arguments), arguments.out
    vlm = cache(lambda: veridical.load(arguments.model, detail="low"))

    @cache
    def encode(photo):
        """The vision tower runs once for all rows of the table, and each is charged its time."""
        prompt, seconds = cpu_timed(lambda: vlm().model.prompt([Turn("user", [vlm().open(photo), ""])], "low"))
        return prompt, seconds + cpu_timed(lambda: vlm().model.encode(prompt))[1]

    def caption(start, options):
        chunk = photos[start : start + CHUNK]
        if start == 0 and "dlc" in options["method"]:
            vlm().model.companion(Scorer, DEFAULT_SCORER).forget()
        tower = sum(encode(photo)[1] for photo in chunk)
        requests = (
            vlm().request(photo, DEFAULT_PROMPT, make_options(max_tokens=160, seed=seed, **options))
            for seed, photo in enumerate(chunk, start)
        )
        answers, seconds = cpu_timed(lambda: list(vlm().scheduler.map(requests)))
        return {"texts": {answer.image: answer.text for answer in answers}, "seconds": tower + seconds}

    def mean_factor():
        steps = [step for a in vlm().caption(photos[:5], method="dlc", max_tokens=40, trace=True) for step in a.trace]
        leaders = [step["dlc"]["candidates"][0] for step in steps if "dlc" in step]
        return fmean(leader["calibrated"] / leader["logit"] for leader in leaders)

    cooled = round(1 / stored(out / "factor.json", mean_factor), 2)
    rows = {
        "greedy": {"method": "plain"},
        "sampling": {"method": "plain", "temperature": 1.0},
        f"sampling, cooled to {cooled}": {"method": "plain", "temperature": cooled},
        "dlc, greedy": {"method": "dlc"},
        "dlc, sampling": {"method": "dlc", "temperature": 1.0},
        "crg": {"method": "crg"},
        "dlc+crg": {"method": "dlc+crg"},
    }
    captions, seconds = {}, {}
    for name, options in rows.items():
        starts = range(0, len(photos), CHUNK)
        parts = [stored(out / f"{name}-{start}.json", partial(caption, start, options)) for start in starts]
        captions[name] = {image: text for part in parts for image, text in part["texts"].items()}
        seconds[name] = f"{sum(part['seconds'] for part in parts) / len(photos):.1f}"
    print_chair_table(arguments.data, captions, {"CPU seconds a photo": seconds})


if __name__ == "__main__":
    main()
