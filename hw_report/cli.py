"""The hw-report command: its arguments, signals and exit status."""

import argparse
import re
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn
lazy from importlib.metadata import version

from hw_report import PACKAGE_DIRECTORY, ReportError
lazy from hw_report.refresh import refresh_notebooks
lazy from hw_report.report import build_report

SCRATCH_NAME = re.compile(r"Untitled\d*|(.*)-Copy\d+")  # the default names in Jupyter
TERMINATION_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def select_notebooks(named: list[Path], directories: list[Path]) -> list[Path]:
    """Return the `named` notebooks, or those of the first non-empty directory, without scratch copies."""
    for paths in [named] if named else [sorted(directory.glob("[!.]*.ipynb")) for directory in directories]:
        scratch = []
        for path in paths:
            match = SCRATCH_NAME.fullmatch(path.stem)
            if match and (not named or path.with_name(f"{match[1]}.ipynb") in named):
                scratch.append(path)
        if scratch:
            print("Skipped until renamed:", *scratch, file=sys.stderr)
        if selected := [path for path in paths if path not in scratch]:
            return selected
    return []


def parse_arguments(parser: ArgumentParser, argv: list[str] | None) -> argparse.Namespace:
    add, cell_default = parser.add_argument, "default: from the title-page cell"
    add("notebooks", nargs="*", type=Path, metavar="NOTEBOOK", help="default: ./notebooks, else hw-lib's own")
    add("-o", "--output", type=Path, default="report.pdf", metavar="FILE", help="default: report.pdf")
    add("--short", action="store_true", help="neither run nor print the appendices")
    add("--zip", action="store_true", help="also pack the PDF with the notebook, its inputs and the library")
    add("--include", action="append", default=[], type=Path, metavar="PATH", help="file or directory to pack")
    add("--author", action="append", metavar="NAME", help=f"once for each author; {cell_default}")
    add("--title", action="append", metavar="TEXT", help=f"{cell_default} or the metadata")
    add("--subtitle", action="append", metavar="TEXT", help=f"such as the course; {cell_default}")
    add("--date", action="append", metavar="TEXT", help=cell_default)
    add("--no-code", action="store_true", help="hide code cells and source listings")
    add("--refresh", action="store_true", help="write no PDF, but store fresh outputs in the notebooks")
    add("--version", action="version", version=f"hw-report {version('hw-lib')}")
    options = parser.parse_intermixed_args(argv)
    if options.refresh and vars(options) | {"notebooks": []} != vars(parser.parse_args(["--refresh"])):
        parser.error("--refresh takes notebooks, and no other option")
    is_project_root = Path("hw_lib").is_dir()  # as in an unpacked hand-in
    directories = [Path("notebooks"), Path()] if is_project_root else [Path("notebooks")]
    if not options.refresh:  # a wheel, a checkout
        directories += [PACKAGE_DIRECTORY / "notebooks", PACKAGE_DIRECTORY.parent / "notebooks"]
    options.notebooks = notebooks = select_notebooks(options.notebooks, directories)
    if not notebooks:
        parser.error("no notebook named, and none in ./notebooks")
    if options.zip and len(notebooks) > 1:
        parser.error(f"--zip takes one notebook. Name one of {', '.join(map(str, notebooks))}")
    if options.output.suffix.lower() != ".pdf" or options.output.resolve() in map(Path.resolve, notebooks):
        parser.error(f"-o needs the name of a .pdf file that is no notebook, not {options.output}")
    if options.include and not options.zip:
        parser.error("--include requires --zip")
    if missing := [str(path) for path in options.include if not path.exists()]:
        parser.error(f"--include: no such file or directory: {', '.join(missing)}")
    return options


def _handle_termination(signal_number: int, frame: object) -> NoReturn:
    for number in TERMINATION_SIGNALS:  # a closing terminal repeats SIGHUP, which would abort the clean-up
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main(argv: list[str] | None = None) -> None:
    """Run the command. Every failure ends with a one-line message and an exit status."""
    parser = ArgumentParser(prog="hw-report", description="Run notebooks and write one PDF, with figures/.")
    options = parse_arguments(parser, argv)
    # nbformat imports this through jsonschema and never uses it, which takes over a second.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        with ExitStack() as stack:
            for number in TERMINATION_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
                    stack.callback(signal.signal, number, signal.signal(number, _handle_termination))
            if options.refresh:
                refresh_notebooks(options.notebooks)
            else:
                build_report(options, Path(stack.enter_context(TemporaryDirectory(prefix="hw-report-"))))
    except (ReportError, OSError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    except KeyboardInterrupt as interrupt:
        locations = " and ".join(filter(None, interrupt.args))
        parser.exit(130, f"{parser.prog}: interrupted{locations and ' in '}{locations}\n")
