"""Build small notebooks, and extract the text and images of a PDF."""

import io
import re
import sys
import unicodedata
from base64 import b64encode
from functools import partial
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image
from pypdf import PdfReader

from hw_report.exporter import ReportExporter
from hw_report.pdf import build_pdf

make_markdown = new_markdown_cell
make_code = partial(new_code_cell, execution_count=1)
NBCONVERT = [sys.executable, "-m", "nbconvert", "--to", "PDF_report"]
HW_REPORT = [sys.executable, "-c", "from hw_report.cli import main; main()"]
ROOT = Path(__file__).parents[2]
TEXT_WIDTH = 6.5 * 72
RIGHT_EDGE = (595.28 + TEXT_WIDTH) / 2


def make_png(width=40, height=20):
    file = io.BytesIO()
    Image.new("RGB", (width, height), "teal").save(file, "png")
    return file.getvalue()


def make_png_base64(width=40, height=20):
    return b64encode(make_png(width, height)).decode()


def make_display(data, **metadata):
    """Return a cell with one stored output and hidden code."""
    output = new_output("display_data", data=data, metadata={"hw_report": metadata} if metadata else {})
    return make_code("hidden_input", outputs=[output], metadata={"tags": ["hide-input"]})


def make_stream(*texts):
    return make_code("", outputs=[new_output("stream", name="stdout", text=text) for text in texts])


def add_tags(cell, *tags):
    cell.metadata.tags = list(tags)
    return cell


def write_files(contents):
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def read_pdf_text(path):
    return extract_text(read_pages(Path(path).read_bytes()))


def save_notebook(path, *cells, **metadata):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=list(cells), metadata=metadata), path)
    return Path(path)


def export_pages(*cells, directory="", **metadata):
    """Return the PDF pages of JupyterLab's export."""
    notebook = new_notebook(cells=list(cells), metadata=metadata)
    resources = {"metadata": {"name": "sheet", "path": str(directory)}}
    return read_pages(ReportExporter().from_notebook_node(notebook, resources)[0])


def build_text(*cells, **metadata):
    """Return the normalised text of the PDF, and the warnings."""
    report = build_pdf({Path("sheet.ipynb"): new_notebook(cells=list(cells), metadata=metadata)})
    return extract_text(read_pages(report.pdf)), report.warnings


def read_pages(pdf):
    return list(PdfReader(io.BytesIO(pdf)).pages)


def normalize_text(text):
    """Remove whitespace, soft hyphens and control characters, and map mathematical italics to ASCII."""
    return re.sub(r"[\s\xad\x00-\x1f]", "", unicodedata.normalize("NFKC", text))


def extract_text(pages):
    return normalize_text("".join(page.extract_text() for page in pages))


def get_text_runs(page):
    """Return (text, x, y, size) of each run of text, in points from the bottom left."""
    results = []

    def visit(text, cm, tm, font, size):
        if text.strip():
            results.append((normalize_text(text), cm[4] + cm[0] * tm[4], cm[5] + cm[3] * tm[5], size))

    page.extract_text(visitor_text=visit)
    return results


def get_image_sizes(page):
    """Return (width, height) of each bitmap as drawn, in points."""
    results = []

    def visit(operator, operands, cm, tm):
        if operator == b"Do":
            results.append((round(cm[0]), round(abs(cm[3]))))

    page.extract_text(visitor_operand_before=visit)
    return results


def get_text_positions(page):
    """Return the x coordinate of each text operator, in points."""
    results = []

    def visit(operator, operands, cm, tm):
        if operator in (b"Tj", b"TJ"):
            results.append(cm[4] + cm[0] * tm[4])

    page.extract_text(visitor_operand_before=visit)
    return results
