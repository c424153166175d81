import gc
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Training and the memory tests walk the heap often, and most of it is what the imports left.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of public photos and benchmark files."""
    folder = os.environ.get("VERIDICAL_TEST_DATA")
    if not folder:
        pytest.skip("VERIDICAL_TEST_DATA does not name a folder of public photos and benchmark files")
    return Path(folder)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives the folder of a family's tiny random checkpoint, a "Siglip" or "CLIP" scorer, or an "Owl" detector."""
    from tests import tiny

    @cache
    def folder(name):
        save = tiny.save_family if name in tiny.FAMILIES else tiny.save_detector if "Owl" in name else tiny.save_scorer
        return save(name, tmp_path_factory.mktemp(name))

    return folder


@pytest.fixture(scope="session")
def load_stock(checkpoint):
    """Gives a family's stock model and processor, in float32 on the CPU."""
    import torch

    from veridical.models.vision_language import load_checkpoint

    return cache(lambda name: load_checkpoint(checkpoint(name), torch.device("cpu"), torch.float32))


@pytest.fixture
def wrap(load_stock):
    """Gives a family's tiny model with an empty cache."""
    import veridical

    return lambda name="idefics3", detail="high", **options: veridical.wrap(*load_stock(name), detail=detail, **options)


@pytest.fixture(scope="session")
def smol():
    """SmolVLM-256M with its real weights."""
    import veridical

    return veridical.load("HuggingFaceTB/SmolVLM-256M-Instruct", detail="low")


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the `veridical` command in this process, and gives its status, output and errors."""
    from veridical.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["veridical", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run
