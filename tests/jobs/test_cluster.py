"""The commands on one local Ray cluster. Every run starts its workers afresh, so each test asks a lot of one run."""

import fcntl
import ipaddress
import json
import os
from pathlib import Path

import psutil
import pytest

from tests.bench import Bench
from tests.jobs.adapter import save_adapter

pytest.importorskip("ray.data", reason="Ray is an extra")

MORTAL = """
import os, signal, time
from contextlib import suppress
from pathlib import Path

import veridical

begun = []

@veridical.settings
class Mortal(veridical.Method):
    '''Never repeats a token. With `notes`, the first worker to get halfway through its fourth photo is killed.'''

    notes: Path | None = None

    def start(self, row):
        begun.append(row.photos[0].name)
        if self.notes:
            (self.notes / f"{os.getpid()}.worker").write_text("\\n".join(begun))
            deadline = time.monotonic() + 600
            while len(list(self.notes.glob("*.worker"))) < 2:
                assert time.monotonic() < deadline, "no second worker came"
                time.sleep(0.05)
        return self

    def rescale(self, step):
        if self.notes and len(begun) == 4 and len(step.row.tokens) == 3:
            with suppress(FileExistsError):
                (self.notes / "killed").symlink_to(f"{os.getpid()}.worker")
                os.kill(os.getpid(), signal.SIGKILL)
        step.logits = step.logits.clone()
        step.logits[[*step.row.tokens, *step.row.model.end_tokens]] -= 1000
"""


@pytest.fixture(scope="module", autouse=True)
def cluster():
    """Gives the processes that it started."""
    from veridical.jobs.cluster.connection import connected

    before = set(psutil.Process().children())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_memory_monitor_refresh_ms", "0")  # or a busy machine's other programs get workers killed
        with connected("local"):
            yield set(psutil.Process().children()) - before


@pytest.fixture
def bench(tmp_path, command, checkpoint, monkeypatch):
    """The working directory is not the one in which the cluster started."""
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path, command, checkpoint("llava"), photos=10)


@pytest.fixture
def on_ray(monkeypatch):
    """Calls a command with `--ray`, and with no way to load a model in this process."""

    def run(command, *words):
        with monkeypatch.context() as patch:
            patch.delattr("veridical.api.load")
            return command(*words, "--device", "cpu", "--ray")

    return run


def untimed(records):
    return [{key: value for key, value in record.items() if key not in ("seconds", "latency")} for record in records]


def test_each_photo_comes_out_once_though_a_worker_is_killed(bench, checkpoint, on_ray):
    import ray

    if ray.cluster_resources()["CPU"] < 2:
        pytest.skip("two workers need two cores")
    Path("mortal.py").write_text(MORTAL)
    Path("notes").mkdir()
    Path("photos/broken.png").write_bytes(b"")
    save_adapter(checkpoint("llava"), "adapter")
    words = ["caption", "photos", "--adapter", "adapter", "--method", "mortal.py:Mortal", "--dtype", "float32"]
    words += ["--max-tokens", 8, "--batch-size", 2]
    assert bench.command(*words, "--device", "cpu", "--out", "local.jsonl")[0] == 1
    status, _, errors = on_ray(
        bench.command, *words, "--out", "ray.jsonl", "--workers", 2, "--set", "mortal.notes=notes"
    )
    assert (status, "10 done" in errors, "1 failed" in errors) == (1, True, True), errors

    local, spread = (sorted(bench.records(name), key=lambda r: r["image"]) for name in ("local.jsonl", "ray.jsonl"))
    assert untimed(spread) == untimed(local)
    assert len({record["image"] for record in spread}) == len(spread) == 11
    assert len({record.get("text") for record in spread}) > 5  # so a text under the wrong photo would show
    begun = [name for worker in Path("notes").glob("*.worker") for name in worker.read_text().splitlines()]
    assert {name for name in begun if begun.count(name) > 1} == set(Path("notes/killed").read_text().splitlines()[2:])


def test_a_photo_that_workers_cannot_see_stops_check_and_loses_nothing(bench, checkpoint, on_ray):
    with Path(f"photos/{1:012}.png").open("rb") as file:
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 200)
    Path("photos/private.png").symlink_to(f"/dev/fd/{descriptor}")  # only this process has it
    names = [f"{2:012}.png", "missing.png", f"{3:012}.png", f"{4:012}.png", "private.png"]
    Path("texts.csv").write_text("image,text\n" + "".join(f"{name},A red bus and a cat.\n" for name in names))
    words = ["check", "--captions", "texts.csv", "--images", "photos", "--model", checkpoint("llava")]
    words += ["--dtype", "float32", "--set", f"grounded.detector={checkpoint('OwlViT')}", "--batch-size", 1]
    try:
        status, _, errors = on_ray(bench.command, *words, "--out", "ray.jsonl")
        kept = bench.records("ray.jsonl")
        for out in ("ray.jsonl", "local.jsonl"):
            assert bench.command(*words, "--device", "cpu", "--out", out)[0] == 1
    finally:
        os.close(descriptor)
    assert status == 2
    assert "cannot see photos/private.png" in errors.splitlines()[-1]
    assert [record["image"] for record in kept] == names
    resumed, local = bench.records("ray.jsonl"), bench.records("local.jsonl")
    assert resumed[:3] == [kept[0], kept[2], kept[3]]
    assert untimed(sorted(resumed, key=lambda record: names.index(record["image"]))) == untimed(local)
    assert any(record.get("risk") for record in kept)


def test_eval_finishes_a_local_run_with_the_same_answers(bench, on_ray):
    words = ["eval", "chair", "--methods", "vcd", "--temperature", 1, "--batch-size", 3, "--limit", 7]
    assert bench.run(*words, "--device", "cpu")[0] == 0
    whole = {path: bench.records(path) for path in Path("out").glob("*.jsonl")}
    for path in whole:
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: 4 if "vcd" in path.name else 6]))
    status, printed, errors = on_ray(bench.run, *words)
    assert status == 0, errors
    assert len(json.loads(printed)["images"]) == 7
    for path, records in whole.items():
        assert bench.records(path)[:4] == records[:4]
        assert untimed(bench.records(path)) == untimed(records)


def test_a_misspelt_model_is_one_line(bench, on_ray):
    words = ["caption", "photos", "--out", "out.jsonl", "--model", bench.folder / "smol"]
    status, _, errors = on_ray(bench.command, *words)
    assert status == 2
    assert "Cannot load the model" in errors.splitlines()[-1]
    assert "Traceback" not in errors


def test_a_method_file_that_changed_on_the_way_is_refused(bench):
    import pickle

    from veridical.catalog import resolve
    from veridical.errors import VeridicalError
    from veridical.jobs.cluster.actor import pack

    Path("mortal.py").write_text(MORTAL)
    packed = pack(resolve("mortal.py:Mortal"))
    Path("mortal.py").write_text(MORTAL.replace("1000", "5"))
    with pytest.raises(VeridicalError, match="not the file that this run began with"):
        pickle.loads(packed)


def test_our_own_cluster_listens_on_loopback_and_has_no_dashboard(cluster):
    listening = []
    for process in [psutil.Process(), *cluster, *(child for one in cluster for child in one.children())]:
        try:
            assert not any(word.endswith("dashboard.py") for word in process.cmdline())
            listening += [one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
        except psutil.Error:  # an idle worker may end at any time
            continue
    assert listening
    assert [ip for ip in listening if not ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback] == []
