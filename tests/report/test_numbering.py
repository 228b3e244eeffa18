import copy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from report_tools import add_tags, build_text, make_code, make_markdown, normalize_text

from hw_lib.display.output_metadata import CaptionLabels
from hw_report.excluded_cells import skip_appendix
from hw_report.numbering import renumber_notebook


def make_page_output(text, role="caption"):
    metadata = {"role": role, "format": 4}
    output = new_output("display_data", {"text/markdown": text}, metadata={"hw_report": metadata})
    return new_code_cell("show(...)", outputs=[output])


def make_sheet(*cells, first="new_sheet(9)"):
    cells = [new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    return new_notebook(cells=[new_code_cell(f"import hw_lib\n{first}"), *cells])


def get_texts(notebook):
    return [c.outputs[0].data["text/markdown"] if "outputs" in c else c.source for c in notebook.cells[1:]]


def test_insertion_shifts_later_numbers_and_references():
    notebook = make_sheet(
        "See [](#fig-old), [](#eq-old), [](#tab-new) and [](#eq-new).",
        '<a id="eq-old"></a>\n$$y = 2$$',
        make_page_output('<a id="fig-old"></a>**Figure 9.1.** Old.'),
    )
    renumber_notebook(notebook)
    assert (
        get_texts(notebook)[0]
        == "See [Figure 9.1](#fig-old), [(9.1)](#eq-old), [??](#tab-new) and [??](#eq-new)."
    )
    notebook.cells[2:2] = [
        make_page_output('<a id="fig-new"></a>**Figure 9.2.** New.'),
        new_markdown_cell('<a id="eq-new"></a>\n\n$$x = 1$$\n\nand $$y$$ and $$z \\tag{9.2}$$'),
        make_page_output('<a id="tab-new"></a>**Table 9.7.** By [Equation](#eq-old).\n\n| a |'),
    ]
    assert renumber_notebook(notebook) == []
    assert get_texts(notebook) == [
        "See [Figure 9.2](#fig-old), [(9.3)](#eq-old), [Table 9.1](#tab-new) and [(9.1)](#eq-new).",
        '<a id="fig-new"></a>**Figure 9.1.** New.',
        '<a id="eq-new"></a>\n\n$$x = 1 \\tag{9.1}$$\n\nand $$y$$ and $$z \\tag{9.2}$$',
        '<a id="tab-new"></a>**Table 9.1.** By [(9.3)](#eq-old).\n\n| a |',
        '<a id="eq-old"></a>\n$$y = 2 \\tag{9.3}$$',
        '<a id="fig-old"></a>**Figure 9.2.** Old.',
    ]
    again = copy.deepcopy(notebook)
    renumber_notebook(again)
    assert again == notebook


@pytest.mark.parametrize(
    ("typed", "numbered"),
    [
        (r'<a id="eq-x"></a>$$x \tag {}$$', r'<a id="eq-x"></a>$$x \tag {9.1}$$'),
        ('<a id="eq-x"></a>\n$$\nx % note\n$$', '<a id="eq-x"></a>\n$$\nx \\tag{9.1} % note\n$$'),
        ('<a id="eq-x"></a>$$5\\%\n% \\tag{2}\n$$', '<a id="eq-x"></a>$$5\\% \\tag{9.1}\n% \\tag{2}\n$$'),
        ('1. Step\n\n    <a id="eq-x"></a>$$x$$', '1. Step\n\n    <a id="eq-x"></a>$$x \\tag{9.1}$$'),
        ('<a id="fig-x"></a>\n**Figure.**  a', '<a id="fig-x"></a>\n**Figure 9.1.**  a'),
        ("<a id='eq-x'></a>\r\n$$\r\nx\r\n$$", "<a id='eq-x'></a>\r\n$$\r\nx \\tag{9.1}\r\n$$"),
        ('> <a id="eq-x"></a>\n> $$x$$', '> <a id="eq-x"></a>\n> $$x \\tag{9.1}$$'),
        (
            r'<a id="eq-x"></a>\begin{align}x\tag{}\\y\tag{*}\\z\tag{}\end{align}',
            r'<a id="eq-x"></a>\begin{align}x\tag{9.1}\\y\tag{*}\\z\tag{9.2}\end{align}',
        ),
        (
            r'<a id="eq-x"></a>\begin{equation}\begin{cases}x\end{cases}\end{equation}',
            r'<a id="eq-x"></a>\begin{equation}\begin{cases}x\end{cases} \tag{9.1}\end{equation}',
        ),
        ('<a id="fig-x"></a>My photo.', '<a id="fig-x"></a>**Figure 9.1.** My photo.'),
        ('<a id="tab-x"></a>\n\n| a |\n|--|', '<a id="tab-x"></a>**Table 9.1.** \n\n| a |\n|--|'),
        (r'<a id="eq-x"></a>$$x \tag*{A}$$', r'<a id="eq-x"></a>$$x \tag*{A}$$'),
    ],
)
def test_anchor_syntaxes_get_numbers(typed, numbered):
    notebook = make_sheet(typed)
    assert renumber_notebook(notebook) == []
    assert get_texts(notebook) == [numbered]


def test_code_comments_and_link_text_are_unchanged():
    cells = [
        "`$$x \\tag{1}$$` and `[](#fig-none)`\n```\n$$x \\tag{1}$$\n```\n<!-- $$x \\tag{1}$$ -->",
        '<a id="fig-x"></a>**Figure 9.1.** [the 32 seeds](#fig-x), [a heading](#Results)',
    ]
    notebook = make_sheet(*cells)
    assert renumber_notebook(notebook) == []
    assert get_texts(notebook) == cells


@pytest.mark.parametrize(
    ("edited", "label"),
    [
        (r'<a id="eq-x"></a>$$x \tag{Optimality}$$', "(Optimality)"),
        (r'<a id="eq-x"></a>$$x \tag*{A}$$', "A"),
        ('<a id="eq-x"></a>$$x$$', "(9.1)"),
        ("Deleted.", "??"),
    ],
)
def test_reference_follows_custom_tag(edited, label):
    notebook = make_sheet(
        r'<a id="eq-x"></a>$$x \tag{Bellman}$$', "[](#eq-x)", make_page_output("[Equation](#eq-x)", "prose")
    )
    assert renumber_notebook(notebook) == []
    assert get_texts(notebook)[1:] == ["[(Bellman)](#eq-x)"] * 2
    notebook.cells[1].source = edited
    renumber_notebook(notebook)
    assert get_texts(notebook)[1:] == [f"[{label}](#eq-x)"] * 2


@pytest.mark.parametrize(
    ("name", "typed", "label", "first"),
    [
        ("eq-x", r"$$x \tag{13.8}$$", "(13.8)", "9.1"),
        ("eq-x", r"$$x \tag{9.1}$$", "(9.1)", "9.2"),
        ("eq-x", r"$$x \tag{7}$$", "(7)", "9.1"),
        ("fig-x", "**Figure 13.1 of Sutton and Barto.**", "Figure 13.1", "9.1"),
        ("fig-x", "**Figure 9.1.** Mine", "Figure 9.1", "9.2"),
        ("fig-x", "*Fig. 3b*: mine", "Fig. 3b", "9.1"),
        ("fig-x", "\nFigure A.1: mine", "Figure A.1", "9.1"),
        ("tab-x", "**Table 2024 results**", "Table 2024", "9.1"),
    ],
)
def test_typed_number_is_kept_and_skipped(name, typed, label, first):
    typed = f'<a id="{name}"></a>{typed}'
    notebook = make_sheet(f'<a id="{name}-before"></a>$$y$$', typed, f"[](#{name})")
    for _ in range(2):
        assert renumber_notebook(notebook) == []
        assert first in get_texts(notebook)[0]
        assert get_texts(notebook)[1:] == [typed, f"[{label}](#{name})"]


def test_number_typed_over_generated_one_is_kept():
    notebook = make_sheet('<a id="eq-x"></a>$$x$$', "[](#eq-x)")
    renumber_notebook(notebook)
    notebook.cells[1].source = typed = r'<a id="eq-x"></a>$$x \tag{9.5}$$'
    assert renumber_notebook(notebook) == []
    assert get_texts(notebook) == [typed, "[(9.5)](#eq-x)"]


def test_wrong_typed_reference_is_kept_and_reported():
    typed = "[Figure 3](#fig-x) and [9.1](#fig-x)"
    computed = make_page_output(typed, "prose")
    computed.source = f"page.say('{typed}')"
    notebook = make_sheet(make_page_output('<a id="fig-x"></a>**Figure 9.1.** A'), typed, computed)
    problem = "a reference says Figure 3, but #fig-x is Figure 9.1. Write [](#fig-x)."
    assert renumber_notebook(notebook) == [f"cell 3: {problem}", f"cell 4: {problem}"]
    assert get_texts(notebook)[1:] == [typed, typed]


@pytest.mark.parametrize(
    ("target", "label"),
    [
        ('<a class="anchor" id="fig-a"></a>Mine', "Figure 9.1"),
        ("<a id='fig-a' class='anchor'></a>Mine", "Figure 9.1"),
        ('<a name="tab-a"></a>Mine', "Table 9.1"),
        (r'<a id="eq-a"></a>\begin{eqnarray}a &=& b\end{eqnarray}', "(9.1)"),
        (r'<a id="eq-a"></a>\begin{multline*}a \\ + b\end{multline*}', "(9.1)"),
    ],
)
def test_other_anchors_and_environments_are_numbered(target, label):
    name = re.search(r"\w+-a", target)[0]
    text, warnings = build_text(
        make_code("new_sheet(9)"), make_markdown(target), make_markdown(f"[](#{name})")
    )
    assert (text.count(normalize_text(label)), warnings) == (2, [])


@pytest.mark.parametrize(
    ("name", "target", "position"),
    [
        ("eq-a", '<a id="eq-a"></a>So: $$a$$', "directly before the $$"),
        ("fig-a", '<div id="fig-a">Mine</div>', "before the caption"),
    ],
)
def test_unnumbered_anchor_is_reported(name, target, position):
    problems = renumber_notebook(make_sheet(target, f"[](#{name}) [its words](#{name})"))
    assert problems == [f'cell 3: #{name} has no number. To give it one, put <a id="{name}"></a> {position}.']


def test_live_numbers_are_stable():
    live = CaptionLabels()
    live.start_sheet(9)
    assert live.resolve_references("[](#fig-b) [](#tab-c) [](#eq-d)") == (
        "[Figure](#fig-b) [Table](#tab-c) [Equation](#eq-d)"
    )
    assert "**Figure 9.1.**" in live.format_caption_label("Figure", "a")
    assert "**Figure 9.2.**" in live.format_caption_label("Figure", "b")
    live.start_sheet(9)
    assert "**Figure 9.2.**" in live.format_caption_label("Figure", "b")
    assert (
        live.resolve_references("[](#fig-a) [Figure 3](#fig-a)") == "[Figure 9.1](#fig-a) [Figure 3](#fig-a)"
    )
    live.start_sheet(13)
    assert "**Figure 13.1.**" in live.format_caption_label("Figure", "b")


@pytest.mark.parametrize(
    ("first", "label"),
    [
        ("page.new_sheet(number=9)", "(9.1)"),
        ("from hw_lib.display import page as p\np.new_sheet(9)", "(9.1)"),
        ("wb.new_sheet(1)", ""),
        ("homepage.new_sheet(1)", ""),
    ],
)
def test_only_page_new_sheet_enables_numbering(first, label):
    notebook = make_sheet('<a id="eq-x"></a>$$x$$', "[](#eq-x)", first=first)
    renumber_notebook(notebook)
    assert get_texts(notebook)[1] == f"[{label}](#eq-x)"


# Paragraphs in which § marks each position that asks for a number, and @ makes a name unique.
GENERATED = [
    '<a id="fig-@"></a>**Figure §.**  A caption',
    '<a id="tab-@"></a> **Table §.** By [(§)](#eq-first)',
    '<a id="eq-@"></a>\n$$\nx \\tag{§} % \\tag{4}\n$$',
    '> <a id="eq-@"></a>\r\n> $$x\\tag{§}$$',
    "- item\n\n    see [(§)](#eq-first)\n\nend",
]
USER_TEXTS = [
    r"$$a \tag{1}$$ $$b \tag{*}$$ $$c \tag{9.2}$$ $$d \tag{}$$",
    r'<a id="eq-@"></a>$$a \tag{Bellman}$$',
    'Code:\n\n    <a id="eq-@"></a>$$x$$ [](#eq-first)',
    '````\n```\n<a id="fig-@"></a>[1](#eq-first)\n````',
    "~~~\n[1](#eq-first)\n~~~",
    '`[](#eq-first)` ``a ` <a id="fig-@"></a>`` <code>[](#eq-first)</code> <!-- [](#eq-first)\n\n-->',
    r"[its words](#eq-first) [Figure](#eq-first) [gone](#fig-gone) \[1](#eq-first)",
    '<div id="fig-@">Mine</div>\n\n[Figure 2](#fig-@)',
    '<a id="fig-@"></a>**Figure 9.2 of the book** [Figure 77](#fig-@)',
    r'<a id="eq-@"></a>$$a \tag{9.3}$$',
    "**Figure 4.** Table 9.1 and (9.3) cost $5",
]
WORDS = st.text("ab1 \t\n$\\{}[]()*#%θ\u2028", max_size=20).map("Words {}".format)


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from(GENERATED + USER_TEXTS) | WORDS, max_size=5), max_size=4))
def test_numbering_changes_only_generated_numbers(cells):
    templates = [r'<a id="eq-first"></a>$$x \tag{§}$$']
    for n, parts in enumerate(cells):
        templates.append("\n\n".join(part.replace("@", f"{n}-{m}") for m, part in enumerate(parts)))
    notebook = make_sheet(*[template.replace("§", "?") for template in templates])
    renumber_notebook(notebook)
    for template, saved in zip(templates, get_texts(notebook), strict=True):
        assert re.fullmatch(re.escape(template).replace("§", r"9\.\d+"), saved)


