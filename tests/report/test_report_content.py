"""The PDF shows what JupyterLab shows, marks what it cannot print, and fails on invalid content."""

import json
import re
import shutil
import string
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat.v4 import new_output, new_raw_cell
from report_tools import (
    build_text,
    export_pages,
    extract_text,
    get_image_sizes,
    make_code,
    make_display,
    make_markdown,
    make_png,
    make_png_base64,
    make_stream,
    normalize_text,
    read_pages,
    save_notebook,
)
from traitlets.config import Config

from hw_lib.display.tables import format_dataframe
from hw_report import ReportError
from hw_report.blocks import WIDGET_STATE
from hw_report.exporter import ReportExporter
from hw_report.pdf import FONT_DIRECTORY
from hw_report.stored_format import WIDGET_VIEW, hash_source

GREEK = "θ, η̄, ≤, ü, ß"
MARKUP = "# @ $ < * ``` #panic() ] \\ // --"
DATA = ["2*3*4", "__init__", "<lambda>", "$5 or $6", "a\tb", "x\ny", "a|b", "`c`", "[d](e)", "&amp;", "~~f~~"]
DATA += [
    r"\alpha \(x\) \\",
    r"\eqref{x}",
    "-1",
    "[](#fig-x)",
    "https://a.org/_b_",
    "<!-- g -->",
    "π*",
    MARKUP,
]
CASES = {
    "spaced formula": (make_markdown("$ x^2 $"), "x2"),
    "parentheses": (make_markdown(r"\\(\alpha\\) \(b\)"), "α (b)"),
    "brackets": (make_markdown(r"\\[\beta\\]"), "β"),
    "prices": (make_markdown(r"\$5 and \\$6"), "$5 and $6"),
    "empty formula": (make_markdown("a\n$$$$\n*b* c\n$$$$\nd $x^2$ $$ $$ e"), "a b c d x2 e"),
    "unclosed display formula": (make_markdown("a $$ *b* c $x^2$"), "a $$ b c x2"),
    "literal DataFrame": (
        make_display({"text/markdown": format_dataframe(pd.DataFrame({"$a$_": DATA}, index=DATA))}),
        "$a$_" + "".join(text * 2 for text in DATA),
    ),
    "lone dollar": (make_markdown("$5\n\n$6"), "$5 $6"),
    "dollars in code": (make_markdown("`$a` `$b`\n\n    $c$\n\n```\n$d$\n```"), "$a $b $c$ $d$"),
    "stars in formulas": (make_markdown("$a*b$ $c*d$"), "a∗b c∗d"),
    "align": (
        make_markdown(r"\begin{align} a &= b \tag{1}\label{x} \\ c &= d \tag{2} \end{align}"),
        "a=b(1) c=d(2)",
    ),
    "reference": (make_markdown(r"\eqref{x}"), "(1)"),
    "tagged aligned": (
        make_markdown(r"$$\begin{aligned} a &= b \\ &= c \end{aligned} \tag{9.3}$$"),
        "a=b =c (9.3)",
    ),
    "definitions": (make_markdown(r"$\newcommand{\R}[1]{\gamma #1} \DeclareMathOperator*{\am}{argmax}$"), ""),
    "macros of an earlier cell": (make_markdown(r"$\R{z} \am_a$"), "γz argmax a"),
    "plain TeX": (make_markdown(r"${1 \over N} {\rm d} 5\%$"), "1N d 5%"),
    "renamed symbols": (make_markdown(r"$A \cap B \otimes \text{sect}$"), "A∩B⊗sect"),
    "fences": (make_markdown(r"$\left\|a\right\| \big\{b\big\} \left[0,1\right)$"), "‖a‖ {b} [0,1)"),
    "underset": (make_markdown(r"$\underset{a}{\max} \operatorname{Var}$"), "max a Var"),
    "Greek in prose": (make_markdown(GREEK), GREEK),
    "Greek in code": (make_code(f"# {GREEK}"), f"# {GREEK}"),
    "Greek printed": (make_stream(GREEK), GREEK),
    "list with no blank line": (make_markdown("Steps:\n- one\n- two"), "Steps: • one • two"),
    "table": (make_markdown("| a | b |\n|-|-|\n| $5 | # @ < * ``` |\n| $6 | 7 |"), "a b $5 # @ < * ``` $6 7"),
    "formula with bars in a table": (make_markdown("| a |\n|-|\n| $|x|$ |"), "a |x|"),
    "DataFrame": (
        make_display({"text/html": pd.DataFrame({"c": [MARKUP, "$"]}).to_html()}),
        f"c 0 {MARKUP} 1 $",
    ),
    "colours in a table": (make_display({"text/html": "<table><tr><td>\x1b[31mred\x1b[0m</table>"}), "red"),
    "markup printed": (make_stream(f"\x1b[1;31m{MARKUP}\x1b[0m"), MARKUP),
    "progress bar": (make_stream("  0%", "\r 50%", "\r100%\n"), "100%"),
    "backspaces": (make_stream("1/2 ab\b\bc\n", "old\b\b\b\rnew"), "1/2 c new"),
    "accent in words": (make_markdown(r"$\text{\"a}$"), "ä"),
    "a very long line": (make_stream("--=" * 400), "--=" * 400),
    "HTML in Markdown": (
        make_markdown("<b>a</b><br>b<!-- c --> <table><tr><td>$d$</td></tr></table>"),
        "a b d",
    ),
    "links": (
        make_markdown('<a id="here"></a>[a](#nowhere) [b](#here) [c](https://example.org) [d](e.py)'),
        "a b c d",
    ),
    "table under a line of text": (
        make_markdown("Results:\n| a | b |\n|--|:-:|\n| 1 | 2 |"),
        "Results: a b 1 2",
    ),
    "table under a quoted line": (make_markdown("> Results:\n> a | b\n> --|--\n> 1 | 2"), "Results: a b 1 2"),
    "row of dashes": (make_markdown("|a|b|\n|-|-|\n|1|2|\n|-|-|"), "a b 1 2 - -"),
    "table in code": (make_markdown("```\nx\n|a|\n|-|\n```"), "x |a| |-|"),
    "formula in a quote": (make_markdown("> $$\n> a\n> = b\n> $$"), "a=b"),
    "sign at the start of a line": (make_markdown("$$a\n> b$$"), "a>b"),
    "main": (make_markdown("one <main>two</main> three"), "one two three"),
    "stray tags": (make_markdown("a <head>b <kbd>c <textarea>d</textarea> <button>e</button>"), "a b c d e"),
    "formula in a DataFrame": (
        make_display({"text/html": pd.DataFrame({r"$\alpha<1$": [2]}).to_html()}),
        "α<1 0 2",
    ),
    "dollars in a DataFrame": (
        make_display({"text/html": pd.DataFrame({"c": ["$#$"]}).to_html()}),
        "c 0 $#$",
    ),
    "unusual units": (make_markdown(r"$a \hspace{2pc} b \hspace{3mm} c$"), "abc"),
    "rows in an equation": (make_markdown(r"\begin{equation} a \\ b \end{equation}"), "a b"),
    "text beside an unknown type": (make_display({"application/x-own+json": {}, "text/plain": "'a'"}), "'a'"),
    "screen only": (make_code("explore()", metadata={"tags": ["screen-only"]}, execution_count=None), ""),
    "quote": (make_display({"text/markdown": "> **Does not hold:** $x$"}), "Does not hold: x"),
    "LaTeX output": (make_display({"text/latex": r"$\displaystyle \pi$", "text/plain": "pi"}), "π"),
    "raw cell": (new_raw_cell("*raw*"), "*raw*"),
    "stored error": (
        make_code("", outputs=[new_output("error", traceback=["\x1b[31mKeyError"])]),
        "KeyError",
    ),
    "removed cell": (make_markdown("gone", metadata={"tags": ["remove-cell"]}), ""),
}


