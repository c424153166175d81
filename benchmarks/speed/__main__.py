"""Veridical and its peers in turn, each in a process of its own, on the same photos, model and token counts."""

import json
import multiprocessing
import platform
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.common import parser, photos_of, print_table, stored
from benchmarks.speed import contestants, materials
from benchmarks.speed.limits import hardware_limits

ROUNDS = 3
# What is measured: our contestant, the peer's, and the ratio that we aim for.
ROWS = {
    "one photo, plain": ("one plain", "loop", 2),
    "one photo, grounded": ("one grounded", "loop", 1),
    "one photo, crg": ("one crg", "loop", 1),
    "one photo, dlc": ("one dlc", "loop", 0.5),
    "folder, plain": ("folder plain", "loop", 8),
    "folder, plain, against a batch": ("folder plain", "batch", 2),
    "folder, grounded": ("folder grounded", "loop", 3),
    "one photo, crg, against plain": ("one crg", "one plain", 0.5),
    "folder, crg, against plain": ("folder crg", "folder plain", 0.5),
    "second question": ("second question", "first question", 5),
    "phone photos": ("phone", "stock phone", 8),
    **{f"{name}, against MitigV": (f"llava {name}", f"mitigv {name}", 2) for name in ("vcd", "icd", "m3id")},
    "one photo, decoding alone, against llama.cpp": ("decoding", "llama.cpp", None),
}


def main():
    arguments = parser(__doc__, labels=False)
    arguments.add_argument("--out", type=Path, required=True, help="a folder for results; a rerun resumes from it")
    arguments.add_argument("--only", nargs="+", default=[""], help="the rows that begin with one of these")
    arguments.add_argument("--device", default="cpu")
    arguments = arguments.parse_args()
    out, model, (spare, *photos) = arguments.out, arguments.model, photos_of(arguments)
    multiprocessing.set_forkserver_preload(["benchmarks.speed.contestants"])
    limits = stored(out / "limits.json", lambda: apart(hardware_limits))
    stage = contestants.Stage(model, arguments.device, spare, limits)
    few, folder = [[photo] for photo in photos[:ROUNDS]], [photos[:100]]
    eights = [photos[start : start + 8] for start in range(0, len(photos), 8)][:ROUNDS]

    def stock_dtype():
        return stored(out / "dtype.json", lambda: apart(stage.better_stock_dtype))

    def phone(count):
        return [apart(materials.phone_photos, photos[:count], out / "phone")]

    def llava():
        return apart(materials.random_llava, model, out / "llava")

    entries = {
        "loop": lambda: apart(stage.stock, few, stock_dtype()),
        "batch": lambda: apart(stage.stock, [photos[:32]], stock_dtype()),
        "stock phone": lambda: apart(stage.stock, [[photo] for photo in phone(2)[0]], "auto", True),
        "phone": lambda: apart(stage.ours, phone(20), "grounded", True),
        "first question": lambda: apart(stage.questions, photos[:5], False),
        "second question": lambda: apart(stage.questions, photos[:5], True),
        "decoding": lambda: apart(stage.decoding, photos[:ROUNDS]),
        "llama.cpp": lambda: contestants.llama_cpp(apart(materials.random_ggufs, model, out / "gguf")),
    }
    for method in ("plain", "grounded", "crg", "dlc"):
        entries[f"one {method}"] = lambda method=method: apart(stage.ours, few, method)
        entries[f"folder {method}"] = lambda method=method: apart(stage.ours, folder, method)
    for method in ("vcd", "icd", "m3id"):
        entries[f"llava {method}"] = lambda method=method: apart(stage.on(llava()).ours, eights, method)
        entries[f"mitigv {method}"] = lambda method=method: apart(stage.on(llava()).mitigv, eights, method)

    absent = {"mitigv": not find_spec("mitigv"), "llama.cpp": not shutil.which("llama-bench")}
    rows = []
    for work, (ours, theirs, target) in ROWS.items():
        if work.startswith(tuple(arguments.only)) and not absent.get(theirs.split()[0]):
            print(work, file=sys.stderr)
            rows.append(row(work, target, *(stored(out / f"{name}.json", entries[name]) for name in (ours, theirs))))
    print(f"{model}, {platform.machine()}, {json.dumps(limits)}\n")
    print_table(
        ["work", "ours, a second", "theirs", "ratio", "target", "time over the limit", "peak GB, ours", "theirs"], rows
    )
    print(f"veridical --help: {median(help_seconds() for _ in range(7)):.2f} s")


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def row(work, target, ours, theirs):
    """The spread is from our slowest round against their fastest, to the other way round."""
    own, other = ours["rates"], theirs["rates"]
    ratio = f"{median(own) / median(other):.2f} ({min(own) / max(other):.2f} to {max(own) / min(other):.2f})"
    rest = [target, ours.get("over_limit"), ours.get("peak"), theirs.get("peak")]
    return [work, f"{median(own):.3g}", f"{median(other):.3g}", ratio, *("" if x is None else f"{x:.3g}" for x in rest)]


def help_seconds():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "veridical", "--help"], capture_output=True, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