FRAGMENTS = [
    '<a id="eq-a"></a>',
    '<a id="fig-b"></a>',
    "[](#eq-a)",
    "[1](#fig-b)",
    "$$",
    "x",
    r"\tag{}",
    r"\tag{*}",
]
FRAGMENTS += [
    "%",
    "\\",
    "\n",
    "\n\n",
    "    ",
    "`",
    "```",
    "> ",
    "- ",
    "**Figure 2.**",
    "{",
    "}",
    r"\tag{9.1}",
]


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join), max_size=3))
def test_numbering_is_idempotent(cells):
    notebook = make_sheet(*cells)
    renumber_notebook(notebook)
    once = get_texts(notebook)
    renumber_notebook(notebook)
    assert get_texts(notebook) == once


def test_duplicate_and_dangling_names_are_reported():
    notebook = make_sheet(*['<a id="eq-x"></a>$$x$$'] * 2, "[](#fig-gone) [Figure 9.1](#fig-gone)")
    assert renumber_notebook(notebook) == [
        "cell 3: (9.1) and (9.2) are both named eq-x. Rename one.",
        "cell 4: a reference points to #fig-gone, but nothing has that name.",
    ]
    assert get_texts(notebook)[2] == "[??](#fig-gone) [??](#fig-gone)"