@pytest.fixture(scope="module")
def texts():
    report = export_pages(
        *[each for cell, _ in CASES.values() for each in (make_markdown("§"), cell)], make_markdown("§")
    )
    body = "".join(extract_text([page]).removesuffix(str(number)) for number, page in enumerate(report, 1))
    return dict(zip(CASES, body.split("§")[1:-1], strict=True))


@pytest.mark.parametrize("case", CASES)
def test_pdf_matches_jupyterlab(texts, case):
    assert texts[case] == normalize_text(CASES[case][1])


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(string.punctuation + "ab1 θü≤", min_size=1, max_size=25), min_size=5, max_size=5))
def test_arbitrary_text_is_preserved(lines):
    def escape_text(text):
        return "".join(f"&#{ord(character)};" for character in text)

    prose, cell, source, output, author = (f"§{line}§" for line in lines)
    table = make_markdown(format_dataframe(pd.DataFrame(columns=[cell])))
    cells = make_markdown(escape_text(prose)), table, make_code(source), make_stream(output)
    text = extract_text(export_pages(*cells, authors=[{"name": author}]))
    assert text == normalize_text(f"sheet {author} {prose} {cell} {source} {output} 1")


def test_attached_linked_and_stored_images_are_shown(tmp_path):
    (tmp_path / "my pictures").mkdir()
    (tmp_path / "my pictures/ü.png").write_bytes(make_png(50, 20))
    (page,) = export_pages(
        make_markdown(
            "![](attachment:a%20b.png)", attachments={"a b.png": {"image/png": make_png_base64(40, 20)}}
        ),
        make_markdown('![](my%20pictures/ü.png) <img src="my pictures/ü.png" width="200">'),
        make_markdown(f"![](data:image/png;base64,{make_png_base64(60, 20)})"),
        make_display(
            {"image/png": make_png_base64(70, 20), WIDGET_VIEW: {"model_id": "a"}, "text/plain": "VBox()"}
        ),
        directory=tmp_path,
    )
    assert get_image_sizes(page) == [(40, 20), (50, 20), (150, 60), (60, 20), (70, 20)]
    assert extract_text([page]) == "sheet1"


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (make_markdown(r"$\nosuchmacro x$"), r"unknown or misplaced macro \\nosuchmacro"),
        (make_markdown(r"$$\frac{a}{b$$"), "cannot set the formula"),
        (make_markdown("![](nowhere.png)"), "nowhere.png is missing"),
        (make_markdown("![](attachment:lost.png)"), "lost.png is missing"),
        (make_markdown(r"\begin{align} a &= \nosuchmacro \end{align}"), r"macro \\nosuchmacro\. Correct it"),
        (make_display({"image/png": make_png_base64()}, role="figure", name="../up"), "name"),
        (
            make_display({"image/png": make_png_base64()}, role="figure", name="First"),
            "taken by sheet.ipynb, cell 1",
        ),
    ],
)
def test_error_names_notebook_cell_and_cause(cell, cause):
    with pytest.raises(ReportError) as raised:
        export_pages(
            make_display({"image/png": make_png_base64()}, role="figure", name="first"),
            cell,
            make_markdown("Fine."),
        )
    lines = str(raised.value).splitlines()
    assert re.match(rf"sheet\.ipynb, cell 2: .*{cause}", " ".join(lines))
    assert max(map(len, lines)) <= 80  # the error page of the File menu does not wrap them


