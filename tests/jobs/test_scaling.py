"""`--ray` and the placing of workers, with no cluster."""

import socket
import subprocess
import sys

import pytest

from tests import tiny
from veridical.cli.scaling import Scaling
from veridical.errors import VeridicalError
from veridical.jobs.cluster.placement import Placement, place


@pytest.fixture
def caption(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.photo(0).save("a.png")
    return lambda *words: command("caption", "--out", "out.jsonl", *words)


@pytest.mark.parametrize(
    ("words", "address"),
    [
        ("a.png", None),
        ("a.png --ray", ""),
        ("--ray a.png", ""),
        ("a.png --ray --workers 2", ""),
        ("--ray head:6379 a.png", "head:6379"),
        ("a.png --ray=head:6379", "head:6379"),
        ("a.png --ray [::1]:6379", "[::1]:6379"),
        ("a.png --ray local", "local"),
    ],
)
def test_the_address_is_optional(caption, monkeypatch, words, address):
    def tell(scaling, *_):
        raise VeridicalError(repr(scaling.ray))

    monkeypatch.setattr("veridical.cli.scaling.find_spec", bool)
    monkeypatch.setattr(Scaling, "open", tell)
    assert caption(*words.split())[2] == f"veridical: {address!r}\n"


def test_mistakes_are_one_line(caption, command, monkeypatch):
    pytest.importorskip("ray.data", reason="Ray is an extra")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        results = {
            f"No Ray cluster answers at {address}": caption("a.png", "--ray", address),
            "on a machine of the cluster": caption("a.png", "--ray", f"ray://{address}"),
            "add --ray": caption("a.png", "--workers", 2),
            "for a table": command("check", "a.png", "A cat.", "--ray"),
        }
    monkeypatch.setitem(sys.modules, "ray", None)
    results['pip install ".[ray]"'] = caption("a.png", "--ray")
    for cause, (status, _, errors) in results.items():
        assert (status, errors.count("\n")) == (2, 1)
        assert cause in errors


@pytest.mark.parametrize(
    ("machines", "device", "workers", "expected"),
    [
        ([{"CPU": 2}], "auto", None, Placement(1, 2, 0)),
        ([{"CPU": 2}], "auto", 2, Placement(2, 1, 0)),
        ([{}, {"CPU": 16}, {"CPU": 20}], "auto", None, Placement(4, 8, 0)),
        ([{"CPU": 64}, {"CPU": 32, "GPU": 2}, {"CPU": 8, "GPU": 4}], "auto", None, Placement(6, 2, 1)),
        ([{"CPU": 32, "GPU": 2}], "cuda", 1, Placement(1, 4, 1)),
        ([{"CPU": 32, "GPU": 2}], "cpu", None, Placement(4, 8, 0)),
    ],
)
def test_workers_fit_their_machines(machines, device, workers, expected):
    assert place(machines, device, workers) == expected


def test_workers_that_could_never_start_are_refused():
    with pytest.raises(VeridicalError, match="with a GPU"):
        place([{"CPU": 8}], "cuda")
    with pytest.raises(VeridicalError, match="holds 2 workers"):
        place([{"CPU": 8, "GPU": 2}], "auto", 3)


def test_help_loads_no_ray():
    code = "import sys, veridical.cli.main; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
