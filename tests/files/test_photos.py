import io
import os
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from veridical.errors import ImageError, VeridicalError
from veridical.files.photos import find_photos, open_photo

PIXELS = np.zeros((32, 48, 3), np.uint8)
PIXELS[:16, :16], PIXELS[:16, 16:], PIXELS[16:] = (255, 0, 0), (0, 0, 255), (0, 255, 0)
PICTURE = Image.fromarray(PIXELS)


def encode(image, kind, **options):
    file = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def distance(photo, expected):
    return np.abs(np.asarray(photo.image, int) - np.asarray(expected, int)).mean()


def test_every_lossless_form_has_one_digest():
    forms = [encode(PICTURE, kind) for kind in ("PNG", "BMP", "TIFF", "GIF")]
    forms += [encode(PICTURE, "WEBP", lossless=True), encode(PICTURE.convert("CMYK"), "TIFF")]
    forms += [PICTURE, PICTURE.convert("RGBA"), PIXELS, PIXELS / 255, PIXELS.astype(np.uint16) * 257]
    assert {open_photo(form).digest for form in forms} == {open_photo(PIXELS.astype(int)).digest}
    assert open_photo(PIXELS[::-1]).digest != open_photo(PIXELS).digest


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("AVIF", "RGB"), ("HEIF", "RGB")])
def test_lossy_forms_under_any_name(tmp_path, kind, mode):
    path = tmp_path / "写真 é 1.PNG"
    path.write_bytes(encode(PICTURE.convert(mode), kind, quality=95))
    photo = open_photo(path)
    assert (photo.name, photo.size, photo.image.mode) == (str(path), (48, 32), "RGB")
    assert distance(photo, PIXELS) < 8


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_rotation_is_applied_once(kind, orientation):
    tagged = PICTURE.copy()
    tagged.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(tagged)
    photo = open_photo(encode(PICTURE, kind, exif=tagged.getexif().tobytes()))
    assert photo.size == photo.image.size == upright.size
    assert distance(photo, upright) < 15
    assert open_photo(photo.image).digest == photo.digest


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_faulty_exif_does_not_spoil_a_photo(kind):
    sideways, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    mistyped = b"II*\0" + struct.pack("<IH", 8, 2) + sideways + resolution_as_text + bytes(4)
    for exif, size in {mistyped: (32, 48), b"no TIFF header": (48, 32), b"II*\0": (48, 32)}.items():
        photo = open_photo(encode(PICTURE, kind, exif=b"Exif\0\0" + exif))
        assert photo.size == photo.image.size == size


def test_transparency_shows_on_white():
    clear = [Image.new(mode, (1, 1), 0) for mode in ("RGBA", "LA")]
    clear += [encode(Image.new(m, (1, 1)), kind, transparency=0) for m, kind in (("P", "GIF"), ("L", "PNG"))]
    assert {open_photo(source).image.getpixel((0, 0)) for source in clear} == {(255, 255, 255)}
    assert open_photo(Image.new("RGBA", (1, 1), (0, 0, 0, 128))).image.getpixel((0, 0)) == (127, 127, 127)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    grey = Image.fromarray(np.full((2, 2), 100 * 257, np.uint16))
    assert open_photo(encode(grey, kind)).image.getpixel((0, 0)) == (100, 100, 100)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"@XYZ").replace(b"bXYZ", b"rXYZ").replace(b"@XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    assert distance(open_photo(encode(PICTURE, "PNG", icc_profile=swapped)), PIXELS[:, :, ::-1]) < 1
    assert distance(open_photo(encode(PICTURE, "PNG", icc_profile=b"broken")), PIXELS) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(("size", "reduced"), [((900, 420), (225, 105)), ((199, 900), None), ((9000, 1), None)])
def test_reduction_never_goes_below_the_hint(kind, size, reduced):
    photo = open_photo(encode(Image.new("RGB", size), kind), longest=100)
    assert (photo.size, photo.image.size) == (size, reduced or size)


def test_a_200_megapixel_photo_is_read_and_pillows_limit_restored(recwarn):
    limit = Image.MAX_IMAGE_PIXELS
    photo = open_photo(encode(Image.new("L", (16320, 12240)), "JPEG"), longest=512)
    assert photo.size == (16320, 12240) and 512 <= photo.image.height < 1024
    assert limit == Image.MAX_IMAGE_PIXELS and not recwarn


def test_the_callers_image_is_left_alone():
    image = PICTURE.copy()
    image.info["note"] = "mine"
    open_photo(image, longest=8)
    assert (image.size, image.info["note"]) == ((48, 32), "mine")


def huge_png():
    png = encode(PICTURE, "PNG")
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"<html>", "not a whole JPEG"),
        (encode(PICTURE, "JPEG")[:-40], "damaged"),
        (encode(PICTURE, "PNG")[:70], "damaged"),
        (huge_png(), "250,000,000"),
        ("no such photo.jpg", "no such file"),
        (PIXELS.transpose(2, 0, 1), "shape"),
        (PIXELS - 0.5, "values run"),
        (7, "give a path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(source, message):
    with pytest.raises(ImageError, match=message):
        open_photo(source)


def test_the_walk_finds_each_photo_once(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.JPG", "sub/a.png", "no extension", "._b.JPG", "b.PEF"):
        (tmp_path / name).write_bytes(encode(PICTURE, "PNG"))
    for name in ("empty.jpg", ".DS_Store", "b.txt", "b.xmp"):
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "sub/again.jpg").symlink_to(tmp_path / "b.JPG")
    os.mkfifo(tmp_path / "pipe.jpg")
    found = [str(path.relative_to(tmp_path)) for path in find_photos([tmp_path, tmp_path / "sub/a.png"])]
    assert found == ["b.JPG", "empty.jpg", "no extension", "sub/a.png"]


def test_a_linked_folder_is_walked_once_and_a_broken_link_is_reported(tmp_path):
    for folder in ("in", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "elsewhere/a.jpg").touch()
    for link, target in {"one": "../elsewhere", "two": "../elsewhere", "dead.jpg": "x", "self.jpg": "self.jpg"}.items():
        (tmp_path / "in" / link).symlink_to(target)
    found = find_photos([tmp_path / "in", tmp_path / "elsewhere"])
    assert [str(path.relative_to(tmp_path)) for path in found] == ["in/dead.jpg", "in/one/a.jpg", "in/self.jpg"]


def test_a_missing_path_is_refused_before_any_photo(tmp_path):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(VeridicalError, match="does not exist"):
        next(find_photos([tmp_path, tmp_path / "typo"]))
