"""The structure of the notebooks and their PDF. nbval checks that the stored outputs are current."""

import ast
import builtins
import io
import re
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pypdf
import pytest
from matplotlib.axes import Axes
from nbconvert import HTMLExporter
from notebook_tools import NOTEBOOK_PATHS, ROOT, get_study, get_tags, is_check, read_notebook

from hw_report.exporter import ReportExporter
from hw_report.numbering import renumber_notebook

each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/hw*.ipynb")), ids=lambda path: path.stem
)


def get_outputs(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def get_report_metadata(cells):
    return [output.get("metadata", {}).get("hw_report", {}) for output in get_outputs(cells)]


def get_markdown(cells):
    sources = [cell.source for cell in cells if cell.cell_type == "markdown"]
    return " ".join(
        sources + [output.get("data", {}).get("text/markdown", "") for output in get_outputs(cells)]
    )


def find_anchors(cells):
    return set(re.findall(r'<a id="([\w-]+)"', get_markdown(cells)))


def find_references(cells):
    return set(re.findall(r"\]\(#((?:fig|tab|eq)-[\w-]+)\)", get_markdown(cells)))


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def extract_pages(pdf):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(pdf).pages]


@each_notebook
def test_all_cells_ran_and_all_claims_hold(path):
    notebook = nbformat.read(path, 4)
    assert all(cell.execution_count for cell in get_code_cells(notebook) if cell.source)
    assert not [
        metadata["failed"] for metadata in get_report_metadata(notebook.cells) if "failed" in metadata
    ]


@each_notebook
def test_stored_numbers_and_references_are_current(path):
    notebook = nbformat.read(path, 4)
    expected = deepcopy(notebook)
    assert renumber_notebook(notebook) == []
    assert notebook == expected