def make_widget(name, module="controls", **state):
    return {"model_name": f"{name}Model", "model_module": f"@jupyter-widgets/{module}", "state": state}


FOREIGN = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><foreignObject/></svg>'
UNPRINTABLE = {
    "web image https://example.org/a.png": make_markdown("before ![](https://example.org/a.png) after"),
    "<video>": make_markdown('before <VIDEO controls><source src="a.mp4">No video here.</VIDEO> after'),
    "<iframe>": make_display({"text/html": 'before <iframe src="a.html"></iframe> after'}),
    "<embed>": make_markdown('before <embed src="a.pdf"> after'),
    r"$a \kern 1em b$": make_markdown(r"before $a \kern 1em b$ after"),
    r"$\^{v}$": make_markdown(r"before $\^{v}$ after"),
    "direction of this text": make_markdown('<p dir="rtl">before after</p>'),
    "Mermaid": make_markdown("before\n```mermaid\ngraph TD\n```\nafter"),
    "unknown image format": make_display({"image/png": "bm8gcGljdHVyZQ=="}),
    "JavaScript draws": make_display({"text/html": "<div></div><script>draw()</script>"}),
    "application/javascript": make_display(
        {"application/javascript": "f()", "text/plain": "<Javascript object>"}
    ),
    "plotly": make_display({"application/vnd.plotly.v1+json": {}}),
    "vnd.colab": make_display({"application/vnd.colab-display-data+json": {"pip_warning": {}}}),
    "inside an SVG": make_display({"image/svg+xml": FOREIGN}),
    "state was not saved": make_display(
        {WIDGET_VIEW: {"model_id": "lost"}, "text/plain": "interactive(children="}
    ),
    "widget Map": make_display({WIDGET_VIEW: {"model_id": "map"}}),
}


