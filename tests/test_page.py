import functools
import io
import math
import re

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from nbclient import NotebookClient
from PIL import Image

from hw_lib.display import output_metadata, page
from hw_lib.display.listings import get_source
from hw_lib.display.tables import format_dataframe
from hw_lib.finite_differences import Rprop, gradient


@pytest.fixture
def outputs(monkeypatch):
    outputs = []
    monkeypatch.setattr(
        page, "_display_output", lambda data, metadata: outputs.append((data, metadata["hw_report"]))
    )
    monkeypatch.setattr(output_metadata, "caption_labels", output_metadata.CaptionLabels())
    page.new_sheet(14)
    return outputs


def get_texts(outputs, role):
    return [data["text/markdown"] for data, metadata in outputs if metadata["role"] == role]


def test_failed_finding_keeps_facts_and_names_conditions(outputs):
    page.finding("It wins.", {"a is large": False, "b is small": True, "c is odd": np.False_}, facts="a = 3.")
    facts, (data, metadata) = outputs
    assert facts == ({"text/markdown": "a = 3."}, {"role": "prose"})
    assert "It wins" not in data["text/markdown"]
    assert data["text/markdown"].endswith("It is not true that a is large, nor that c is odd.")
    assert metadata == {"role": "withheld", "failed": ["a is large", "c is odd"]}
    page.finding("It wins.", np.True_, facts="a = 4.")
    assert outputs[-1] == ({"text/markdown": "a = 4. It wins."}, {"role": "prose"})


@pytest.mark.parametrize("value", [[False, False], (x for x in [False]), np.zeros(2), "a fact", all])
def test_condition_must_be_one_truth_value(outputs, value):
    for holds in value, {"it wins": value}:
        with pytest.raises(ValueError, match="one truth value"):
            page.finding("It wins.", holds)
        with pytest.raises(ValueError, match="one truth value"):
            page.premise("The expert", holds)
    assert outputs == []


def test_answers_contain_only_facts_and_true_claims(outputs):
    page.answer("1: how?", "Fact.", "Wrong.", {"it is right": False})
    page.answer("2: why?", "", "Wrong.", {"it is right": False})
    page.answer("3: when?", "", "Right.")
    page.answers()
    assert get_texts(outputs, "prose") == ["**Answer to 1.** Fact.", "**Answer to 3.** Right."]
    assert get_texts(outputs, "answers")[0].splitlines()[2:] == [
        "| 1: how? | Fact. |",
        "| 3: when? | Right. |",
    ]


def test_failed_premise_withholds_claims_until_it_holds(outputs):
    for holds in False, True:
        page.premise("The expert", {"it arrives": holds})
        page.answer("2", "It takes 500 steps.", "That is few.")
        page.answer("3", "A fact alone.")
        page.answers()
        text = get_texts(outputs, "answers")[-1]
        assert "500 steps" in text
        assert ("That is few" in text, "The expert failed" in text) == (holds, not holds)
    assert [metadata["failed"] for _, metadata in outputs if metadata["role"] == "withheld"] == [
        ["it arrives"]
    ]


def test_advice_replaces_premise_conditions(outputs):
    page.premise("The expert is lost.", {"it arrives": False}, advice="Raise γ.")
    assert outputs[0][1]["advice"] == "Raise γ."
    page.answers()
    assert get_texts(outputs, "premise") == ["**The expert is lost.** Raise γ."]
    assert get_texts(outputs, "answers")[0].strip() == "**The expert is lost.** Raise γ."


def test_link_text_is_kept(outputs):
    page.show(page.Table(["x"], [[1]]), "x", "Values.")
    page.say("[see the table](#tab-x), [](#tab-x), [Table 3](#tab-x), [](#eq-y)")
    expected = "[see the table](#tab-x), [Table 14.1](#tab-x), [Table 3](#tab-x), [Equation](#eq-y)"
    assert get_texts(outputs, "prose") == [expected]


@pytest.mark.parametrize("row", [[1], [1, 2, 3]])
def test_row_length_must_match_header(row):
    with pytest.raises(ValueError, match="must have 2 cells"):
        page.Table(["a", "b"], [[1, 2], row])
    assert page.Table(["a", "b"], zip([1], [2], strict=True))._repr_markdown_().endswith("| 1 | 2 |")


