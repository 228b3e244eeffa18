"""Detect stored outputs that the notebook's current code did not produce."""

from collections.abc import Iterator

from nbformat import NotebookNode

from hw_report.cells import format_excerpt, get_report_metadata, get_tags
from hw_report.excluded_cells import SKIPPED_APPENDIX_TAG
from hw_report.stored_format import hash_source


def diagnose_outputs(notebook: NotebookNode) -> Iterator[tuple[str, str]]:
    """Yield the block kind and the message of each warning box."""
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    printed = []
    for cell in code_cells:
        tags = get_tags(cell)
        is_dispensable = tags & {"remove-cell", "remove-output"} and not cell.get("execution_count")
        if not tags & {"screen-only", "skip-execution", SKIPPED_APPENDIX_TAG} and not is_dispensable:
            printed.append(cell)
    if cells := _find_unexecuted_cells(printed):
        yield "unprintable", f"the results of cells that have not run: {_format_cells(cells)}"
    if cells := _find_cells_newer_than_outputs(printed):
        yield "stale", f"cells were edited or run after the outputs below them: {_format_cells(cells)}"
    elif cells := _find_orphaned_outputs(printed, code_cells):
        yield "stale", f"code that ran before these cells was deleted or changed: {_format_cells(cells)}"


def _format_cells(cells: list[NotebookNode]) -> str:
    """Identify cells as JupyterLab shows them: by the execution count and the first line."""
    names = [f"[{cell.get('execution_count') or ' '}] {format_excerpt(cell)}" for cell in cells[:3]]
    return ", ".join(names) + (f" and {len(cells) - 3} more" if len(cells) > 3 else "")


def _find_unexecuted_cells(cells: list[NotebookNode]) -> list[NotebookNode]:
    has_counts = any(cell.get("execution_count") for cell in cells)
    unexecuted = []
    for cell in cells:
        has_code = any(line.strip()[:1] not in ("", "#") for line in cell.source.splitlines())
        if not has_code or cell.get("execution_count"):
            continue
        if not cell.get("outputs"):
            unexecuted.append(cell)
        elif not has_counts:  # Colab stores no counts, so only an output shows that the cells above have run
            unexecuted = []
    return unexecuted


def _find_cells_newer_than_outputs(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Return the cells that were executed or edited after they, or a cell below them, gave an output."""
    executed = [cell for cell in cells if cell.get("execution_count")]
    indices = set()
    for last_index, cell in enumerate(executed):
        history = _get_history(cell)
        for index, above in enumerate(executed[: last_index + 1]):
            current_hash = hash_source(above.source)
            is_edited = history.get(above.execution_count, current_hash) != current_hash
            if is_edited or above.execution_count > cell.execution_count:
                indices.add(index)
    return [executed[index] for index in sorted(indices)]


def _find_orphaned_outputs(cells: list[NotebookNode], all_cells: list[NotebookNode]) -> list[NotebookNode]:
    """Return the `cells` that ran after code that none of `all_cells` contains."""
    hashes = {hash_source(cell.source) for cell in all_cells}
    counts = {cell.get("execution_count") for cell in all_cells}
    first_count = min(filter(None, (cell.get("execution_count") for cell in cells)), default=0)
    affected = []
    for cell in cells:
        history = _get_history(cell)
        # After a second Run All in one kernel, the history of the first is irrelevant.
        ran_twice = any(count < first_count and code in hashes for count, code in history.items())
        deleted = [count for count, code in history.items() if code not in hashes and count not in counts]
        if any(count > first_count or not ran_twice for count in deleted):
            affected.append(cell)
    return affected


def _get_history(cell: NotebookNode) -> dict[int, str]:
    """Map each execution count up to that of `cell` to the source hash that `page` has stored for it."""
    metadata = map(get_report_metadata, cell.get("outputs", []))
    hashes = next((each["ran"] for each in metadata if "ran" in each), "").split()
    count = cell.get("execution_count")
    return dict(enumerate(hashes, count - len(hashes) + 1)) if count else {}
