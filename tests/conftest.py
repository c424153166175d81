import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public photos and benchmark files."""
    folder = os.environ.get("VERIDICAL_TEST_DATA")
    if not folder:
        pytest.skip("VERIDICAL_TEST_DATA does not name a folder of public photos and benchmark files")
    return Path(folder)