def test_repeated_show_keeps_number(outputs):
    for name in "a", "b", "a":
        page.show(page.Table(["x"], [[1]]), name, "After [](#tab-a).")
    assert [data["text/markdown"].split("**")[1] for data, _ in outputs] == [
        "Table 14.1.",
        "Table 14.2.",
        "Table 14.1.",
    ]
    assert "[Table 14.1](#tab-a)" in outputs[1][0]["text/markdown"]


def test_table_escapes_bars():
    row = page.Table(["x"], [[r"$\pi(a|s)$ or a|b, $\|w\|$, -1"]])._repr_markdown_().splitlines()[-1]
    assert row == r"| $\pi(a\vert s)$ or a\|b, $\Vert w\Vert $, −1 |"


def test_class_from_cell_is_listed_and_pyplot_figure_is_shown_once():
    sources = [
        "from hw_lib.display import page",
        "class MyRule:\n    def step(self, theta, g):\n        return theta + g\n\nx = 1",
        "page.source(MyRule)",
        "import matplotlib.pyplot as plt\nfigure, ax = plt.subplots()\npage.show(figure, 'mine', 'Mine.')",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    _, _, listing, plot = NotebookClient(notebook).execute().cells
    assert listing.outputs[0].data["text/markdown"].endswith("return theta + g\n```")
    assert sum("image/png" in output.data for output in plot.outputs) == 1


def test_new_part_clears_premises(outputs):
    page.premise("The set-up", False)
    page.new_part()
    page.premise("Another", True)
    page.answer("2: why?", "", "Therefore.")
    assert outputs[-1][0]["text/markdown"] == "**Answer to 2.** Therefore."
    page.answers()
    assert "The set-up failed" in outputs[-1][0]["text/markdown"]


@pytest.mark.parametrize(
    "text",
    ["$\theta_0$", "$\alpha$", "$\beta$", "$\frac12$", "$\rho$", "$\varphi$", "$\nabla J$", "$\nu_1$"],
)
def test_unescaped_tex_is_rejected(outputs, text):
    for call in (
        lambda: page.say(f"So {text} is small."),
        lambda: page.answer("1: why?", text),
        lambda: page.finding(text, True),
        lambda: page.show(page.Table(["x"], [[1]]), "x", text),
        lambda: page.show(page.Table(["x"], [[text]]), "x", "Values."),
    ):
        with pytest.raises(ValueError, match=r'control character.*write r"'):
            call()
    assert outputs == []


def test_raw_tex_and_line_breaks_are_kept(outputs):
    page.say(r"$\theta_0$ and $\alpha$.", "", "Costs,\ne.g. $u$ and\r\n\t$v$:\n$$\nu = 1$$")
    (text,) = get_texts(outputs, "prose")
    assert text.startswith(r"$\theta_0$ and $\alpha$. Costs,")
    assert text.endswith("$$\nu = 1$$")


def test_script_prints_figure_caption(capsys):
    page.show(Figure(), "empty", "Nothing yet.")
    assert re.fullmatch(r"\*\*Figure [\d.]+\*\* Nothing yet.\n", capsys.readouterr().out)


def test_check_claims_shows_notice_only_on_failure(outputs):
    page.check_claims({"J rises": np.True_})
    assert outputs == []
    page.check_claims({"J rises": False, "it is fast": True, "it is stable": np.False_})
    ((data, metadata),) = outputs
    assert metadata == {"role": "claim", "failed": ["J rises", "it is stable"]}
    phrases = "omits the paragraph above", "that J rises, nor that it is stable", "delete this check"
    assert all(phrase in data["text/markdown"] for phrase in phrases)
    page.premise("The expert", {"it arrives": False})
    page.check_claims({"J rises": True})
    assert outputs[-1][1] == {"role": "claim", "failed": ["it arrives"]}


def test_answers_without_rows_show_only_failed_premises(outputs):
    page.answers()
    page.premise("No expert.", False, "Raise γ.")
    page.answers()
    assert [text.strip() for text in get_texts(outputs, "answers")] == ["", "**No expert.** Raise γ."]


def test_template_string_raises_type_error_with_parameter(outputs):
    template = t"J = {1}"
    for parameter, call in [
        ("caption", lambda: page.show(Figure(), "x", template)),
        ("words", lambda: page.say("Fine.", template)),
        ("facts", lambda: page.finding("Fine.", True, template)),
        ("claim", lambda: page.answer("1", "Fine.", template)),
        ("advice", lambda: page.premise("Fine.", True, template)),
        ("a cell of rows", lambda: page.show(page.Table(["x"], [[template]]), "x", "Fine.")),
    ]:
        with pytest.raises(TypeError, match=f"^{parameter} must be a str.*not Template"):
            call()
    assert outputs == []


def get_cells(outputs, frame):
    page.show(frame, "frame", "Caption.")
    header, _, *rows = get_texts(outputs, "table")[-1].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in (header, *rows)]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (None, [["J"], ["7"], ["−8"]]),
        ([5, 20], [["", "J"], ["5", "7"], ["20", "−8"]]),
        (pd.RangeIndex(1, 3), [["", "J"], ["1", "7"], ["2", "−8"]]),
        (pd.RangeIndex(2, name="seed"), [["seed", "J"], ["0", "7"], ["1", "−8"]]),
        (
            pd.MultiIndex.from_product([["a"], [0.5, 2]], names=[0, "J"]),
            [["0", "J", "J"], ["a", "0.5", "7"], ["a", "2", "−8"]],
        ),
    ],
)
def test_dataframe_keeps_all_but_default_index(outputs, index, expected):
    assert get_cells(outputs, pd.DataFrame({"J": [7, -8]}, index=index)) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.99999, 0.999999, 1], ["0.99999", "0.999999", "1"]),
        ([4999.6, 5000], ["4,999.6", "5,000"]),
        ([999.99, 1000], ["999.99", "1,000"]),
        ([12345.6, 1 / 3, np.nan, -np.inf, -0.0], ["12,346", "0.3333", "–", "−inf", "0"]),
        (np.float32([0.1, 0.100001]), ["0.1", "0.100001"]),
        (pd.array([1, None], dtype="Int64"), ["1", "–"]),
        (["-1", True, (1, 2), "a_b"], ["-1", "True", "(1, 2)", "a_b"]),
    ],
)
def test_dataframe_number_format(outputs, values, expected):
    assert get_cells(outputs, pd.DataFrame({"x": values}))[1:] == [[text] for text in expected]


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=4))
def test_distinct_floats_print_distinctly(values):
    values = {*values, *(math.nextafter(value, 0) for value in values)}
    rows = format_dataframe(pd.DataFrame(list(values))).splitlines()[2:]
    assert len({float(row.strip("| ").replace(",", "").replace("−", "-")) for row in rows}) == len(values)


