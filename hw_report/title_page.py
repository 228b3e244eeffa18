"""The fields of the title block, from the cell tagged `title-page` or else the notebook's metadata."""

import re
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from hw_report.cells import get_tags, iter_cells, wrap_errors

FIELDS = "title", "subtitle", "author", "date"
HINT_LINE = re.compile(r"\*\*Title page\b.*")
# A leading number is a list marker only before a key: "3. Semester" is a value.
FIELD_LINE = re.compile(
    r"(?i)\s*(?:[-*+]\s)?\s*(?:(?:\d+\.\s+)?\**(title|subtitle|course|author|date)s?\**:\**)?(.*)"
)


def read_fields(notebooks: dict[Path, NotebookNode]) -> dict[str, list[str]]:
    """Return the distinct lines of each field. A line without a key counts as an author."""
    fields: dict[str, list[str]] = {key: [] for key in FIELDS}
    titles, authors = set(), []
    for path, notebook in notebooks.items():
        for _, cell, tags in iter_cells(path, notebook):
            text = HINT_LINE.sub("", cell.source) if "title-page" in tags else ""
            for key, value in FIELD_LINE.findall(text):
                if value.strip():
                    fields[key.lower().replace("course", "subtitle") or "author"].append(value.strip())
        with wrap_errors(f"{path.name}, metadata"):
            titles |= {str(notebook.metadata.get("title") or "")} - {""}
            entries = notebook.metadata.get("authors") or []
            for author in entries if isinstance(entries, list) else [entries]:
                authors.append(str(author.get("name", "") if isinstance(author, dict) else author))
    defaults = {"title": list(titles) if len(titles) == 1 else [], "author": authors}
    return {key: list(dict.fromkeys(lines or defaults.get(key, []))) for key, lines in fields.items()}


def write_fields(notebook: NotebookNode, fields: dict[str, list[str]]) -> None:
    """Replace the notebook's title-page cells and author metadata by one cell with `fields`."""
    lines = [f"- {key.title()}: {' '.join(line.split())}" for key in FIELDS for line in fields[key]]
    title_cell = new_markdown_cell("\n".join(lines), metadata={"tags": ["title-page"]})
    notebook.cells = [title_cell, *(cell for cell in notebook.cells if "title-page" not in get_tags(cell))]
    notebook.metadata.pop("authors", None)