@pytest.fixture(scope="module", params=NOTEBOOK_PATHS.values(), ids=NOTEBOOK_PATHS)
def committed(request):
    """The notebook at HEAD. The file on disk may hold a student's cells and live widgets."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("not a git checkout")
    content = subprocess.check_output(["git", "show", f"HEAD:notebooks/{request.param.name}"], cwd=ROOT)
    assert len(content) < 2e6
    return nbformat.reads(content.decode(), 4)


def test_stored_outputs_are_images_without_widget_state(committed):
    mime_types = [name for output in get_outputs(committed.cells) for name in output.get("data", {})]
    assert "widgets" not in committed.metadata
    assert set(mime_types) == {"text/markdown", "image/png", "text/plain"}
    html = HTMLExporter().from_notebook_node(committed)[0]
    assert html.count("data:image/png;base64") >= mime_types.count("image/png")


def test_figures_directory_matches_notebook(committed):
    names = {entry["name"] for entry in get_report_metadata(committed.cells) if entry.get("role") == "figure"}
    assert len(names) >= 5
    files = subprocess.check_output(["git", "ls-tree", "--name-only", "HEAD:figures"], cwd=ROOT, text=True)
    assert names == {Path(file).stem for file in files.split() if file.startswith(min(names)[:5])}


def test_each_figure_and_table_is_referenced(committed):
    anchors = {name for name in find_anchors(committed.cells) if not name.startswith("eq-")}
    assert anchors <= find_references(committed.cells)


def test_deleting_study_discussion_or_appendix_leaves_no_dangling_reference(committed):
    cells = committed.cells
    studies = {get_study(cell) for cell in cells} - {None}
    deletions = [[cell for cell in cells if get_study(cell) == study] for study in studies]
    deletions += [cells[index - 1 : index + 1] for index, cell in enumerate(cells) if is_check(cell)]
    deletions.append([cell for cell in cells if "appendix" in get_tags(cell)])
    assert len(deletions) > 10
    for deleted in deletions:
        remaining = [cell for cell in cells if cell not in deleted]
        assert find_references(remaining) <= find_anchors(remaining)


def test_each_check_follows_markdown_without_heading(committed):
    paragraphs = [committed.cells[index - 1] for index, cell in enumerate(committed.cells) if is_check(cell)]
    assert len(paragraphs) > 5
    assert all(cell.cell_type == "markdown" and not cell.source.startswith("#") for cell in paragraphs)


def test_code_cells_are_short_and_not_collapsed(committed):
    for cell in get_code_cells(committed):
        assert len(cell.source.splitlines()) <= 26
        assert not cell.metadata.get("jupyter", {}).get("source_hidden")


def test_computed_text_has_no_branch_and_no_tex(committed):
    sources = [cell.source for cell in get_code_cells(committed) if "page.say(" in cell.source]
    assert sources
    for source in sources:
        assert not [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.If | ast.IfExp)]
        assert not re.search(r"[$\\]", source)


def test_cells_use_only_documented_names(committed):
    manual = " ".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md") if path.stem != "layout")
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", manual))))
    library = " ".join(path.read_text("utf-8") for path in ROOT.glob("hw_lib/**/*.py"))
    defined = set(re.findall(r"(?:def |class |self\.|\n *)(\w+)(?=[(\[:,]| =)", library))
    third_party = {
        name for owner in (np, np.ndarray, pd.DataFrame, Axes, dict, builtins) for name in dir(owner)
    }

    nodes = list(ast.walk(ast.parse("\n".join(cell.source for cell in get_code_cells(committed)))))
    imports = [
        node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("hw_lib")
    ]
    imported = {alias.name for node in imports for alias in node.names}
    used = imported.copy()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            is_on_module = isinstance(node.value, ast.Name) and node.value.id in imported
            if is_on_module or node.attr in defined - third_party:
                used.add(node.attr)
    assert len(used) > 40
    assert used - documented == set()


def test_appendix_is_last_and_fully_tagged(committed):
    is_tagged = ["appendix" in get_tags(cell) for cell in committed.cells]
    assert is_tagged == sorted(is_tagged)
    assert committed.cells[is_tagged.index(True)].source.startswith("## Appendix")


def test_hand_in_fits_page_limit_with_full_title_page(committed):
    notebook = deepcopy(committed)
    notebook.cells = [cell for cell in notebook.cells if "appendix" not in get_tags(cell)]
    notebook.cells[0].source = "- Author: Zoë, 1\n- Author: Ada, 2\n- Course: RL\n- Date: 14 July"
    pages = extract_pages(io.BytesIO(ReportExporter().from_notebook_node(notebook)[0]))
    assert len(pages) <= (6 if "Homework 09" in pages[0] else 5)
    assert "Summary." in pages[0]
    assert not re.search(r"Contents|Appendix|\?\?|import |page\.|BEST", " ".join(pages))


def test_short_report_omits_and_lists_refuted_claims(tmp_path):
    directory = tmp_path / "meine Übung" / "notebooks"
    directory.mkdir(parents=True)
    settings = {"hw09": "iterations=8, max_steps=700", "hw13": "iterations=3, widths=(1, 1)"}
    for sheet, path in NOTEBOOK_PATHS.items():
        notebook = read_notebook(sheet, settings[sheet], range(5, 7))
        notebook.cells.insert(5, nbformat.v4.new_markdown_cell(r"My note on $\theta_{k+1}$ and $g_{FD}$."))
        nbformat.write(notebook, directory / path.name)
    command = [sys.executable, "-c", "from hw_report.cli import main; main()", "--short"]
    process = subprocess.run(command, cwd=directory.parent, check=True, capture_output=True, encoding="utf-8")
    pages = extract_pages(directory.parent / "report.pdf")
    text = " ".join(pages)
    assert "The expert does not reach the goal reliably" in pages[0]
    assert text.count("The expert does not reach the goal reliably") == 1
    assert text.count("My note on") == 2
    assert "700 (sheet: 5000)" in text
    assert not re.search(r"Warning|omits|not true|\?\?|Rprop stalls", text)
    assert re.search("a claim fails.*Rprop without bounds mostly fails", process.stderr)
    assert re.search(r"alpha=[\d.]+, lam=[\d.]+", process.stderr)


def test_pytest_runs_third_notebook_from_its_directory(tmp_path):
    for name in "notebooks", "tests":
        (tmp_path / name).mkdir()
    for name in (
        "pyproject.toml",
        "conftest.py",
        "tests/nbval.cfg",
        "tests/test_notebooks.py",
        "tests/notebook_tools.py",
    ):
        shutil.copy(ROOT / name, tmp_path / name)
    cell = nbformat.v4.new_code_cell(
        "from hw_lib import cartpole\nprint(cartpole.Task.tau)", execution_count=1
    )
    cell.outputs = [nbformat.v4.new_output("stream", text="0.02\n")]
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "notebooks/hw14_mine.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", ".", "../tests", "-k", "hw14"]
    assert b"3 passed" in subprocess.run(command, cwd=tmp_path / "notebooks", capture_output=True).stdout
