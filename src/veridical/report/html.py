"""What the HTML pages share: escaping templates and embedded pictures."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from veridical.files.atomic import to_bytes

PICTURE_SIDE = 640


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("veridical.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return to_bytes(environment.get_template(template).render(values)).decode()


def is_ours(page: Path) -> bool:
    with page.open("rb") as file:
        return b'<meta name="generator" content="Veridical">' in file.read(200)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture(image: Image.Image) -> str:
    """A downsized copy, as the `src` of an `img`."""
    if (scale := PICTURE_SIDE / max(image.size)) < 1:
        image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=78)
    return data_url("image/jpeg", encoded.getvalue())
