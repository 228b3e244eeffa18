"""The position of content on the page."""

import io
from itertools import pairwise
from pathlib import Path

import pytest
from nbformat.v4 import new_notebook
from pypdf import PdfReader
from report_tools import (
    RIGHT_EDGE,
    TEXT_WIDTH,
    add_tags,
    build_text,
    export_pages,
    extract_text,
    get_image_sizes,
    get_text_positions,
    get_text_runs,
    make_code,
    make_display,
    make_markdown,
    make_png_base64,
    make_stream,
    normalize_text,
    read_pages,
)

from hw_report.pdf import build_pdf

PROSE = "Plain words that fill the page, line after line. " * 14


def make_sheet(number):
    answers = f"| The sheet asks | Answer | Where |\n|-|-|-|\n| Why? | Because {number}. | Here |"
    cells = [
        make_markdown(f"# Sheet {number}\nOpening."),
        make_display({"text/markdown": answers}, role="answers"),
    ]
    for n, height in enumerate([400, 220, 380, 390, 250, 400]):
        cells += [
            make_markdown(f"## Section {number}.{n}\n{PROSE}"),
            make_display(
                {"image/png": make_png_base64(650, height)}, role="figure", name=f"figure_{number}_{n}"
            ),
            make_display({"text/markdown": f"**Figure {number}.{n}.** Caption."}, role="caption"),
            make_display({"text/markdown": PROSE}),
            make_display(
                {"text/markdown": f"**Table {number}.{n}.**\n\n|Head|\n|-|\n" + "|row|\n" * 6}, role="table"
            ),
        ]
    return new_notebook(cells=cells, metadata={"title": "Two sheets", "authors": [{"name": "Ada"}]})


@pytest.fixture(scope="module")
def report():
    return read_pages(build_pdf({Path("a.ipynb"): make_sheet(1), Path("b.ipynb"): make_sheet(2)})[0])


def test_first_page_has_title_author_answers_and_contents(report):
    answers = [f"Sheet {n} The sheet asks Answer Where Why? Because {n}. Here" for n in (1, 2)]
    assert extract_text(report[:1]).startswith(
        normalize_text(f"Two sheets Ada {answers[0]} {answers[1]} Contents")
    )
    assert extract_text(report).count("Because") == 2
    page = max(n for n, page in enumerate(report, 1) if "Section2.5" in extract_text([page]))
    assert extract_text(report[:1]).split("Section2.5")[1].lstrip(".").startswith(f"{page}Sheet1Opening")


def test_figures_are_full_width_ordered_and_captioned(report):
    for page in report:
        assert [width for width, _ in get_image_sizes(page)] == [TEXT_WIDTH] * extract_text([page]).count(
            "Caption"
        )
    numbers = [part[:3] for part in extract_text(report).split("Figure")[1:]]
    assert numbers == [f"{number}.{n}" for number in (1, 2) for n in range(6)]


def test_tables_stay_whole_with_captions(report):
    for page in report:
        text = extract_text([page])
        assert text.count("Table") == text.count("Head" + "row" * 6)


def test_pages_have_no_gap_or_trailing_heading(report):
    for page, following in pairwise(report):
        if extract_text([following]).startswith("Sheet2"):  # each notebook starts a page
            continue
        _, (_, _, y, size), *_ = sorted(
            get_text_runs(page), key=lambda run: run[2]
        )  # the lowest is the page number
        assert y < 150
        assert size <= 10


def test_computed_prose_matches_markdown_layout():
    assert get_text_runs(export_pages(make_markdown(PROSE))[0]) == get_text_runs(
        export_pages(make_display({"text/markdown": PROSE}))[0]
    )


def test_content_stays_within_margins():
    columns = "".join(f"|long_heading_{n}" for n in range(12)) + "|§|\n" + "|-" * 13 + "|"
    terms = "+".join(f"x_{{{n}}}" for n in range(30))
    numbers = ", ".join(f"{n}.125" for n in range(32))
    report = export_pages(
        make_code("x=" + "f(a).b+" * 28 + "'§'"),
        make_stream("w" * 200 + "§"),
        make_markdown("w" * 200 + "**§**"),
        make_markdown(f"`{'w' * 200}`§"),
        make_markdown(columns),
        make_markdown(rf"Gains $[{numbers}, \text{{§}}]$ and $\left({numbers}, \text{{§}}\right)$"),
        make_markdown(rf"$$\theta = ({numbers}, {numbers}, \text{{§}})$$"),
        make_markdown(rf"$${terms} + {terms} \text{{§}}$$"),
        make_markdown(rf"$$\begin{{aligned}} a &= {terms} \text{{§}} \\ &= b \end{{aligned}} \tag{{1}}$$"),
        make_display({"image/png": make_png_base64(3000, 30)}),
        make_display({"image/png": make_png_base64(30, 3000)}),
    )
    assert extract_text(report).count("§") == 10
    for page in report:
        assert all(60 < x < RIGHT_EDGE for x in get_text_positions(page))
        assert all(width <= TEXT_WIDTH and height < 700 for width, height in get_image_sizes(page))