def test_numbers_have_no_prefix_without_sheet():
    notebook = make_sheet(make_page_output('<a id="fig-x"></a>**Figure 3.** A'), "[](#fig-x)", first="")
    renumber_notebook(notebook)
    assert get_texts(notebook) == ['<a id="fig-x"></a>**Figure 1.** A', "[Figure 1](#fig-x)"]


def test_foreign_and_format_1_notebooks_are_unchanged():
    cells = '<a id="eq-1"></a>$$x \\tag{2.5}$$ [](#eq-2)', make_page_output("**Figure 9.4.** As in (9.7).")
    notebook = make_sheet(*cells, first="# new_sheet(9)")
    before = copy.deepcopy(notebook)
    assert renumber_notebook(notebook) == []
    assert notebook == before


def make_figure(name, *tags):
    return add_tags(make_page_output(f'<a id="fig-{name}"></a>**Figure 9.1.** Caption {name}.'), *tags)


@pytest.mark.parametrize("tag", ["remove-cell", "remove-output", "screen-only"])
def test_omitted_figure_leaves_no_gap_and_its_reference_is_reported(tag):
    cells = make_figure("a"), make_figure("b", tag), make_figure("c"), make_markdown("[](#fig-b) [](#fig-c)")
    text, warnings = build_text(make_code("new_sheet(9)"), *cells)
    assert re.findall(r"(Figure[\d.]+)Caption(\w)", text) == [("Figure9.1.", "a"), ("Figure9.2.", "c")]
    assert text.endswith("??Figure9.21")
    problem = f"a reference points to #fig-b in cell 3, which is not printed: it is tagged {tag}."
    assert warnings == [f"sheet.ipynb, cell 5: {problem}"]


