import pytest

from veridical.errors import VeridicalError
from veridical.jobs.directions import read_pairs


def test_pairs_find_their_photos_in_sub_folders(tmp_path):
    photos = [tmp_path / name for name in ("x/day/1.jpg", "y/day/1.jpg", "y/2.jpg", "x/COCO_val2014_000000000003.jpg")]
    for photo in photos:
        photo.parent.mkdir(parents=True, exist_ok=True)
        photo.write_text(str(photo))
    rows = [f"{name},A cat.,A dog.\n" for name in ("x/day/1.jpg", "y\\day\\1.jpg", "2.jpg", "3")]
    table = tmp_path / "pairs.csv"
    table.write_text("".join(["image,true,false\n", *rows]))
    assert [pair.photo for pair in read_pairs(table, tmp_path)] == photos
    table.write_text("image,true,false\nx/2.jpg,A cat.,A dog.\n")
    with pytest.raises(VeridicalError, match=r"line 2: .* has no photo 'x/2\.jpg'"):
        read_pairs(table, tmp_path)