@pytest.mark.parametrize(("length", "lines"), [(110, 1), (200, 2)])
def test_code_wraps_beyond_110_characters(length, lines):
    (page,) = export_pages(make_code("w" * length))
    assert len({round(y) for text, _, y, _ in get_text_runs(page) if "w" in text}) == lines


@pytest.mark.parametrize("formula", [r"$$a \tag{1}$$", r"\begin{align} a &= b \tag{1} \\ c \end{align}"])
def test_equation_tags_are_right_aligned(formula):
    assert RIGHT_EDGE - 15 < max(get_text_positions(export_pages(make_markdown(formula))[0])) < RIGHT_EDGE


def test_rtl_text_is_right_aligned():
    (page,) = export_pages(make_markdown('<div dir="rtl">\n\nFirst שלב Last\n\n</div>\n\nAfter'))
    x = {text: x for text, x, _, _ in get_text_runs(page)}
    positions = get_text_positions(page)[1:-2]  # without the title, the last word and the page number
    assert min(positions) > 400
    assert x["After"] < 100


def test_long_table_repeats_header():
    report = export_pages(
        make_display({"text/markdown": "Caption\n\n|Head|\n|-|\n" + "|row|\n" * 90}, role="table")
    )
    assert [extract_text([page]).count("Head") for page in report] == [1, 1]
    assert extract_text(report).count("row") == 90


def test_title_comes_from_heading_or_file_name():
    assert extract_text(export_pages(make_markdown("# Heading\nWords"))) == "HeadingWords1"
    assert extract_text(export_pages(make_markdown("Words"))) == "sheetWords1"
    disagreeing = {
        Path(name): new_notebook(cells=[make_markdown("# One")], metadata={"title": name}) for name in "ab"
    }
    assert extract_text(read_pages(build_pdf(disagreeing)[0])).startswith("OneContents")


def test_only_sole_opening_heading_becomes_title():
    assert extract_text(export_pages(make_markdown("Names"), make_markdown("# Late"))) == "sheetNamesLate1"
    text = extract_text(export_pages(make_markdown("# Task 1\nfirst"), make_markdown("# Task 2\nsecond")))
    assert text == "sheetTask1firstTask2second1"  # one notebook has no table of contents


def make_title_cell(lines):
    return make_markdown(
        f"**Title page.** Fill in `Author: Your Name`.\n\n{lines}", metadata={"tags": ["title-page"]}
    )


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("- Author:\n- Author:\n- Course:\n- Date:", ""),
        (
            "- Author: Zoë, 12\n- Author: *B* $x$, 34\n- Course: RL\n- Date: 1 May",
            "RL Zoë, 12 *B* $x$, 34 1 May",
        ),
        ("Name: Ann\nMatrikelnummer: 12\n\nGroup 7\n- Date: May", "Name: Ann Matrikelnummer: 12 Group 7 May"),
        ("3. Semester\n- 2. Gruppe\n1. Author: Zoë\nDate: 14. Juli", "3. Semester 2. Gruppe Zoë 14. Juli"),
        ("date:1 May\r\n**Authors:**\r\n  * Zoë\r\nBo\r\n- Group: 7", "Zoë Bo Group: 7 1 May"),
    ],
)
def test_title_cell_fills_title_block(lines, expected):
    assert extract_text(
        export_pages(make_title_cell(lines), make_markdown("# Sheet\nWords"))
    ) == normalize_text(f"Sheet {expected} Words 1")


def test_title_cells_are_merged_and_overridden():
    first, second = (
        make_title_cell("- Author: Ada\n- Date: May"),
        make_title_cell("- Author: Ada\n- Author: Bo"),
    )
    notebooks = {
        Path("a.ipynb"): new_notebook(cells=[first]),
        Path("b.ipynb"): new_notebook(cells=[second], metadata={"title": "Both"}),
    }
    assert extract_text(read_pages(build_pdf(notebooks).pdf)) == "BothAdaBoMay1"
    assert extract_text(read_pages(build_pdf(notebooks, {"author": ["Cy"], "date": [""]}).pdf)) == "BothCy1"