def test_number_is_regenerated_when_cell_is_printed_again():
    notebook = make_sheet('<a id="eq-a"></a>$$a$$', '<a id="eq-b"></a>$$b$$', "[](#eq-a) [](#eq-b)")
    add_tags(notebook.cells[1], "remove-cell")
    renumber_notebook(notebook)
    assert get_texts(notebook)[2] == "[??](#eq-a) [(9.1)](#eq-b)"
    add_tags(notebook.cells[1])
    assert renumber_notebook(notebook) == []
    assert get_texts(notebook)[2] == "[(9.1)](#eq-a) [(9.2)](#eq-b)"


@pytest.mark.parametrize("cell", [make_figure("x"), make_code('page.show(plot(a, "b"), "x", "Caption.")')])
def test_reference_to_skipped_appendix_names_cause(cell):
    notebook = make_sheet("[](#fig-x)", add_tags(copy.deepcopy(cell), "appendix"))
    skip_appendix(notebook)
    problem = "a reference points to #fig-x in cell 3, which is not printed: --short omits the appendix."
    assert renumber_notebook(notebook) == [f"cell 2: {problem}"]


def test_reference_to_label_without_tag_is_reported():
    equations = r"$$a \label{bare}$$ $$b \label{tagged} \tag{7}$$"
    text, warnings = build_text(make_markdown(equations), make_markdown(r"\eqref{bare} $\eqref{tagged}$"))
    assert text.endswith("(???)(7)1")
    problem = r"a reference to {bare} has no number: no equation has both that \label and a \tag."
    assert warnings == [f"sheet.ipynb, cell 2: {problem}"]
