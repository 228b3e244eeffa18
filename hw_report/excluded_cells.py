"""Select the cells that a report prints, order them, and describe those that it excludes."""

from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt
from nbformat import NotebookNode

from hw_report.cells import format_excerpt, get_report_metadata, get_tags, iter_cells
from hw_report.stored_format import hash_source

BLOCK_PARSER = MarkdownIt().disable("inline")
SKIPPED_APPENDIX_TAG = "skipped-appendix"  # set by --short, in memory only
HIDDEN_INPUT_TAGS = {"hide-input", "remove-input"}
FORMAT_3_LAST_CELL_IDS = {"8d664e7c", "5e1b18c4"}  # format 3 tags only the first cell of an appendix


def find_omitted_cells(notebook: NotebookNode) -> dict[int, str]:
    """Map the index of each cell that the PDF omits to the reason."""
    reasons = {}
    for index, cell in enumerate(notebook.cells):
        tags = get_tags(cell)
        if SKIPPED_APPENDIX_TAG in tags:
            reasons[index] = "--short omits the appendix"
            continue
        if omitting := tags & {"remove-cell", "screen-only", "title-page"}:
            reasons[index] = f"it is tagged {min(omitting)}"
        roles = [get_report_metadata(output).get("role") for output in cell.get("outputs", [])]
        if "claim" in roles and index > 0 and notebook.cells[index - 1].cell_type == "markdown":
            reasons.setdefault(index - 1, "a claim fails")
    return reasons


def get_print_order(notebook: NotebookNode) -> list[int]:
    """Return all cell indices, with the `summary` cells moved behind the first level-1 heading."""
    omitted = find_omitted_cells(notebook)
    summary = [index for index, cell in enumerate(notebook.cells) if "summary" in get_tags(cell)]
    body = [index for index in range(len(notebook.cells)) if index not in summary]
    for position, index in enumerate(body, 1):
        cell = notebook.cells[index]
        is_prose = cell.cell_type == "markdown" and index not in omitted
        if is_prose and any(token.tag == "h1" for token in BLOCK_PARSER.parse(cell.source)):
            return body[:position] + summary + body[position:]
    return summary + body


def skip_appendix(notebook: NotebookNode) -> None:
    """Tag the cells from the first `appendix` tag to the last as skipped. A single tag extends to the end."""
    tagged = _find_tagged_cells(notebook, "appendix")
    if len(tagged) == 1:
        ids = enumerate((cell.get("id") for cell in notebook.cells), 1)
        ends = (number for number, cell_id in ids if number > tagged[0] and cell_id in FORMAT_3_LAST_CELL_IDS)
        tagged.append(next(ends, len(notebook.cells)))
    for cell in notebook.cells[tagged[0] - 1 : tagged[-1]] if tagged else []:
        cell.metadata.setdefault("tags", []).append(SKIPPED_APPENDIX_TAG)


def store_source_hashes(notebook: NotebookNode) -> None:
    """Store the hashes of the cells that a report may exclude, for `list_excluded_edits`."""
    if cells := [cell for cell in notebook.cells if get_tags(cell) & {"appendix", "screen-only"}]:
        hashes = " ".join(hash_source(cell.source) for cell in cells)
        notebook.metadata.setdefault("hw_report", {})["unprinted"] = hashes


def list_excluded_edits(path: Path, notebook: NotebookNode) -> list[str]:
    """Return a warning for each excluded cell that the user has added or edited."""
    stored_hashes = get_report_metadata(notebook).get("unprinted")
    added, warnings = [], []
    for number, (location, cell, tags) in enumerate(iter_cells(path, notebook), 1):
        if not cell.source.strip():
            continue
        is_edited = stored_hashes is not None and hash_source(cell.source) not in stored_hashes.split()
        is_skipped = SKIPPED_APPENDIX_TAG in tags
        if is_skipped and "appendix" not in tags:
            added.append(number)
        elif is_edited and (is_skipped or "screen-only" in tags):
            warnings.append(
                f"{location} ({format_excerpt(cell)}): edited, but excluded by its tag "
                f"{'appendix' if is_skipped else 'screen-only'}. Put text to hand in into a new cell."
            )
    for numbers in _group_consecutive(added):
        excerpt = format_excerpt(notebook.cells[numbers[0] - 1])
        warnings.append(
            f"{path.name}, {_format_cell_numbers(numbers)} ({excerpt}): "
            "excluded with the appendix. Move cells to hand in above the appendix."
        )
    return warnings


def describe_exclusions(notebook: NotebookNode) -> list[str]:
    """Describe the cells that a hand-in lacks, and the content that is in its zip but not in its PDF."""
    lines = []
    if skipped := _find_tagged_cells(notebook, SKIPPED_APPENDIX_TAG):
        lines.append(f"In neither the PDF nor the zip: the appendix, {_format_cell_numbers(skipped)}")
    for tag in "remove-cell", "remove-output", *sorted(HIDDEN_INPUT_TAGS), "screen-only":
        if numbers := [number for number in _find_tagged_cells(notebook, tag) if number not in skipped]:
            line = f"In the zip's notebook, but not in the PDF: {_format_cell_numbers(numbers)}, tagged {tag}"
            excerpts = ", ".join(format_excerpt(notebook.cells[number - 1]) for number in numbers)
            lines.append(f"{line} ({excerpts})" if tag == "remove-cell" else line)
    return lines


def _find_tagged_cells(notebook: NotebookNode, tag: str) -> list[int]:
    return [number for number, cell in enumerate(notebook.cells, 1) if tag in get_tags(cell)]


def _group_consecutive(numbers: list[int]) -> list[list[int]]:
    """Return [[4], [7, 8]] for 4, 7, 8."""
    groups = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    return [[number for _, number in group] for _, group in groups]


def _format_cell_numbers(numbers: list[int]) -> str:
    spans = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in _group_consecutive(numbers)]
    return f"{'cell' if len(numbers) == 1 else 'cells'} {', '.join(spans)}"
