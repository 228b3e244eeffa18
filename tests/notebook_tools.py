"""Run the code cells of the two notebooks in this process."""

import re
from pathlib import Path

import nbformat

from hw_lib.display import page

ROOT = Path(__file__).parents[1]
NOTEBOOK_PATHS = {
    "hw09": ROOT / "notebooks/hw09_policy_gradient.ipynb",
    "hw13": ROOT / "notebooks/hw13_apprenticeship_learning.ipynb",
}


def get_tags(cell):
    return cell.metadata.get("tags", [])


def is_check(cell):
    return cell.cell_type == "code" and "page.check_claims(" in cell.source


def get_study(cell):
    """Return the tag of the optional study that contains `cell`, or None."""
    return next((tag for tag in get_tags(cell) if tag.startswith("optional-")), None)


def read_notebook(sheet, settings="", seeds=range(32)):
    notebook = nbformat.read(NOTEBOOK_PATHS[sheet], 4)
    for cell in notebook.cells:
        cell.source = re.sub(r"(?m)^(report_settings = \w+.Settings).*", rf"\1({settings})", cell.source)
        cell.source = re.sub(r"(?m)^report_seeds = .*", f"report_seeds = {seeds}", cell.source)
    return notebook


def get_printed_cells(sheet, settings, seeds, appendix=False):
    excluded_tags = {"screen-only"} if appendix else {"screen-only", "appendix"}
    return [
        cell for cell in read_notebook(sheet, settings, seeds).cells if not excluded_tags & {*get_tags(cell)}
    ]


class CellRunner:
    """Executes cells, and collects the text that the PDF would print. Figures are not rendered."""

    def __init__(self, monkeypatch):
        self.namespace = {}
        self.figures = []
        self.paragraphs = []
        self.omitted_paragraphs = []
        page.new_sheet(0)  # resets the numbering
        monkeypatch.setattr(page, "_display_output", self.record_output)
        monkeypatch.setattr(page, "render_png", self.figures.append)

    def record_output(self, data, metadata):
        role = metadata["hw_report"]["role"]
        if role == "claim":
            self.omitted_paragraphs.append(self.paragraphs.pop())
        elif role not in ("source", "premise"):
            self.paragraphs.append(data.get("text/markdown", ""))

    def execute(self, cell):
        if cell.cell_type == "markdown":
            self.paragraphs.append(cell.source)
        else:
            exec(cell.source, self.namespace)

    def pop_text(self):
        text = " ".join(" ".join(self.paragraphs).split())
        self.paragraphs.clear()
        return text

    def run(self, cells):
        for cell in cells:
            self.execute(cell)
        return self.pop_text()
