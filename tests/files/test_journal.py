import json
import resource
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.errors import VeridicalError
from veridical.files.atomic import write_text, writing
from veridical.files.journal import Journal

SETTINGS = {"model": "small", "sampling": {"max_tokens": 64, "stop": ("a",)}}
NAMES = ["a.jpg", "猫\u2028.jpg", "bad\udcff.jpg"]


def finish(path, names=NAMES, settings=SETTINGS):
    with Journal(path, settings) as journal:
        todo = [name for name in names if name not in journal]
        for name in todo:
            journal.append({"image": name})
    assert [json.loads(line)["image"] for line in path.read_bytes().splitlines()] == names
    return todo


@given(st.integers(0, 80))
def test_a_file_cut_at_any_byte_is_finished(tmp_path_factory, size):
    path = tmp_path_factory.mktemp("run") / "out.jsonl"
    finish(path)
    kept = path.read_bytes()[:size]
    path.write_bytes(kept)
    assert finish(path) == NAMES[kept.count(b"\n") :]


def test_failures_are_tried_again_from_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Journal("out.jsonl", SETTINGS) as journal:
        journal.append({"image": NAMES[1], "error": "empty"})
        journal.append({"image": NAMES[0]})
        assert NAMES[1] not in journal and len(list(journal.records())) == 2
    monkeypatch.chdir("/")
    assert finish(tmp_path / "out.jsonl") == NAMES[1:]


def test_other_settings_are_refused_by_name_unless_nothing_is_done(tmp_path):
    path = tmp_path / "out.jsonl"
    finish(path, [], {"model": "misspelt"})
    finish(path)
    with pytest.raises(VeridicalError, match=r"sampling\.max_tokens was 64 and is now 9"):
        finish(path, settings={**SETTINGS, "sampling": {"max_tokens": 9, "stop": ["a"]}})
    assert finish(path) == []


@pytest.mark.parametrize("after_a_run", [False, True])
@pytest.mark.parametrize("content", ["my notes", '{"mine": 1}', '{"mine": 1}\n'])
def test_a_users_file_is_not_touched(tmp_path, content, after_a_run):
    path = tmp_path / "out.jsonl"
    if after_a_run:
        finish(path)
    path.write_text(content)
    with pytest.raises(VeridicalError, match="choose another output"):
        finish(path)
    assert path.read_text() == content


def test_a_second_run_is_locked_out_until_the_first_is_killed(tmp_path):
    path = tmp_path / "out.jsonl"
    script = f"""from veridical.files.journal import Journal
with Journal({str(path)!r}, {SETTINGS!r}) as journal:
    journal.append({{"image": "a.jpg"}}); print(flush=True); input()"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(VeridicalError, match="another run"):
            finish(path)
        first.kill()
    assert finish(path) == NAMES[1:]


def test_a_write_that_runs_out_of_room_leaves_whole_lines(tmp_path):
    path, limits = tmp_path / "out.jsonl", resource.getrlimit(resource.RLIMIT_FSIZE)
    with Journal(path, SETTINGS) as journal:
        journal.append({"image": NAMES[0]})
        handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (25, limits[1]))
        try:
            with pytest.raises(VeridicalError, match="make room"):
                journal.append({"image": NAMES[1]})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert path.read_text() == '{"image": "a.jpg"}\n'
    assert finish(path) == NAMES[1:]


def test_an_interrupted_atomic_write_leaves_the_old_file_alone(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "a.txt", overwrite=True) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
