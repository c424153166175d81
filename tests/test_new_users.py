"""What people bring: odd photos, no network, the wrong model."""

import json
import shutil
import socket

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import veridical
from tests import tiny
from veridical.models.checkpoints import loading


@pytest.mark.parametrize("size", [(1, 1), (6000, 40), (3, 2000)])
@pytest.mark.parametrize("family", ["idefics3", "llava_next", "internvl"])
def test_one_pixel_and_a_panorama_get_an_answer(wrap, checkpoint, family, size):
    settings = {"grounded.detector": checkpoint("OwlViT")}
    assert wrap(family, "auto").ask(tiny.photo(0, size), settings=settings, max_tokens=8).tokens


def test_one_picture_under_any_name_and_lossless_format_gets_one_caption(command, checkpoint, tmp_path):
    forms = {"a b.PNG": "PNG", "\u732b/\u0635\u0648\u0631\u0629.bmp": "BMP", "wrong.jpg": "TIFF", "=x.webp": "WEBP"}
    for name, kind in forms.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        tiny.photo(0).save(tmp_path / "in" / name, kind, lossless=True)
    options = ["--model", checkpoint("idefics3"), "--dtype", "float32", "--method", "plain", "--max-tokens", 8]
    assert command("caption", tmp_path / "in", "--out", tmp_path / "a.jsonl", *options)[0] == 0
    texts = [json.loads(line)["text"] for line in (tmp_path / "a.jsonl").read_bytes().splitlines()]
    assert texts == [texts[0]] * len(forms)


@pytest.mark.real
def test_with_no_network_the_cache_is_used_at_once(smol, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        before = constants.HF_HUB_OFFLINE
        with loading(smol.model.name):
            assert constants.HF_HUB_OFFLINE
        assert veridical.load(smol.model.name).model.name == smol.model.name
        with pytest.raises(veridical.VeridicalError, match="spelling and the network"):
            veridical.load(smol.model.name + "t")
    assert before == constants.HF_HUB_OFFLINE


def test_damaged_or_partial_weights_are_refused(checkpoint, tmp_path):
    weights = shutil.copytree(checkpoint("idefics3"), tmp_path / "model") / "model.safetensors"
    save_file({name: x.clone() for name, x in load_file(weights).items() if "vision" not in name}, weights)
    with pytest.raises(veridical.VeridicalError, match=r"lacks \d+ weights"):
        veridical.load(weights.parent)
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(veridical.VeridicalError, match="damaged"):
        veridical.load(weights.parent)


def test_a_long_prompt_fails_alone_and_a_moved_folder_is_not_done_twice(command, checkpoint, tmp_path):
    (tmp_path / "old").mkdir()
    tiny.photo(0).save(tmp_path / "old/a.png")
    (tmp_path / "old/rows.csv").write_text(f"image,prompt\na.png,{'?' * 9000}\na.png,A cat?\n")
    options = ["--out", tmp_path / "a.jsonl", "--model", checkpoint("idefics3"), "--method", "plain", "--max-tokens", 2]
    status, _, errors = command("caption", tmp_path / "old/rows.csv", *options)
    assert status == 1 and "1 done" in errors and "1 failed" in errors
    (tmp_path / "old").rename(tmp_path / "new")
    assert "seems to have moved" in command("caption", tmp_path / "new/rows.csv", *options)[2]


def test_caption_takes_one_image_of_any_kind(wrap):
    vlm, options = wrap(), {"method": "plain", "max_tokens": 2, "temperature": 1e-50, "top_p": 0.9}
    assert [len(list(vlm.caption(one, **options))) for one in (tiny.photo(0), np.asarray(tiny.photo(0)), b"ab")] == [
        1
    ] * 3
