"""What more tiles buy on a large photo. COCO's are small, so four of them side by side stand in for one."""

import random
from collections import Counter
from unittest.mock import patch

from PIL import Image

import veridical
from benchmarks.common import cpu_timed, parser, photos_of, print_table, with_interval
from benchmarks.probes import Probes
from veridical.engine.method import Driver
from veridical.files.photos import open_photo
from veridical.grounding.language import with_article
from veridical.records import Answer
from veridical.stats import auroc_interval

SIDE = 2048
CORNERS = [(0, 0), (SIDE // 2, 0), (0, SIDE * 3 // 8), (SIDE // 2, SIDE * 3 // 8)]


class Asking(Driver):
    def __init__(self, names):
        self.names = names

    def drive(self, row):
        logits = yield from row.ask([f"Can you see {with_article(name)}?" for name in self.names])
        self.margins = [float(row.model.yes_margin(one)) for one in logits]
        return Answer(None, "")


def mosaic(photos, probes):
    """The picture, and whether it holds each of its own classes and of those that go with them."""
    picture = Image.new("RGB", (SIDE, SIDE * 3 // 4))
    for photo, corner in zip(photos, CORNERS, strict=True):
        picture.paste(open_photo(photo).image.resize(CORNERS[-1]), corner)
    present = sorted({name for photo in photos for name in probes.image(photo).categories})
    likely = sum((probes.together[name] for name in present), Counter())
    absent = [name for name, _ in likely.most_common() if name not in present][: len(present)]
    return picture, dict.fromkeys(present, True) | dict.fromkeys(absent, False)


def main():
    options = parser(__doc__, labels=False)
    options.add_argument("--data", nargs="+", required=True, help="COCO annotations")
    arguments = options.parse_args()
    photos, probes = photos_of(arguments), Probes(arguments.data, fitting=True)
    random.Random(0).shuffle(photos)
    mosaics = [mosaic(photos[start : start + 4], probes) for start in range(0, len(photos) - 3, 4)]
    vlm, rows = veridical.load(arguments.model), []

    def ask_all():
        vlm.model.forget()
        for number, (picture, truth) in enumerate(mosaics):
            asking = Asking(list(truth))
            vlm.ask(open_photo(picture), method=asking)
            yield from zip(truth.values(), asking.margins, [number] * len(truth), strict=True)

    for across in (1, 2, 3, 4):
        with patch("veridical.models.families.common.TILES_ACROSS", across):
            vlm = veridical.VLM(vlm.model)
            heard, seconds = cpu_timed(lambda: list(ask_all()))
        auroc = auroc_interval(*zip(*heard, strict=True))
        rows.append([across, with_interval(auroc, 1, 3), f"{seconds / len(mosaics):.1f}"])
    print_table(["tiles across", "AUROC of yes and no", "CPU seconds a picture"], rows)


if __name__ == "__main__":
    main()