def test_unprintable_content_gets_box_and_warning():
    cells = [each for cell in UNPRINTABLE.values() for each in (make_markdown("§"), cell)]
    text, warnings = build_text(
        *cells, widgets={WIDGET_STATE: {"state": {"map": make_widget("Map", "other")}}}
    )
    for n, (cause, section, warning) in enumerate(
        zip(UNPRINTABLE, text.split("§")[1:], warnings, strict=True)
    ):
        assert warning.startswith(f"sheet.ipynb, cell {2 * n + 2}: not printed: ")
        assert cause in warning
        assert "Notprinted:" in section
        assert normalize_text(cause) in section
    assert text.count("before") == text.count("after") == 8
    assert "interactive" not in text


def test_missing_glyph_is_replaced_and_reported():
    unassigned = "\u0378"  # Unicode has not assigned it
    cells = make_markdown(f"a{unassigned}😀"), make_markdown("fine"), make_code(f"# {unassigned * 300}")
    text, (warning,) = build_text(*cells, authors=[f"Zoë {unassigned}"])[0], build_text(*cells)[1]
    assert all(part in text for part in ("Zoë☒", "a☒😀", "#" + "☒" * 300, "U+0378"))
    assert warning.startswith("sheet.ipynb, cell 1, cell 3: ")
    assert f"{unassigned}. Install a font" in warning


@pytest.mark.skipif(sys.platform != "linux", reason="installs a font in the way of Linux")
def test_system_fonts_are_used(tmp_path, monkeypatch):
    rare = "\ue291"  # of matplotlib's fonts, only STIX has it
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><dir>{tmp_path}</dir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    assert build_text(make_markdown(rare))[0].startswith("sheet☒")
    for font in FONT_DIRECTORY.glob("STIX*.ttf"):
        shutil.copy(font, tmp_path)
    assert build_text(make_markdown(rare)) == (f"sheet{rare}1", [])


@pytest.mark.parametrize("editor", ["JupyterLab", "Colab"])
def test_widgets_show_values(editor):
    models = {
        "label": make_widget("Label", value="Why?"),
        "text": make_widget("Textarea", value="Less variance.", description=""),
        "radio": make_widget("RadioButtons", _options_labels=["biased", "fair"], index=1),
        "many": make_widget(
            "SelectMultiple", _options_labels=["a", "b", "c"], index=[0, 2], description="Use"
        ),
        "bar": make_widget("HTML", value="100% 40/40 [00:02&lt;00:00]"),
        "secret": make_widget("Password", value="hidden"),
    }
    models["box"] = make_widget("VBox", children=[f"IPY_MODEL_{name}" for name in models])
    saved = models if editor == "Colab" else {"state": models}
    cell = make_display({WIDGET_VIEW: {"model_id": "box"}, "text/plain": "0%"})
    expected = "sheet Why? Less variance. fair Use a, c 100% 40/40 [00:02<00:00] 1"
    assert build_text(cell, widgets={WIDGET_STATE: saved}) == (normalize_text(expected), [])


