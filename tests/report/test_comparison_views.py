import pytest
from rich.console import Console

from veridical.report import table
from veridical.report.comparison import to_html

NAME = "<i>a_b|$x$ [red]\x1b"


@pytest.fixture
def comparison():
    def run(name, value, **more):
        figures = {"chair_s": {"value": value, "low": 0.1, "high": 0.5}}
        plain = dict.fromkeys(("control_for", "verdict", "relative_time", "false_by_position", "settings"))
        return {**plain, "name": name, "figures": figures, "differences": {}, "notes": ["Shared."], **more}

    change = {"value": -0.1, "low": -0.15, "high": -0.05, "clear": True, "direction": "better"}
    return {
        "benchmark": "chair",
        "images": ["a", "b"],
        "baseline": "greedy",
        "metrics": [{"name": "chair_s", "label": "CHAIR_S", "percent": True, "digits": 1}],
        "tradeoff": ["chair_s", "chair_s"],
        "runs": [
            run("greedy", 0.3),
            run(NAME, 0.2, differences={"greedy": {"chair_s": change}}),
            run("idle", None, figures={"chair_s": dict.fromkeys(("value", "low", "high"))}),
        ],
        "warnings": [],
        "examples": [{"image": NAME, "path": "moved.jpg", "answers": [{"run": NAME, "text": NAME, "mentions": []}]}],
    }


def test_markdown(comparison):
    lines = table.to_markdown(comparison).splitlines()
    assert lines[4:7] == [
        "| greedy | 30.0 [10.0, 50.0] |",
        r"| \<i\>a_b\|$x$ [red]\\x1b | 20.0 (-10.0 [-15.0, -5.0]) |",
        "| idle | - |",
    ]
    assert lines.count("- Shared.") == 1


def test_latex(comparison):
    latex = table.to_latex(comparison)
    assert r"CHAIR\_S \%" in latex and r"a\_b\textbar{}\$x\$ {[}red{]}\textbackslash{}x1b" in latex


def test_names_stay_text_in_the_terminal_and_the_page(comparison):
    console = Console(width=80, color_system=None)
    with console.capture() as captured:
        console.print(table.for_terminal(comparison))
    assert "[red]\\x1b" in captured.get()
    page = to_html(comparison)
    assert "<i>" not in page and '<td class="better"' in page


def test_many_columns_go_on_in_a_second_table(comparison):
    comparison["metrics"] = [{**comparison["metrics"][0], "label": f"m{n}"} for n in range(14)]
    comparison["runs"] = [{**comparison["runs"][0], "name": f"run{n}"} for n in range(12)]
    console = Console(width=200, color_system=None)
    with console.capture() as captured:
        console.print(table.for_terminal(comparison))
    headers = [line.split() for line in captured.get().splitlines() if "run" in line]
    assert headers == [[f"run{n}" for n in range(9)], ["run9", "run10", "run11"]]
