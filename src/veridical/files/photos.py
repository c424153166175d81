"""The one reader of photos, and the walk that finds them in folders."""

import hashlib
import io
import os
import struct
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms

from veridical.errors import ImageError, VeridicalError, first_line

ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_PIXELS = 250_000_000  # above the 200 megapixels of the largest phone cameras
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
)
# Raw files and thumbnails would pass for a small TIFF or JPEG. Sidecars are too many to open.
_NEVER_PHOTOS = frozenset(
    {".dng", ".nef", ".nrw", ".cr2", ".arw", ".sr2", ".pef", ".srw", ".3fr", ".iiq", ".thm", ".txt", ".json", ".xmp"}
)
_PILLOW_SETTINGS = threading.Lock()
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)  # the orientations that swap width and height


@dataclass(frozen=True)
class Photo:
    """Upright sRGB pixels. `size` is the full photo's width and height, even where `image` was reduced."""

    image: Image.Image
    size: tuple[int, int]
    name: str | None
    digest: str


def open_photo(source: ImageSource, *, longest: int | None = None) -> Photo:
    """Read a photo as a viewer would show it.

    With `longest`, a photo may be reduced by a whole factor, but never below that many pixels on either side.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    try:
        if isinstance(source, Image.Image):
            image, size = _develop(source, longest)
        elif isinstance(source, np.ndarray):
            image, size = _develop(_from_array(source), longest)
        elif name is not None or isinstance(source, bytes):
            with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
                image, size = _develop(identify(file), longest, may_draft=True)
        else:
            raise ImageError(f"it is a {type(source).__name__}; give a path, bytes, a PIL image or a NumPy array")
    except Exception as error:  # decoders raise many kinds of error on damaged data
        raise ImageError(f"cannot read {name or 'the image'}: {_explain(error)}") from error
    digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
    return Photo(image, size, name, digest)


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Every photo in or under `paths`, once, in name order. A file that is named outright counts as a photo."""
    roots = [Path(path) for path in paths]
    for root in roots:
        if not root.exists():
            raise VeridicalError(f"{root} does not exist; give a photo or a folder of photos")
    seen: set[str] = set()
    for root in roots:
        yield from _walk(root, os.path.realpath(root), root.is_dir(), seen)


def _walk(path: Path, real: str, is_folder: bool, seen: set[str]) -> Iterator[Path]:
    if real in seen:
        return
    seen.add(real)
    if not is_folder:
        yield path
        return
    for entry in sorted(os.scandir(path), key=attrgetter("name")):
        if entry.name.startswith("."):
            continue
        child = path / entry.name
        if entry.is_symlink():
            target, is_folder = os.path.realpath(child), child.is_dir()
        else:  # resolving a path asks the disk about each of its parts
            target, is_folder = f"{real}{os.sep}{entry.name}", entry.is_dir()
        if is_folder or is_photo(child):
            yield from _walk(child, target, is_folder, seen)


def is_photo(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in SUFFIXES:  # kept even if damaged or a dead link, so that the user hears of it
        return path.is_file() or not path.exists()
    if suffix in _NEVER_PHOTOS or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            identify(file)
    except Exception:
        return False
    return True


def identify(file: BinaryIO) -> Image.Image:
    """Reads the header alone. Pillow's pixel limit is below ours and process-wide, so it is lent for just this call."""
    if not file.read(1):
        raise ImageError("the file is empty; copy it again")
    with _PILLOW_SETTINGS, warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            return Image.open(file, formats=_formats())
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


@cache
def _formats() -> tuple[str, ...]:
    pillow_heif.register_heif_opener()
    return ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")


def _explain(error: Exception) -> str:
    if isinstance(error, ImageError):
        return str(error)
    if isinstance(error, Image.UnidentifiedImageError):
        return "it is not a whole JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF file; save it as one of those"
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"it has too many pixels (the limit is {MAX_PIXELS:,}, and less for a TIFF); resize it"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror.lower()}; check the path"
    return f"it is damaged ({first_line(error)}); copy or export it again"


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or not array.size:
        raise ImageError(f"its shape is {array.shape}; give (height, width) or (height, width, 3 or 4)")
    return Image.fromarray(_eight_bits(array))


def _eight_bits(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    low, high = array.min(), array.max()
    if not 0 <= low <= high <= 65535:
        raise ImageError(f"its values run from {low} to {high}; scale them to 0-1 or 0-255")
    if array.dtype.kind in "fb" and high <= 1:
        white = 1
    elif high > 255 or (array.dtype.kind, array.dtype.itemsize) == ("u", 2):
        white = 65535
    else:
        white = 255
    return np.rint(array.astype(np.float32) * (255 / white)).astype(np.uint8)


def _develop(
    image: Image.Image, longest: int | None, *, may_draft: bool = False
) -> tuple[Image.Image, tuple[int, int]]:
    width, height = image.size
    if not 0 < width * height <= MAX_PIXELS:
        raise ImageError(f"it has {width} x {height} pixels, and the limit is 1 to {MAX_PIXELS:,}; resize it")
    if longest and may_draft:
        image.draft(None, (longest, longest))
    image.load()  # a TIFF turns itself upright here, and its size says so from the start
    orientation = _orientation(image)
    if orientation in _SIDEWAYS:
        width, height = height, width
    # Pillow's `exif_transpose` also rewrites the other tags, and fails on any that is malformed.
    image = _to_srgb(image.transpose(_TURNS[orientation]) if orientation in _TURNS else image.copy())
    if longest and (factor := min(image.size) // longest) > 1:
        image = image.reduce(factor)
    image.info = {}
    return image, (width, height)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # viewers also show a photo whose EXIF is unreadable
        return 1


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    if profile:
        with suppress(OSError, ImageCms.PyCMSError):  # viewers also ignore a profile that is broken or does not fit
            embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if not ImageCms.getProfileDescription(embedded).startswith("sRGB"):
                image = ImageCms.profileToProfile(image, embedded, ImageCms.createProfile("sRGB"), outputMode="RGB")  # type: ignore[assignment]
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
