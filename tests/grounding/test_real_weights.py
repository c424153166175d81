import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from skimage import data

pytestmark = pytest.mark.real


def test_check_finds_the_cup_and_doubts_the_giraffe(smol):
    cup, giraffe = smol.check(data.coffee(), "A cup stands beside a giraffe.").claims
    assert (cup.supported, giraffe.supported, giraffe.box) == (True, False, None)
    assert cup.box[0] < 300 < cup.box[2]
    assert cup.box[1] < 150 < cup.box[3]


def test_a_question_about_an_absent_dog_is_declined(smol):
    assert smol.ask(data.coffee(), "What colour is the dog?").text == "There is no dog in the image."
    assert "no" not in smol.ask(data.coffee(), "What colour is the cup?", max_tokens=16).text.lower().split()


def test_a_noisy_chart_is_read_as_under_plain_and_a_framed_photo_is_checked(smol):
    figure = Figure(figsize=(5, 4))
    figure.subplots().bar(["cats", "dogs", "birds"], [3, 7, 2])
    FigureCanvasAgg(figure).draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[..., :3]
    chart = (0.9 * pixels + np.random.default_rng(0).normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
    answers = [
        smol.ask(chart, "What is the value for the dogs?", method=m, max_tokens=8) for m in ("plain", "grounded")
    ]
    assert answers[0].text == answers[1].text
    framed = ImageOps.pad(Image.fromarray(data.coffee()), (540, 960), color="black")
    assert smol.check(framed, "A giraffe.").claims[0].supported is False


def test_the_demo_shows_both_descriptions(command, smol, monkeypatch):
    monkeypatch.setattr("veridical.api.load", lambda **_: smol)
    status, out, _ = command("demo", "--max-tokens", 40)
    assert status == 0
    assert all(word in out for word in ("plain", "grounded", "Risk", "no dog"))
