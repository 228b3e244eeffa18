"""The notebooks under other settings, and with cells deleted or added."""

import re
from itertools import groupby
from types import SimpleNamespace

import pytest
from nbformat.v4 import new_code_cell
from notebook_tools import ROOT, CellRunner, get_printed_cells, get_study, is_check

from hw_lib import finite_differences, mountain_car, sarsa

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

SMALL_SETTINGS = {"hw09": "iterations=6, max_steps=300", "hw13": "iterations=2"}


@pytest.fixture
def runner(monkeypatch):
    return CellRunner(monkeypatch)


def build_text(runner, sheet, settings, seeds):
    """Return the text of the hand-in, after checking what must hold under all settings."""
    text = runner.run(get_printed_cells(sheet, settings, seeds))
    assert not re.search(r"\b(nan|inf)\b|not true", text)
    assert set(re.findall(r"\]\(#([\w-]+)\)", text)) <= set(re.findall(r'<a id="([\w-]+)"', text))
    return text


def test_failed_expert_gets_advice_that_helps(runner):
    settings = "widths=(1, 1), iterations=2"
    text = build_text(runner, "hw13", settings, range(16))
    (advice,) = re.findall(r"`(alpha=[\d.]+, lam=[\d.]+)`", text)
    assert "The expert does not reach the goal reliably" in text
    assert "λ = 0.9, ε = 0, α = 0.06; α decays linearly to 0 during training | assumed |" in text
    assert not re.search("steps have fallen|does not recover", text)

    count = runner.namespace["expert_rate"].count
    text = build_text(runner, "hw13", f"{settings}, {advice}", range(16))
    assert runner.namespace["expert_rate"].count >= 2 * count
    assert f"`{advice}`" not in text


def test_unreachable_goal_gets_no_advice_and_no_discussion(runner):
    text = build_text(runner, "hw13", "max_steps=60, iterations=3", range(6))
    assert "finds no better pair" in text
    assert "alpha=" not in text
    assert len(runner.omitted_paragraphs) == sum(map(is_check, get_printed_cells("hw13", "", [0])))


def test_lecturer_values_of_how_to_give_expert(runner):
    how_to = (ROOT / "docs/how-to.md").read_text("utf-8")
    (settings,) = re.findall(r"(?s)report_settings = hw13.Settings\((.*?)\n\)", how_to)
    text = build_text(runner, "hw13", " ".join(settings.split()) + " iterations=2", range(32))
    assert "does not reach the goal reliably" not in text
    assert "`normalize` = **False**" in text
    assert "Our features sum to 1" not in text


@pytest.mark.parametrize(("settings", "is_printed"), [("", True), ("goal_feature=0.3", False)])
def test_true_reward_paragraph_depends_on_features(runner, settings, is_printed):
    assert ("Our features sum to 1" in build_text(runner, "hw13", settings, [0])) == is_printed


def test_true_reward_paragraph_is_omitted_after_edit_to_features(runner, monkeypatch):
    monkeypatch.setattr(sarsa, "true_reward", lambda settings: None)  # as after the how-to's extra feature
    assert "Our features sum to 1" not in build_text(runner, "hw13", "", [0])


def test_averaging_is_not_described_as_projection(runner):
    text = build_text(runner, "hw13", "method='average', iterations=8", range(6))
    assert "**average** (sheet: projection) method" in text
    assert not re.search("favour failing mostly|We use the project", text)


@pytest.mark.parametrize(
    ("sheet", "settings"),
    [
        ("hw13", "gamma=1, iterations=2, solver='value_iteration'"),
        ("hw13", "iterations=1, demonstrations=1, max_steps=1, goal_feature=0.3, start=(-0.5, -0.5)"),
        ("hw13", "iterations=2, alpha=5, episodes=10"),
        ("hw09", "iterations=1, max_steps=1, episodes=1"),
        ("hw09", "iterations=30, step_size=1000, gamma=0.5, max_steps=200, start=(0, 0, 0.2, 0), tau=0.5"),
    ],
)
def test_extreme_settings_build_with_one_seed(runner, sheet, settings):
    assert "**Result of 1." in build_text(runner, sheet, settings, [7])


@pytest.mark.parametrize(
    ("settings", "false_phrases"),
    [
        ("theta0=(1, 2, 30, 15), iterations=2, max_steps=300", "stall|oscillation of|saves time"),
        ("theta0=(0, 0, 10, 1), iterations=60, max_steps=1000", "stall|decays like"),
        ("gamma=0.95, iterations=30", "oscillation of|saves time"),
    ],
)
def test_refuted_discussion_is_omitted(runner, settings, false_phrases):
    default_text = " ".join(cell.source for cell in get_printed_cells("hw09", "", [0]))
    assert all(phrase in default_text for phrase in false_phrases.split("|"))
    assert not re.search(false_phrases, build_text(runner, "hw09", settings, range(6)))


def test_settings_table_reads_constants_from_code(runner, monkeypatch):
    monkeypatch.setattr(finite_differences, "GROW", 1.37)
    text = build_text(runner, "hw09", SMALL_SETTINGS["hw09"], [0])
    assert "$κ_+$ = **1.37** (sheet: 1.2), shrink factor $κ_-$ = 0.5" in text

    cells = [cell for cell in get_printed_cells("hw13", "", [0]) if cell.cell_type == "code"]
    runner.run(cells[:2])
    runner.namespace["mountain_car"] = SimpleNamespace(**vars(mountain_car) | {"PUSH": 2, "GOAL": 4})
    text = runner.run([cell for cell in cells if "create_settings_table(" in cell.source])
    assert re.search(r"F = \*\*2\*\*, g = 0.0025, .* goal at \*\*4\*\*", text)


@pytest.mark.parametrize("sheet", SMALL_SETTINGS)
def test_cells_run_without_any_earlier_study_or_discussion(runner, sheet):
    """Each study, check and text cell leaves no name behind, as if it had been deleted."""
    cells = get_printed_cells(sheet, SMALL_SETTINGS[sheet], [0], appendix=True)
    expected = runner.run(cells)

    runner.namespace = {}
    for study, study_cells in groupby(cells, get_study):
        names_before_study = runner.namespace.copy()
        for cell in study_cells:
            names_before_cell = runner.namespace.copy()
            runner.execute(cell)
            if is_check(cell) or "page.say(" in cell.source:
                runner.namespace = names_before_cell
        if study:
            runner.namespace = names_before_study
    assert runner.pop_text() == expected


@pytest.mark.parametrize("sheet", SMALL_SETTINGS)
def test_user_cells_with_short_names_change_nothing(runner, sheet):
    cells = get_printed_cells(sheet, SMALL_SETTINGS[sheet], [0])
    expected = runner.run(cells)
    user_cell = new_code_cell(
        "run = runs = steps = theta = table = rows = figure = ax = settings = seed = None"
    )
    assert runner.run(part for cell in cells for part in (user_cell, cell)) == expected
