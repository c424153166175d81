"""The files of the page at `/`."""

import io
from importlib.resources import files

from PIL import Image
from skimage import data


def sample_photo() -> bytes:
    file = io.BytesIO()
    Image.fromarray(data.coffee()).save(file, "PNG", compress_level=1)
    return file.getvalue()


def page_files() -> dict[str, tuple[bytes, str]]:
    """Each path's content and media type. The list is closed, so no request names a file."""
    folder = files("veridical.server") / "page"
    scripts = {f"/{name}": name for name in ("main.js", "api.js", "claims.js")}
    return {
        "/": ((folder / "index.html").read_bytes(), "text/html"),
        "/style.css": ((folder / "style.css").read_bytes(), "text/css"),
        "/sample.png": (sample_photo(), "image/png"),
    } | {path: ((folder / name).read_bytes(), "text/javascript") for path, name in scripts.items()}
