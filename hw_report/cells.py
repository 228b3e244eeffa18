"""Read notebooks and iterate over their cells, with the location of any error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from hw_report import ReportError


@contextmanager
def wrap_errors(location: object) -> Iterator[None]:
    """Raise an I/O error or malformed notebook content as a `ReportError` that starts with `location`."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise ReportError(f"{location}: {getattr(error, 'strerror', None) or error}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise ReportError(f"{location}: not in the notebook format ({error!r})") from error


def read_notebook(path: Path) -> NotebookNode:
    """Read a notebook as nbformat 4. Like JupyterLab, accept metadata that violates the schema."""
    with wrap_errors(path):
        content = path.read_bytes()
    try:
        notebook = nbformat.convert(nbformat.reader.reads(content), 4)
    except (ValueError, AttributeError, LookupError, TypeError, nbformat.ValidationError) as error:
        raise ReportError(f"{path}: not a Jupyter notebook ({str(error).splitlines()[0]})") from error
    for location, cell, _ in iter_cells(path, notebook):
        if not all(isinstance(cell.get(key), str) for key in ("cell_type", "source")):
            raise ReportError(f"{location}: not in the notebook format (cell_type and source must be text)")
    return notebook


def iter_cells(path: Path, notebook: NotebookNode) -> Iterator[tuple[str, NotebookNode, set[str]]]:
    """Yield the location, the cell and its tags. A location counts cells of every type from 1."""
    for number, cell in enumerate(notebook.cells, 1):
        with wrap_errors(location := f"{path.name}, cell {number}"):
            tags = get_tags(cell)
        yield location, cell, tags


def get_tags(cell: NotebookNode) -> set[str]:
    return {tag.replace("_", "-") for tag in cell["metadata"].get("tags", [])}


def get_report_metadata(node: dict[str, Any]) -> dict[str, Any]:
    """Return the `hw_report` metadata of an output or a notebook."""
    return node.get("metadata", {}).get("hw_report", {})


def format_excerpt(cell: NotebookNode) -> str:
    """Return the first line of a cell in quotation marks, cut to 40 characters."""
    line = cell.source.strip().partition("\n")[0].strip()
    return f"“{line}”" if len(line) <= 40 else f"“{line[:39]}…”"
