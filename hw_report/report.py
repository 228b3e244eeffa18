"""The steps of one hw-report build: check, execute, typeset, pack and write."""

import sys
from argparse import Namespace
from pathlib import Path

from hw_report import excluded_cells, output_files, pdf, title_page
from hw_report.cells import read_notebook
from hw_report.execute import execute_notebooks
lazy from hw_report.hand_in import HandIn

NO_AUTHOR = "the title page names no author. Fill in the notebook's first cell and save it, or use --author."
OUTPUT_OPTION = "-o FILE (with make: OUTPUT=FILE)"


def build_report(options: Namespace, temporary_directory: Path) -> None:
    notebooks = {path: read_notebook(path) for path in options.notebooks}
    warnings = []
    for path, notebook in notebooks.items():
        if options.short:
            excluded_cells.skip_appendix(notebook)
        warnings += excluded_cells.list_excluded_edits(path, notebook)
    archive_path = options.output.with_suffix(".zip")
    targets = [options.output, archive_path] if options.zip else [options.output]
    for target in targets:
        output_files.check_replaceable(target, OUTPUT_OPTION)
    pdf.check_tools()

    if options.zip:  # which takes one notebook
        hand_in = HandIn(path, options, temporary_directory)
        execute_notebooks(notebooks, "zip", str(temporary_directory))
    else:
        execute_notebooks(notebooks, "print")

    print("Typesetting", file=sys.stderr)
    overrides = {key: lines for key in title_page.FIELDS if (lines := getattr(options, key))}
    fields = title_page.read_fields(notebooks) | overrides
    report = pdf.build_pdf(notebooks, fields, hidden=["input", "source"] if options.no_code else ())
    if not any(fields["author"]):
        warnings.insert(0, NO_AUTHOR)
    warnings += report.warnings
    contents: dict[Path, bytes | Path] = {options.output: report.pdf}
    summary = []

    if options.zip:
        exclusions = excluded_cells.describe_exclusions(notebook)
        if overrides:
            title_page.write_fields(notebook, fields)
        contents[archive_path] = hand_in.write_archive(notebook, report.pdf, report.linked_images)
        summary = hand_in.summary + exclusions
        warnings += hand_in.warnings

    figure_directory = options.output.parent / "figures"
    for name, image in report.figures.items():
        if output_files.is_figure_replaceable(figure_directory / name, image):
            contents[figure_directory / name] = output_files.add_figure_checksum(image)
        else:
            warnings.append(
                f"{figure_directory / name} is kept: it was not written by hw-report, or was modified since. "
                "The PDF has the notebook's figure. To renew the file, delete it."
            )
    for target in targets:
        output_files.check_replaceable(target, OUTPUT_OPTION)  # it may have changed during the run
    output_files.replace_files(contents)
    written = [*map(str, targets), *([f"{figure_directory}/"] if len(contents) > len(targets) else [])]
    print(f"Wrote {', '.join(written)}", *summary, sep="\n", file=sys.stderr)
    if warnings:
        print("Check before you hand it in:", *warnings, sep="\n  ", file=sys.stderr)
