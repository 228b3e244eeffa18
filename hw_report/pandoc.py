"""Convert the blocks of one notebook to Typst, with pandoc and `to_typst.lua`."""

import json
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote
lazy from urllib.request import urlopen

from hw_report import PACKAGE_DIRECTORY, ReportError
from hw_report.blocks import Block, decode_image
from hw_report.cells import wrap_errors
from hw_report.markdown import extract_formulas

BUNDLED_EXECUTABLE = distribution("pypandoc-binary").locate_file("pypandoc/files/pandoc")
CANDIDATES = [str(BUNDLED_EXECUTABLE), str(Path(sys.prefix, "bin", "pandoc")), "pandoc"]
MINIMUM_VERSION = "3.8"


@cache
def find_executable() -> str:
    """Return the first pandoc that starts. On Apple silicon, the bundled one needs Rosetta."""
    for candidate in CANDIDATES:
        with suppress(OSError, subprocess.CalledProcessError):
            check = f"PANDOC_VERSION:must_be_at_least '{MINIMUM_VERSION}'"
            subprocess.run([candidate, "lua", "-e", check], input=b"", capture_output=True, check=True)
            return candidate
    raise ReportError(
        f"the bundled pandoc does not start on this machine. Install pandoc {MINIMUM_VERSION} or newer: "
        "`brew install pandoc`, or `conda install -c conda-forge pandoc`."
    )


def convert_blocks(blocks: list[Block], source_directory: Path, image_directory: Path) -> list[str]:
    """Set each block's `typst`, and return the level-1 headings.

    Linked images are relative to `source_directory`. All images are written to `image_directory`.
    """
    image_directory.mkdir()
    records = []
    for block in blocks:
        text, formulas = extract_formulas(block.text, block.kind)
        kind = "image" if block.image else block.kind
        records.append({"kind": kind, "text": text, "formulas": formulas, "width": block.width})
    request = json.dumps(records)
    # A larger allocation area saves a fifth of pandoc's time in garbage collection.
    command = [find_executable(), "+RTS", "-A32m", "-RTS", "lua", "to_typst.lua", image_directory.name]
    # Run in the script's directory, since on Windows Lua cannot open a non-ASCII path.
    process = subprocess.run(command, cwd=PACKAGE_DIRECTORY, input=request.encode(), capture_output=True)
    if process.returncode:
        raise ReportError(f"pandoc failed: {process.stderr.decode(errors='replace').strip()}")
    headings = []
    for block, result in zip(blocks, map(json.loads, process.stdout.splitlines()), strict=True):
        if "error" in result:
            raise ReportError(f"{block.location}: {result['error']}")
        block.typst = result["typst"]
        headings += result["headings"]
        for name, source in result["images"].items():
            with wrap_errors(block.location):
                image = block.image or _read_linked_image(source, block, source_directory)
            (image_directory / name).write_bytes(image)
            if b"<foreignObject" in image:
                block.typst += '\n\n#unprintable("the HTML inside an SVG picture. Use a PNG of it")'
    return headings


def _read_linked_image(source: str, block: Block, directory: Path) -> bytes:
    if source.startswith("data:"):
        return urlopen(source).read()
    name = unquote(source.partition("?")[0].partition("#")[0]).replace("\\", "/")
    if bundle := block.attachments.get(name.removeprefix("attachment:")):
        return decode_image(*next(iter(bundle.items())))
    if not (directory / name).is_file():
        raise ValueError(f"the image {name} is missing. Restore the file, or paste it into the cell again.")
    block.linked_images.append(name)
    return (directory / name).read_bytes()