def test_references_link_within_own_notebook():
    def make_notebook(number):
        caption = make_display({"text/markdown": '<a id="fig-x"></a>**Figure 1.** Caption'}, role="caption")
        figure = make_display({"image/png": make_png_base64(650, 800)}, role="figure", name=f"x{number}")
        equation = make_markdown('<a id="eq-x"></a>\n$$a$$\n\nSee [](#fig-x) and [](#eq-x).')
        return new_notebook(cells=[make_code(f"new_sheet({number})"), equation, figure, caption])

    reader = PdfReader(
        io.BytesIO(build_pdf({Path("a.ipynb"): make_notebook(9), Path("b.ipynb"): make_notebook(13)}).pdf)
    )
    text = extract_text(reader.pages)
    assert all(normalize_text(f"a ({n}.1) See Figure {n}.1 and ({n}.1).") in text for n in (9, 13))
    links = [link.get_object() for page in reader.pages for link in page.get("/Annots", [])]
    targets = [(reader.get_page_number(link["/Dest"][0].get_object()), link["/Dest"][3]) for link in links]
    assert len(set(targets)) == 4
    assert [extract_text([page]).count("Caption") for page in reader.pages] == [1, 1]
    assert [page for page, _ in dict.fromkeys(targets)] == [0, 0, 1, 1]


@pytest.mark.parametrize("gap", ["\n", "\n\n", '\n\n<a id="eq-a"></a>\n'])
def test_no_page_break_before_equation_or_within_short_function(gap):
    function = "def first():\n" + "    pass\n" * 9 + "    return last"
    cells = [make_markdown(f"Lead in{gap}$$\\sum^n_k z$$") for _ in range(60)] + [
        make_code(f"{function}\n\n" * 30)
    ]
    for page in export_pages(*cells):
        text = extract_text([page])
        assert text.count("Lead") == text.count("z")
        assert text.count("first") == text.count("last")


def test_long_output_is_complete():
    numbers, lines = str(list(range(20_000))), "\n".join(f"§{n}" for n in range(2_000))
    report = export_pages(make_stream(numbers), make_stream(lines))
    text = "".join(extract_text([page]).removesuffix(str(number)) for number, page in enumerate(report, 1))
    assert text == normalize_text(f"sheet {numbers} {lines}")


def test_many_figures_leave_no_gaps():
    cells = []
    for n in range(40):
        figure = make_display(
            {"image/png": make_png_base64(650, 200 + 37 * n % 190)}, role="figure", name=f"f{n}"
        )
        cells += [
            make_markdown(PROSE),
            figure,
            make_display({"text/markdown": f"§{n}§"}, role="caption"),
            make_markdown(PROSE),
        ]
    report = export_pages(*cells)
    assert extract_text(report).split("§")[1::2] == [str(n) for n in range(40)]
    assert all(sorted(y for _, _, y, _ in get_text_runs(page))[1] < 110 for page in report[:-2])


def make_failed_check(*tags):
    return add_tags(make_display({"text/markdown": "Notice"}, role="claim", failed=["J rises"]), *tags)


@pytest.mark.parametrize("tags", [["hide-input"], ["remove-cell"], ["hide-input", "remove-output"]])
def test_failed_claim_omits_only_markdown_cell_above(tags):
    text, warnings = build_text(
        add_tags(make_code("new_sheet(9)"), "hide-input"),
        make_markdown('Wrong, by [](#fig-missing). <a id="eq-a"></a>$$a$$'),
        make_failed_check(*tags),
        make_stream("Result"),
        make_failed_check(*tags),
        make_markdown('<a id="eq-b"></a>$$b$$'),
    )
    assert text == normalize_text("sheet Result b (9.1) 1")
    assert warnings == ["sheet.ipynb, cell 3, cell 5: a claim fails. It is not true that J rises."]


def test_summary_follows_first_heading():
    text, _ = build_text(
        make_markdown("```\n# comment\n```"),
        make_markdown("# Title\nIntroduction"),
        make_markdown("Body"),
        add_tags(make_markdown("True"), "summary"),
        add_tags(make_markdown("False"), "summary"),
        make_failed_check("summary", "hide-input"),
        add_tags(make_stream("Computed"), "summary"),
        make_markdown("Appendix"),
    )
    assert text == normalize_text("sheet # comment Title Introduction True Computed Body Appendix 1")