def test_figure_includes_label_and_outside_legend(outputs):
    figure = Figure((6.5, 2.1))
    axes = figure.subplots()
    axes.plot([0, 1], label="a long entry in the legend")
    axes.set_xlabel("iteration\nk")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    page.show(figure, "plot", "Caption.")
    pixels = np.array(Image.open(io.BytesIO(outputs[0][0]["image/png"])).convert("L"))
    assert all((edge == 255).all() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]))
    assert pixels.shape[1] / pixels.shape[0] != pytest.approx(6.5 / 2.1, abs=0.005)


def test_listing_omits_decorators_long_docstrings_and_linter_comments(outputs):
    @functools.lru_cache(
        maxsize=2,
    )
    def scale(x):  # fmt: skip
        """Return twice `x`.

        Parameters
        ----------
        x : float
        """
        unused = "# noqa"  # noqa: F841
        return 2 * x  # exact  # type: ignore

    page.source(scale)
    expected = [
        "def scale(x):",
        '    """Return twice `x`."""',
        '    unused = "# noqa"',
        "    return 2 * x  # exact",
    ]
    assert get_texts(outputs, "source")[0].splitlines()[1:-1] == expected


def test_method_listing_starts_with_class_line():
    assert get_source(Rprop.step).startswith("class Rprop:\n    def step(")
    assert get_source(gradient).startswith("def gradient(")
