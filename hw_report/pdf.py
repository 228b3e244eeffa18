"""Arrange the blocks of all notebooks as one document, and typeset it."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, NamedTuple

from nbformat import NotebookNode

from hw_report import PACKAGE_DIRECTORY, ReportError, pandoc, title_page
from hw_report.blocks import Block, extract_blocks, strip_control_characters
from hw_report.cells import wrap_errors
from hw_report.numbering import renumber_notebook
from hw_report.output_files import add_pdf_checksum

type Fields = dict[str, list[str]]  # of the title block
FONT_DIRECTORY = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))


class Report(NamedTuple):
    pdf: bytes
    figures: dict[str, bytes]  # by file name
    warnings: list[str]  # warning boxes, failed conditions and numbering problems, each with its location
    linked_images: list[str]  # as the Markdown names them


def build_pdf(
    notebooks: dict[Path, NotebookNode], fields: Fields | None = None, hidden: Collection[str] = ()
) -> Report:
    """Typeset `notebooks` with their current outputs. `fields` overrides their title block."""
    fields = title_page.read_fields(notebooks) | (fields or {})
    problems = []
    for path, notebook in notebooks.items():
        with wrap_errors(path.name):
            problems += [f"{path.name}, {problem}" for problem in renumber_notebook(notebook)]
    sections = {path: extract_blocks(path, notebook, hidden) for path, notebook in notebooks.items()}
    all_blocks = [block for blocks in sections.values() for block in blocks]
    figures = _collect_figures(all_blocks)
    with TemporaryDirectory(prefix="hw-report-") as directory, ThreadPoolExecutor(2) as pool:
        source_directories = [path.parent for path in sections]
        image_directories = [Path(directory, str(index)) for index in range(len(sections))]
        headings = pool.map(pandoc.convert_blocks, sections.values(), source_directories, image_directories)
        pdf, warnings = _run_typst(_arrange_document(sections, list(headings), fields), Path(directory))
    linked_images = [name for block in all_blocks for name in block.linked_images]
    return Report(add_pdf_checksum(pdf), figures, warnings + problems, linked_images)


def check_tools() -> None:
    """Raise `ReportError` if pandoc, Typst or the temporary directory does not work."""
    build_pdf({Path("check.ipynb"): NotebookNode(cells=[], metadata={})})


def _collect_figures(blocks: list[Block]) -> dict[str, bytes]:
    figures, locations = {}, dict[str, str]()
    for block in blocks:
        if block.role == "figure" and block.image:
            subject = f"{block.location}: the figure name {block.name!r}"
            if not re.fullmatch(r"[\w-][\w.-]{0,99}", block.name):
                raise ReportError(f"{subject} must consist of at most 100 letters, digits, _, . and -")
            if first_location := locations.get(block.name.casefold()):
                raise ReportError(f"{subject} is taken by {first_location}")
            locations[block.name.casefold()] = block.location
            figures[f"{block.name}.{block.kind}"] = block.image
    return figures


def _arrange_document(sections: dict[Path, list[Block]], headings: list[Any], fields: Fields) -> list[Block]:
    """Return the title block, the notices and answers, the contents of several notebooks, and the body."""
    title = "\\ ".join(f"#verbatim({_format_string(line)})" for line in fields["title"] if line)
    front_matter, body = list[Block](), list[Block]()
    is_single = len(sections) == 1
    for (path, blocks), titles in zip(sections.items(), headings, strict=True):
        file_title = f"#{_format_string(path.stem)}"
        name = titles[0] if len(titles) == 1 else file_title
        if not title:  # a level-1 heading is the title if it is the only one and opens the notebook
            heading = f"#heading(level: 1)[{name}]"
            is_title = len(titles) == 1 and blocks[0].typst.startswith(heading)
            title = name if is_title else file_title
            if is_title and is_single:
                blocks[0].typst = blocks[0].typst.removeprefix(heading)
        if body and blocks:
            body.append(Block("typst", typst="#pagebreak(weak: true)"))
        for block in blocks:
            if block.role == "notice":
                front_matter.insert(0, block)
            elif block.role == "answers":
                heading = "" if is_single else f"#front-heading[{name}]\n\n"
                front_matter.append(replace(block, typst=heading + block.typst))
            elif block.role == "caption" and body and body[-1].image:
                body[-1] = replace(block, typst=f"#captioned-figure[{body[-1].typst}][{block.typst}]")
            elif block.role == "table":
                body.append(replace(block, typst=f"#captioned-table[{block.typst}]"))
            else:
                body.append(block)
    if not is_single:
        front_matter.append(Block("typst", location="the contents", typst="#table-of-contents()"))
    arrays = {key: "".join(f"{_format_string(line)}," for line in fields[key] if line) for key in fields}
    arguments = "".join(f", {key}: ({arrays[key]})" for key in title_page.FIELDS[1:])
    title_block = Block("typst", location="the title page", typst=f"#title-block([{title}]{arguments})")
    return [title_block, *front_matter, *body]


def _run_typst(document: list[Block], directory: Path) -> tuple[bytes, list[str]]:
    """Return the PDF and its warnings."""
    with wrap_errors(f"cannot write to the temporary directory {gettempdir()}"):
        blocks = [(block.location, block.typst, block.text) for block in document]
        (directory / "blocks.json").write_text(json.dumps(blocks))
        shutil.copy(PACKAGE_DIRECTORY / "template.typ", directory)
        (directory / "fonts").mkdir()
        for font in FONT_DIRECTORY.glob("DejaVu*.ttf"):  # its Last Resort font would draw placeholder boxes
            shutil.copy(font, directory / "fonts")
    command = [sys.executable, "-P", str(PACKAGE_DIRECTORY / "typeset.py")]
    process = subprocess.run(command, cwd=directory, capture_output=True)
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed"
        raise ReportError(f"Typst failed in {gettempdir()}: {cause}")
    cell_lists: dict[tuple[str, str], dict[str, None]] = {}  # one line for a warning that several cells share
    for location, message in json.loads((directory / "warnings.json").read_bytes()):
        name, _, number = location.partition(", cell ")
        cell_lists.setdefault((name, message), {})[number and f", cell {number}"] = None
    warnings = [f"{name}{''.join(cells)}: {message}." for (name, message), cells in cell_lists.items()]
    return (directory / "report.pdf").read_bytes(), warnings


def _format_string(text: str) -> str:
    """Return a Typst string literal. Without control characters, JSON's escapes are valid in Typst."""
    return json.dumps(strip_control_characters(text), ensure_ascii=False)
