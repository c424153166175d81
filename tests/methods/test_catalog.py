import pytest

import veridical
from veridical.catalog import resolve
from veridical.errors import VeridicalError


def test_names_settings_and_presets():
    settings = {"dlc.alpha": "1.5", "dlc.warm-up": "0", "crg.preset": "llava-1.5-7b/chair", "crg.k": "4"}
    expected = (
        veridical.DLC(alpha=1.5, warm_up=0),
        veridical.CRG(k=4, gamma=0.7, first_layer=8, last_layer=19, lead=None),
    )
    assert resolve("DLC + crg", settings) == expected
    assert resolve(veridical.DLC(window=2), {"dlc.alpha": 0}) == (veridical.DLC(window=2, alpha=0),)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("dcl", {}, "Unknown method 'dcl'; use .*dlc"),
        ("dlc+dlc", {}, "twice"),
        ("dlc", {"dlc.alpah": 1}, "no setting 'alpah'; its settings are: alpha"),
        ("dlc", {"dlc.alpha": "much"}, "dlc.alpha cannot be 'much'"),
        ("dlc", {"dlc.alpha": "nan"}, "dlc.alpha cannot be"),
        ("dlc", {"alpha": 1}, "METHOD.KEY"),
        ("dlc", {"crg.k": 1}, "crg, which is not in use"),
        ("crg", {"crg.preset": "llava"}, "no preset 'llava'"),
    ],
)
def test_mistakes_are_named(method, settings, message):
    with pytest.raises(VeridicalError, match=message):
        resolve(method, settings)


def test_none_is_text_wherever_text_will_do():
    @veridical.settings
    class Own(veridical.Method):
        word: str | None = None
        cap: "float | None" = 1.0

    assert vars(Own(word="none", cap="none")) == {"word": "none", "cap": None}


def test_a_tuned_file_with_no_lead_gates_every_token(tmp_path):
    (tmp_path / "t.json").write_text('{"format": "veridical-tuned", "version": 1, "methods": {"crg": {"k": 8}}}')
    assert resolve(str(tmp_path / "t.json")) == (veridical.CRG(k=8, lead=None),)
