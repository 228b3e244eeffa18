"""Build the report on three other blocks of seeds, and exit with status 1 if a claim fails on any."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
SEED_BLOCKS = range(100, 132), range(200, 232), range(300, 332)  # neither reported nor used for tuning


def find_failed_claims(seeds: range) -> list[str]:
    """Run hw-report on copies of the notebooks with `seeds`, and return its lines about failed claims."""
    with TemporaryDirectory() as directory:
        copies = []
        for path in sorted(NOTEBOOK_DIRECTORY.glob("hw*.ipynb")):
            notebook = nbformat.read(path, 4)
            for cell in notebook.cells:
                cell.source = re.sub(r"(?m)^report_seeds =.*", f"report_seeds = {seeds}", cell.source)
            copies.append(Path(directory, path.name))
            nbformat.write(notebook, copies[-1])
        command = [Path(sys.executable).with_name("hw-report"), *copies]
        process = subprocess.run(command, cwd=directory, stderr=subprocess.PIPE, encoding="utf-8")
    if process.returncode:
        sys.exit(process.stderr)
    lines = process.stderr.splitlines()
    return [line.strip() for line in lines if re.search("a (claim|finding|premise) fails", line)]


if __name__ == "__main__":
    failure_count = 0
    for seeds in SEED_BLOCKS:
        lines = find_failed_claims(seeds)
        print(f"Seeds {seeds[0]} to {seeds[-1]}:", *lines or ["every claim holds."], sep="\n  ", flush=True)
        failure_count += len(lines)
    sys.exit(failure_count > 0)
