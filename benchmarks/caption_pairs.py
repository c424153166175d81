"""Prints a table for `veridical directions`: a photo's own caption, and the same with a likely but absent thing."""

import json

from benchmarks.common import parser, photos_of
from benchmarks.probes import Probes
from veridical.grounding.language import with_article


def main():
    options = parser(__doc__, labels=False)
    options.add_argument("--data", nargs="+", required=True, help="COCO annotations, and CHAIR's synonyms.txt")
    arguments = options.parse_args()
    probes = Probes(arguments.data, fitting=True)
    for photo in photos_of(arguments):
        caption = probes.image(photo).captions[0].strip(" .\n")
        if absent := probes.likeliest_absent(photo):
            false = f"{caption}, next to {with_article(absent)}."
            print(json.dumps({"image": photo.name, "true": f"{caption}.", "false": false}))


if __name__ == "__main__":
    main()
