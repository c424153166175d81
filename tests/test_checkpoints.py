"""Loading by name, with a stand-in for the network."""

import shutil
import threading

import httpx2
import pytest
from huggingface_hub import constants

import veridical
from tests import tiny
from veridical.models import checkpoints
from veridical.models.detector import Detector


@pytest.fixture
def hub(monkeypatch, tmp_path, checkpoint):
    """A hub that is out of reach until it `is_up`, and then has no model. The cache holds tiny/vlm and tiny/owl."""

    class Hub:
        is_up, calls = False, 0

    def handle(_, request):
        Hub.calls += 1
        if not Hub.is_up:
            raise httpx2.ConnectError("no route")
        return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"}, request=request)

    for name, kind in {"vlm": "idefics3", "owl": "OwlViT"}.items():
        folder, commit = tmp_path / f"models--tiny--{name}", "0" * 40
        shutil.copytree(checkpoint(kind), folder / "snapshots" / commit)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(commit)
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(checkpoints, "_silent_until", {})
    return Hub


def test_cached_models_work_offline_after_one_probe(hub):
    vlm = veridical.load("tiny/vlm")
    calls = hub.calls
    assert vlm.model.companion(Detector, "tiny/owl") and vlm.ask(tiny.photo(0), method="plain", max_tokens=1).tokens
    assert (hub.calls, constants.HF_HUB_OFFLINE) == (calls, False)


def test_no_network_and_then_a_misspelt_name_are_one_line_each(hub, command, tmp_path):
    tiny.photo(0).save(tmp_path / "a.png")
    for hub.is_up in (False, True):
        calls = hub.calls
        status, out, errors = command("ask", tmp_path / "a.png", "--model", "tiny/vml")
        assert (status, out, errors.count("\n")) == (2, "", 1)
        assert "'tiny/vml'" in errors and "check the spelling and the network" in errors
        assert hub.calls > calls


def test_loads_that_overlap_leave_the_hub_online(hub):
    entered, first_is_over = threading.Event(), threading.Event()

    def second():
        with checkpoints.loading("tiny/owl"):
            entered.set()
            first_is_over.wait()

    with checkpoints.loading("tiny/vlm"):
        (thread := threading.Thread(target=second, daemon=True)).start()
        entered.wait(0.1)  # its chance to get in
    first_is_over.set()
    thread.join()
    assert not constants.HF_HUB_OFFLINE
