from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import yaml
from typer.testing import CliRunner

from veridical.cli.main import app

ROOT = Path(__file__).parents[1]


def test_types_a_changelog_and_a_citation_of_this_version_are_shipped():
    assert (files("veridical") / "py.typed").is_file()
    assert (ROOT / "CHANGELOG.md").read_text().startswith("# Changelog")
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == version("veridical")


def test_a_shell_completes_verbs_and_options():
    for typed, expected in {"veridical cap": "caption", "veridical caption --side": "--sidecar"}.items():
        asking = {"_VERIDICAL_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        assert CliRunner().invoke(app, prog_name="veridical", env=asking).output.split() == [expected]
