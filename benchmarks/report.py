"""Measure the time and memory of typesetting: the stored notebooks, ten copies, and long output."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
from nbformat.v4 import new_code_cell, new_notebook, new_output
from pypdf import PdfReader

ROOT = Path(__file__).parents[1]
BUILD_SCRIPT = """
import sys
from pathlib import Path
from hw_report.cells import read_notebook
from hw_report.pdf import build_pdf
notebooks = {path: read_notebook(path) for path in sorted(Path().glob("*.ipynb"))}
print(flush=True)
Path("report.pdf").write_bytes(build_pdf(notebooks).pdf)
"""


def copy_notebooks(count: int) -> list[nbformat.NotebookNode]:
    """Return `count` copies of the stored notebooks, with distinct SVG figures."""
    notebooks = []
    for copy in range(count):
        for path in sorted(ROOT.glob("notebooks/hw*.ipynb")):
            notebooks.append(nbformat.read(path, 4))
            for output in (output for cell in notebooks[-1].cells for output in cell.get("outputs", [])):
                metadata = output.get("metadata", {}).get("hw_report", {})
                if metadata.get("role") == "figure":
                    if (file := ROOT / "figures" / f"{metadata['name']}.svg").exists():
                        output.data = {"image/svg+xml": f"{file.read_text('utf-8')}<!-- {copy} -->"}
                    metadata["name"] += f"_{copy}"
    return notebooks


def create_stream_notebook(text: str) -> list[nbformat.NotebookNode]:
    return [new_notebook(cells=[new_code_cell(outputs=[new_output("stream", text=text)])])]


def measure_typesetting(name: str, notebooks: list[nbformat.NotebookNode]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        for number, notebook in enumerate(notebooks):
            nbformat.write(notebook, Path(directory, f"{number:02}.ipynb"))
        with psutil.Popen(
            [sys.executable, "-c", BUILD_SCRIPT], cwd=directory, stdout=subprocess.PIPE
        ) as build:
            build.stdout.readline()  # the imports are done
            start, peak_bytes = time.perf_counter(), 0
            while build.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(
                        peak_bytes, sum(each.memory_info().rss for each in [build, *build.children()])
                    )
                time.sleep(0.05)
        seconds, pages = time.perf_counter() - start, len(PdfReader(Path(directory, "report.pdf")).pages)
    print(f"| {name} | {pages} | {seconds:.1f} | {peak_bytes / 1e6:.0f} |", flush=True)


def main() -> None:
    print("\n| Typeset input | Pages | Seconds | Peak memory (MB) |\n|:--|--:|--:|--:|")
    measure_typesetting("The report", copy_notebooks(1))
    measure_typesetting("Ten times the report", copy_notebooks(10))
    for count in 10_000, 100_000:
        measure_typesetting(
            f"{count:,} printed lines",
            create_stream_notebook("\n".join(f"episode {n}" for n in range(count))),
        )
    for count in 20_000, 200_000:
        measure_typesetting(f"{count:,} numbers on one line", create_stream_notebook(str(list(range(count)))))


if __name__ == "__main__":
    main()