def test_stored_widget_repr_gets_box():
    text, _ = build_text(make_display({"text/plain": "interactive(children=(IntSlider(value=3"}))
    assert text.startswith("sheetNotprinted:awidget")


def test_tabs_keep_titles():
    models = {name: make_widget("Label", value=name) for name in ("one", "two")}
    models["tabs"] = make_widget(
        "Tab", children=["IPY_MODEL_one", "IPY_MODEL_two"], titles=["First", "Second"]
    )
    cell = make_display({WIDGET_VIEW: {"model_id": "tabs"}})
    assert build_text(cell, widgets={WIDGET_STATE: models}) == ("sheetFirstoneSecondtwo1", [])


def test_comment_cell_need_not_run():
    assert build_text(make_code("x = 1"), make_code("# later\n\n  # maybe", execution_count=None))[1] == []


def test_out_of_order_execution_is_reported():
    def build_with_counts(*counts, tags=()):
        cells = [make_code("x", execution_count=count) for count in counts]
        cells[0].metadata.tags = list(tags)
        return build_text(*cells)

    text, (warning,) = build_with_counts(1, 7, 3)
    assert text.startswith(
        normalize_text("sheet May be out of date: cells were edited or run after the outputs")
    )
    assert "below them: [7] “x”." in warning
    assert "out of date" in warning
    assert (
        build_with_counts(1, 7, 8)[1]
        == build_with_counts(9, 2, tags=["screen-only"])[1]
        == build_with_counts(9, 2, tags=["skip-execution"])[1]
        == []
    )


def test_unexecuted_cells_are_reported():
    running, waiting = make_stream("so far"), make_code("plot()", execution_count=None)
    running.update(source="learn()", execution_count=None)
    text, (warning,) = build_text(
        make_markdown("# Title"), make_code("x = 1"), running, waiting, make_code("b", execution_count=None)
    )
    words = "Title Not printed: the results of cells that have not run: [ ] “plot()”, [ ] “b”."
    assert text.startswith(normalize_text(words))
    assert "have not run" in warning
    assert build_text(waiting, running)[1] == []  # Colab saves no counts
    (warning,) = build_text(make_code("x = 1"), waiting, running)[1]
    assert "have not run: [ ] “plot()”." in warning


def make_result_cell(count, *history):
    """Return a cell with a table, made after the sources in `history` ran. The last is its own."""
    cell = make_display({"text/markdown": "A table."}, role="table", ran=" ".join(map(hash_source, history)))
    cell.update(source=history[-1], execution_count=count)
    return cell


@pytest.mark.parametrize(
    ("counts", "history", "is_stale"),
    [
        ([1, 2], "a b show", False),
        ([1, 3], "a deleted b show", True),
        ([2, 3], "deleted a b show", True),
        ([1, 3], "a b b show", False),
        ([5, 6], "a deleted b show a b show", False),
        ([4, 6], "a b show a deleted b show", True),
    ],
)
def test_deleted_cell_marks_outputs_stale(counts, history, is_stale):
    cells = [make_code(source, execution_count=count) for source, count in zip("ab", counts, strict=True)]
    last = len(history.split())
    text, warnings = build_text(*cells, make_result_cell(last, *history.split()))
    assert ("Maybeoutofdate" in text) == is_stale
    assert [f"[{last}] “show”" in warning for warning in warnings] == [True] * is_stale


def test_cell_removed_by_nbconvert_is_not_stale(tmp_path):
    path = save_notebook(
        tmp_path / "a.ipynb", make_code("a", metadata={"tags": ["tutor"]}), make_result_cell(2, "a", "show")
    )
    pdf, _ = ReportExporter(config=Config({"TagRemovePreprocessor": REMOVE})).from_filename(str(path))
    assert extract_text(read_pages(pdf)) == "aAtable.1"


