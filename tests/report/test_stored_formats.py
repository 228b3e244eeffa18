"""Notebooks in the formats 1 to 4, as releases 1.0 to 4.0 stored them, with small images as figures."""

import re
from pathlib import Path

import pytest
from nbformat.v4 import new_output
from report_tools import extract_text, get_image_sizes, make_markdown, normalize_text, read_pages

from hw_report.cells import get_tags, read_notebook
from hw_report.excluded_cells import SKIPPED_APPENDIX_TAG, skip_appendix
from hw_report.lab import store_explorer_images
from hw_report.numbering import renumber_notebook
from hw_report.pdf import build_pdf

ADDED = '<a id="eq-mine"></a>$$m = 1$$\n\n<a id="fig-mine"></a>Mine, as [](#eq-mine) and [](#fig-mine) say.'
CAPTION = r"\*\*((?:Figure|Table) [\d.]+)\*\* (\w+)"


def load_notebook(release):
    path = Path(__file__).with_name(f"stored_by_{release}.json")
    return path, read_notebook(path)


def get_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def join_markdown(notebook):
    texts = []
    for cell in notebook.cells:
        texts += [cell.source] if cell.cell_type == "markdown" else []
        texts += [output.get("data", {}).get("text/markdown", "") for output in cell.get("outputs", [])]
    return "\n\n".join(texts)


def assert_references_match(text):
    labels = dict(re.findall(r'<a id="([\w-]+)"></a>\*\*(\w+ [\d.]+)\.', text))
    for name, number in re.findall(r'(?s)<a id="(eq-[\w-]+)"></a>.*?\\tag\{(.*?)\}', text):
        labels[name] = f"({number})"
    references = re.findall(r"\[([^][]*)\]\(#([\w-]+)\)", text)
    assert len(references) >= 3
    assert references == [(labels[name], name) for _, name in references]


@pytest.mark.parametrize("release", ["1.0", "2.1", "3.0", "4.0"])
def test_stored_notebook_saves_unchanged_and_exports(release):
    path, notebook = load_notebook(release)
    store_explorer_images({"type": "notebook", "content": notebook})
    assert notebook == read_notebook(path)

    captions = re.findall(CAPTION, join_markdown(notebook))
    tags = re.findall(r"\\tag\{([\d.]+)\}", join_markdown(notebook))
    report = build_pdf({path: notebook})
    text = extract_text(read_pages(report.pdf))
    assert notebook.cells == read_notebook(path).cells
    assert min(len(captions), len(tags)) >= 2
    assert all(normalize_text(label + word) in text for label, word in captions)
    assert all(f"({tag})" in text for tag in tags)
    figures = str(get_outputs(notebook)).count("'figure'")
    assert sum(len(get_image_sizes(page)) for page in read_pages(report.pdf)) == figures >= 2
    assert "Thesheetasks" in extract_text(read_pages(report.pdf)[:1])
    assert report.warnings == []


@pytest.mark.parametrize(("release", "sheet"), [("2.1", 13), ("3.0", 9), ("4.0", 13)])
def test_insertion_shifts_stored_numbers(release, sheet):
    _, notebook = load_notebook(release)
    notebook.cells.insert(8, make_markdown(ADDED))
    notebook.cells.insert(9, make_markdown(typed := rf'<a id="eq-book"></a>$$b \tag{{{sheet}.80}}$$'))
    assert renumber_notebook(notebook) == []
    text = join_markdown(notebook)
    assert notebook.cells[9].source == typed
    assert_references_match(text)
    for pattern in r"\*\*Figure (\d+\.\d+)", r"\\tag\{(\d+\.\d\d?)(?<!80)\}":
        numbers = re.findall(pattern, text)
        assert numbers == [f"{sheet}.{count + 1}" for count in range(len(numbers))]


def test_numbers_stay_unique_after_run_all():
    _, notebook = load_notebook("3.0")
    for output in get_outputs(notebook):
        output.metadata.hw_report["format"] = 4
    notebook.cells.insert(8, make_markdown(ADDED))
    assert renumber_notebook(notebook) == []
    assert_references_match(join_markdown(notebook))
    tags = re.findall(r"\\tag\{(.*?)\}", join_markdown(notebook))
    assert len(tags) == len(set(tags))


def test_stored_question_mark_is_replaced():
    _, notebook = load_notebook("3.0")
    data = {"text/markdown": '<a id="tab-x"></a>**Table ?.** By [??](#fig-cart-pole) and [Table ?](#tab-x).'}
    notebook.cells[-1].outputs.append(
        new_output("display_data", data, metadata={"hw_report": {"role": "table"}})
    )
    assert renumber_notebook(notebook) == []
    assert_references_match(join_markdown(notebook))


def test_format_3_appendix_ends_before_added_cell():
    _, notebook = load_notebook("3.0")
    notebook.cells.append(make_markdown("Our conclusion"))
    skip_appendix(notebook)
    skipped = [index for index, cell in enumerate(notebook.cells) if SKIPPED_APPENDIX_TAG in get_tags(cell)]
    assert skipped == list(range(41, len(notebook.cells) - 1))
