"""Execute notebooks and store their outputs reproducibly."""

import sys
from copy import deepcopy
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import writes

from hw_report import ReportError
from hw_report.blocks import merge_streams
from hw_report.cells import read_notebook
from hw_report.excluded_cells import store_source_hashes
from hw_report.execute import execute_notebooks
from hw_report.numbering import renumber_notebook
from hw_report.output_files import replace_files
from hw_report.stored_format import WIDGET_VIEW

DEFAULT_KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
LANGUAGE_INFO = {"file_extension": ".py", "name": "python", "pygments_lexer": "ipython3"}


def refresh_notebooks(paths: list[Path]) -> None:
    notebooks = {path: read_notebook(path) for path in paths}
    originals = deepcopy(notebooks)
    execute_notebooks(notebooks, "screen")
    for path, notebook in notebooks.items():
        for problem in renumber_notebook(notebook):
            print(f"{path.name}, {problem}", file=sys.stderr)
    edited = [path for path in paths if read_notebook(path) != originals[path]]
    if contents := {path: serialize_notebook(notebooks[path]) for path in paths if path not in edited}:
        replace_files(contents)
        print("Wrote", *contents, file=sys.stderr)
    if edited:
        names = ", ".join(path.name for path in edited)
        raise ReportError(f"{names}: saved during the run, and not overwritten. Run --refresh again.")


def serialize_notebook(notebook: NotebookNode) -> bytes:
    """Remove the metadata that depends on the run or the machine from `notebook`, and return its JSON."""
    for key in ("widgets", "vscode", "interpreter"):
        notebook.metadata.pop(key, None)
    notebook.metadata.setdefault("kernelspec", DEFAULT_KERNELSPEC)
    notebook.metadata.language_info = LANGUAGE_INFO
    for cell in notebook.cells:
        for key in ("execution", "ExecuteTime", "executionInfo"):
            cell.metadata.pop(key, None)
        if "tags" in cell.metadata:  # the schema forbids duplicates
            cell.metadata.tags = list(dict.fromkeys(cell.metadata.tags))
        if cell.cell_type == "code":
            cell.outputs = merge_streams(cell.outputs)
            for output in cell.outputs:
                _strip_widget_and_svg(output)
    store_source_hashes(notebook)
    return (writes(notebook) + "\n").encode()


def _strip_widget_and_svg(output: NotebookNode) -> None:
    data = output.get("data", {})
    if data.pop(WIDGET_VIEW, None) and data.keys() <= {"text/plain"}:
        output.metadata["hw_report"] = {"role": "widget"}  # so that an export does not print its repr
    if "hw_report" in output.get("metadata", {}) and "image/png" in data:
        data.pop("image/svg+xml", None)  # an untrusted notebook would not show it
