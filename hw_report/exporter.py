"""The nbconvert exporter PDF_report: one notebook as saved, in the layout of hw-report."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nbconvert.exporters import Exporter, TemplateExporter
from nbconvert.preprocessors import TagRemovePreprocessor
from nbconvert.writers import FilesWriter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from traitlets import default
from traitlets.config import Application

from hw_report import ReportError
from hw_report.cells import read_notebook
from hw_report.output_files import check_replaceable
from hw_report.pdf import build_pdf

EXCLUDABLE_PARTS = "input", "output", "markdown", "raw", "code_cell"


class ReportExporter(TemplateExporter):
    """Uses no template, but applies the same exclusion options, such as --no-input."""

    export_from_notebook = "PDF report"
    output_mimetype = "application/pdf"

    @default("file_extension")
    def _file_extension_default(self) -> str:
        return ".pdf"

    def _validate_preprocessor(self, nbc: NotebookNode, preprocessor: Any) -> None:
        """Accept what JupyterLab opens, such as another editor's incomplete metadata."""

    def from_notebook_node(self, nb: NotebookNode, resources: Any = None, **kw: Any) -> tuple[Any, Any]:
        sources = [cell.get("source") for cell in nb.cells if cell.get("cell_type") == "code"]
        nb, resources = Exporter.from_notebook_node(self, nb, resources, **kw)
        remaining_sources = {cell.get("source") for cell in nb.cells}
        for source in sources:
            if source not in remaining_sources:  # a preprocessor's removal must not make outputs stale
                nb.cells.append(new_code_cell(source, metadata={"tags": ["remove-cell"]}))
        cleared_tags = TagRemovePreprocessor(parent=self).remove_all_outputs_tags
        for cell in nb.cells:
            if cleared_tags.intersection(cell.metadata.get("tags", [])):  # executed, but its count is cleared
                cell.metadata.tags.append("remove-output")
        path = Path(resources["metadata"].get("path", ""), f"{resources['metadata']['name']}.ipynb")
        hidden = [part for part in EXCLUDABLE_PARTS if getattr(self, f"exclude_{part}")]
        with _format_errors():
            if isinstance(writer := _get_command_writer(), FilesWriter):
                name = resources.get("unique_key", path.stem)
                check_replaceable(Path(writer.build_directory or path.parent, f"{name}.pdf"), "--output")
            report = build_pdf({path: nb}, hidden=hidden)
        for warning in report.warnings:
            self.log.warning(warning)
        return report.pdf, resources

    def from_filename(self, filename: str, resources: Any = None, **kw: Any) -> tuple[Any, Any]:
        path = Path(filename)
        resources = {**(resources or {}), "metadata": {"name": path.stem, "path": str(path.parent)}}
        with _format_errors():
            notebook = read_notebook(path)
        return self.from_notebook_node(notebook, resources, **kw)


def _get_command_writer() -> Any:
    """Return the writer of `jupyter nbconvert`, or None in any other program."""
    return getattr(Application.instance(), "writer", None) if Application.initialized() else None


@contextmanager
def _format_errors() -> Iterator[None]:
    """Exit `jupyter nbconvert` without a traceback. Wrap the lines for Jupyter's error page."""
    try:
        yield
    except (ReportError, OSError) as error:
        if _get_command_writer():
            raise SystemExit(f"PDF_report: {error}") from None
        message = textwrap.fill(str(error), 80, break_on_hyphens=False, break_long_words=False)
        raise ReportError(message) from None