def test_long_url_in_box_breaks_no_other_word():
    for length in range(9, 14):
        (page,) = export_pages(make_markdown(f"![](https://example.org/{'a-long-name/' * length}plot.png)"))
        assert "Save it beside the notebook, and link that file" in " ".join(page.extract_text().split())


def test_failed_findings_and_numbering_problems_are_listed():
    failed = make_display(
        {"text/markdown": "> Does not hold."}, role="prose", failed=["J rises", "it balances"]
    )
    text, warnings = build_text(make_code("new_sheet(9)"), failed, make_markdown("[](#fig-gone)"))
    assert warnings[:2] == [
        "sheet.ipynb, cell 2: a finding fails. It is not true that J rises.",
        "sheet.ipynb, cell 2: a finding fails. It is not true that it balances.",
    ]
    assert warnings[2].startswith("sheet.ipynb, cell 3: a reference points to #fig-gone")
    assert "Doesnothold" in text


def test_premise_advice_is_listed():
    advice = "Try alpha=0.003,\n lam=0.95."
    premise = make_display(
        {"text/markdown": "No expert."}, role="premise", failed=["it arrives"], advice=advice
    )
    assert build_text(premise)[1] == [
        "sheet.ipynb, cell 1: a premise fails. It is not true that it arrives. Try alpha=0.003, lam=0.95."
    ]


TAGGED = [
    make_code("solution", outputs=make_stream("result").outputs, metadata={"tags": ["secret"]}),
    make_code("shown", outputs=make_stream("log").outputs, metadata={"tags": ["noisy"]}),
    make_markdown("remark", metadata={"tags": ["tutor"]}),
]
REMOVE = {
    "remove_input_tags": ["secret"],
    "remove_all_outputs_tags": ["noisy"],
    "remove_cell_tags": ["tutor"],
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "solution result shown log remark"),
        ({"TemplateExporter": {"exclude_input": True}}, "result log remark"),
        ({"TemplateExporter": {"exclude_output": True, "exclude_markdown": True}}, "solution shown"),
        ({"TagRemovePreprocessor": REMOVE}, "result shown"),
    ],
)
def test_nbconvert_exclusion_options_apply(tmp_path, options, expected):
    pdf, _ = ReportExporter(config=Config(options)).from_filename(
        str(save_notebook(tmp_path / "a.ipynb", *TAGGED))
    )
    assert extract_text(read_pages(pdf)) == normalize_text(f"a {expected} 1")


def test_notebooks_of_other_editors_build(tmp_path):
    path = save_notebook(
        tmp_path / "a.ipynb",
        make_markdown("# Title\r\n$$a\r\n+ b$$\r\n\r\n- item"),
        make_stream("one\r\ntwo\r\n"),
    )
    notebook = json.loads(path.read_text())
    notebook["nbformat_minor"] = 0
    notebook["metadata"] = {"colab": {}, "vscode": {}, "kernelspec": {"name": "other"}, "authors": ["Zoë"]}
    notebook["cells"][1]["outputs"][0]["metadata"] = {"tags": []}
    path.write_text(json.dumps(notebook, indent=1), encoding="utf-8-sig", newline="\r\n")
    pdf, resources = ReportExporter().from_filename(str(path))
    assert resources["output_extension"] == ".pdf"
    assert extract_text(read_pages(pdf)) == normalize_text("Title Zoë a+b • item one two 1")


@pytest.mark.parametrize(
    "content",
    [
        "",
        "print(1)",
        "[]",
        "{}",
        '{"nbformat": 4}',
        '{"nbformat": 4, "metadata": {}, "cells": [{"metadata": {}}]}',
    ],
)
def test_invalid_notebook_file_is_named(tmp_path, content):
    (tmp_path / "a.ipynb").write_text(content)
    with pytest.raises(ReportError, match=r"(?s)a\.ipynb.*notebook"):
        ReportExporter().from_filename(str(tmp_path / "a.ipynb"))
