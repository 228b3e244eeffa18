"""hw-report, refresh and jupyter nbconvert, with real kernels."""

import errno
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from nbformat.v4 import new_raw_cell
from report_tools import (
    HW_REPORT,
    NBCONVERT,
    add_tags,
    build_text,
    extract_text,
    get_image_sizes,
    make_code,
    make_display,
    make_markdown,
    make_png_base64,
    make_stream,
    normalize_text,
    read_pages,
    read_pdf_text,
    save_notebook,
    write_files,
)

from hw_report import ReportError, cli, pandoc
from hw_report.cells import read_notebook
from hw_report.excluded_cells import list_excluded_edits, skip_appendix
from hw_report.output_files import add_figure_checksum, add_pdf_checksum, replace_files
from hw_report.pdf import build_pdf
from hw_report.stored_format import WIDGET_VIEW

AUTHOR = r'Zoë O"Neil #1 $x$ \relax'
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="65" height="20"><circle r="9"/></svg>'
FIGURE = f"""
import os
is_vector = os.environ.get("HW_REPORT_VECTOR")
image = {{"image/svg+xml": {SVG!r}}} if is_vector else {{"image/png": {make_png_base64()!r}}}
display(image | {{{WIDGET_VIEW!r}: {{"model_id": os.urandom(8).hex()}}}}, raw=True,
        metadata={{"hw_report": {{"role": "figure", "name": "dot"}}}})
"""
SOURCE = """display({"text/markdown": "```python\\nalgorithm()\\n```"}, raw=True,
metadata={"hw_report": {"role": "source"}})"""
INTERACT = "import ipywidgets\nipywidgets.interact(lambda n=3: print('twice', 2 * n));"
KERNEL = {"name": "conda-env-other", "display_name": "Other"}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """Change to a working directory that has an earlier report."""
    directory = tmp_path / "my Übung"
    (directory / "figures").mkdir(parents=True)
    (directory / "report.pdf").write_bytes(add_pdf_checksum(b"earlier\nstartxref\n"))
    for name in ("figures/dot.svg", "figures/mine.svg"):
        (directory / name).write_bytes(add_figure_checksum(b"earlier"))
    monkeypatch.chdir(directory)
    return directory


def test_build_needs_no_display_path_or_home(directory, tmp_path):
    check = f"""import subprocess, sys, matplotlib.pyplot
child_prefix = subprocess.check_output(["python", "-c", "import sys; print(sys.prefix)"], text=True)
assert sys.prefix == child_prefix.strip() == {sys.prefix!r}"""
    first = save_notebook(
        directory / "notebooks/a ü.ipynb", make_code(FIGURE), make_code(INTERACT), kernelspec=KERNEL
    )
    second = save_notebook(
        directory / "notebooks/b.ipynb",
        make_code(check),
        make_code(SOURCE),
        make_markdown("```\npseudocode\n```"),
        make_code("print(open('data.txt').read())"),
    )
    (directory / "notebooks/data.txt").write_text("beside the notebook")
    registered = tmp_path / "jupyter/kernels/python3/kernel.json"
    registered.parent.mkdir(parents=True)
    registered.write_text(json.dumps({"argv": ["no-such-python"], "display_name": "", "language": "python"}))
    before = read_files(directory)
    env = {key: value for key, value in os.environ.items() if not key.startswith(("XDG", "MPL", "DISPLAY"))}
    env |= {"HOME": str(first / "below a file"), "PATH": "", "JUPYTER_PATH": str(tmp_path / "jupyter")}

    options = ["--author", AUTHOR, "--author", "Bo, 12", "--title", "#Title *1*", "--no-code"]
    options += ["--subtitle", "RL", "--date", "1 May"]
    run = subprocess.run([*HW_REPORT, *options], env=env, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert f"Running {second.name}" in run.stderr
    after = read_files(directory)
    text = extract_text(read_pages(after[directory / "report.pdf"]))
    assert text == normalize_text(
        f"#Title *1* RL {AUTHOR} Bo, 12 1 May n 3 twice 6 1 pseudocode beside the notebook 2"
    )
    assert after[directory / "figures/dot.svg"] == add_figure_checksum(SVG.encode())
    assert {path.name for path in after if after[path] != before.get(path)} == {"report.pdf", "dot.svg"}
    assert before.keys() == after.keys()


def test_figures_are_written_beside_pdf(directory):
    expected = [
        add_tags(make_code(source), "raises-exception") for source in ('int("abc")', "!exit 3", "%typo")
    ]
    save_notebook(
        directory / "a.ipynb",
        make_code(FIGURE, metadata={"tags": ["hide-input"]}),
        make_code(SOURCE),
        *expected,
    )
    cli.main(["a.ipynb", "-o", "out/b.pdf"])
    text = extract_text(read_pages((directory / "out/b.pdf").read_bytes()))
    assert text.count("algorithm()") == 2
    assert normalize_text('----> 1 int("abc")') in text
    assert "ValueError" in text
    assert "^[" not in text
    assert "exitstatus3" in text
    assert "urandom" not in text
    assert (directory / "out/figures/dot.svg").read_text().startswith(SVG)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (make_code("{}['θ']"), "KeyError: 'θ'"),
        (make_code("import ipywidgets\nipywidgets.interact(lambda n=0: 1 / n)"), "ZeroDivisionError"),
        (make_code("# train\n%%time\nsteps = 110"), "UsageError: Line magic function `%%time` not found"),
        (make_code("%matplotlib inline # plots"), "UsageError: unrecognized arguments"),
        (make_code("!exit 3"), "CalledProcessError: Command 'exit 3' returned non-zero exit status 3"),
        (make_code("os._exit(1)"), "the kernel died"),
        (make_markdown(r"$\nosuchmacro$"), "cannot set the formula"),
    ],
)
def test_failed_build_names_cell_and_changes_nothing(directory, capsys, cell, cause):
    save_notebook(directory / "a.ipynb", make_code(FIGURE), cell)
    before, children = read_files(directory), psutil.Process().children()
    with pytest.raises(SystemExit, match=r"^1$"):
        cli.main(["a.ipynb"])
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"hw-report: a.ipynb, cell 2: {cause}")
    assert read_files(directory) == before
    assert psutil.Process().children() == children


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_interrupt_names_cells_and_cleans_up(directory, tmp_path, signal_name):
    hang = f"""import os, subprocess, time
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
for process_id in os.getpid(), child.pid:
    os.mkdir({str(tmp_path)!r} + f"/{{process_id}}.pid")
time.sleep(600)"""
    for name in "abc":
        save_notebook(f"notebooks/{name}.ipynb", make_markdown("Text"), make_code(hang))
    before = read_files(directory)
    (tmp_path / "temporary").mkdir()
    env = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    # A background job inherits an ignored SIGINT, and nohup an ignored SIGHUP.
    restore = "from signal import *; signal(SIGINT, default_int_handler); signal(SIGHUP, SIG_DFL); "
    command = [*HW_REPORT[:2], restore + HW_REPORT[2]]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        while len(list(tmp_path.glob("*.pid"))) < 4 and process.poll() is None:
            time.sleep(0.05)
        descendants = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
        process.send_signal(signal.Signals[signal_name])
        messages = process.communicate()[1].splitlines()
    assert messages[2:] == ["hw-report: interrupted in a.ipynb, cell 2 and b.ipynb, cell 2"]
    assert process.returncode == 130
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            assert descendant.status() == psutil.STATUS_ZOMBIE
    assert list((tmp_path / "temporary").iterdir()) == []
    assert read_files(directory) == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--colour"], 2, "--colour"),
        (["a.ipynb", "-o", "a.ipynb"], 2, "-o needs"),
        (["--refresh", "--short", "a.ipynb"], 2, "no other option"),
        (["--refresh"], 2, "no notebook named"),
        (["a.ipynb", "--include", "figures"], 2, "--include requires --zip"),
        (["a.ipynb", "--zip", "--include", "lost.csv"], 2, "no such file or directory: lost.csv"),
        (["a.ipynb", "b.ipynb", "--zip"], 2, "--zip takes one notebook"),
        (["report.pdf"], 2, "-o needs"),
        (["missing.ipynb"], 1, "missing.ipynb: No such file"),
        (["figures/mine.svg"], 1, "mine.svg: not a Jupyter notebook"),
    ],
)
def test_usage_error_is_one_line(directory, capsys, arguments, status, message):
    with pytest.raises(SystemExit, match=f"^{status}$"):
        cli.main(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_version_imports_no_heavy_module():
    command = [sys.executable, "-X", "importtime", *HW_REPORT[1:], "--version"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.stdout == f"hw-report {version('hw-lib')}\n"
    assert not [name for name in ("nbformat", "nbclient", "numpy", "typst") if name in run.stderr]


def test_default_notebooks_exclude_scratch_copies(directory, monkeypatch, capsys):
    monkeypatch.setattr(cli, "PACKAGE_DIRECTORY", directory / "site/hw_report")
    scratch = [
        save_notebook(Path("notebooks", name), make_code("1 / 0"))
        for name in ("Untitled.ipynb", "a-Copy1.ipynb")
    ]
    for parent in ("site/notebooks", "site/hw_report/notebooks", "notebooks"):
        save_notebook(directory / parent / "a.ipynb", make_markdown(f"# In {parent}"))
        cli.main([])
        assert read_pdf_text("report.pdf") == f"In{parent}1"
        first_line = capsys.readouterr().err.splitlines()[0]
        assert first_line.startswith("Skipped")
        assert all(path.name in first_line for path in scratch)


def test_short_build_skips_appendix(directory):
    appendix = (
        make_markdown("More", metadata={"tags": ["appendix"]}),
        make_code("print(open('ran', 'w').mode)"),
    )
    before = save_notebook(directory / "a.ipynb", make_markdown("Answers"), *appendix).read_bytes()
    cli.main(["a.ipynb", "--short"])
    assert read_pdf_text("report.pdf") == "aAnswers1"
    assert not Path("ran").exists()
    cli.main(["a.ipynb", "--no-code"])
    assert read_pdf_text("report.pdf") == "aAnswersMorew1"
    assert Path("a.ipynb").read_bytes() == before


def test_failed_conditions_are_listed_and_premise_is_printed_once(directory, capsys):
    lines = """from hw_lib.display import page
        page.answer("1", "Fact.", "Wrong.", {"J rises": False})
        page.premise("No expert.", {"it arrives": False}, "Raise γ.")
        page.finding("Unfounded.", True, "Second fact.")
        page.answers()
        page.check_claims({"J falls": True})
        page.premise("No lake.", False, "Too late for the table.")"""
    save_notebook(directory / "a.ipynb", *[make_code(line.strip()) for line in lines.splitlines()])
    cli.main(["a.ipynb", "--no-code"])
    assert read_pdf_text("report.pdf") == normalize_text(
        """a No expert. Raise γ. The sheet asks Answer 1 Fact.
        Answer to 1. Fact. Second fact. No lake. Too late for the table. 1"""
    )
    assert capsys.readouterr().err.splitlines()[-5:-1] == [
        "  a.ipynb, cell 2: a finding fails. It is not true that J rises.",
        "  a.ipynb, cell 3: a premise fails. It is not true that it arrives. Raise γ.",
        "  a.ipynb, cell 4: a finding fails. It is not true that it arrives.",
        "  a.ipynb, cell 6: a claim fails. It is not true that it arrives.",
    ]


def test_interact_plots_finish_and_screen_only_cells_are_skipped(directory):
    plot = "from matplotlib.pyplot import plot, show\n"
    plot += "__import__('ipywidgets').interact(lambda n=3: plot([n]) and show());"
    cells = [each for n in range(4) for each in (make_code(plot), make_code(f"print('§', {n})"))]
    save_notebook(
        directory / "a.ipynb",
        *cells,
        make_code("1 / 0", metadata={"tags": ["screen-only"]}),
        make_markdown("![](//a.org/b)"),
    )
    run = subprocess.run([*HW_REPORT, "a.ipynb", "--no-code"], capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    report = read_pages(Path("report.pdf").read_bytes())
    assert sum(len(get_image_sizes(page)) for page in report) == extract_text(report).count("§") == 4
    assert run.stderr.splitlines()[-1].startswith("  a.ipynb, cell 10: not printed: the web image")


@pytest.mark.skipif(sys.platform == "win32", reason="makes a symbolic link")
def test_output_symlink_is_followed(directory):
    Path("link.pdf").symlink_to("report.pdf")
    cli.main([str(save_notebook(directory / "a.ipynb", make_markdown("Words"))), "-o", "link.pdf"])
    assert Path("link.pdf").is_symlink()
    assert read_pdf_text("report.pdf") == "aWords1"


@pytest.fixture
def foreign_pandoc(tmp_path):
    """Yield an executable for another processor, as the bundled pandoc is on Apple silicon."""
    path = tmp_path / "pandoc"
    path.write_bytes(b"\xcf\xfa\xed\xfe")
    path.chmod(0o755)
    pandoc.find_executable.cache_clear()
    yield str(path)
    pandoc.find_executable.cache_clear()


def test_native_pandoc_replaces_broken_one(foreign_pandoc, monkeypatch):
    monkeypatch.setattr(pandoc, "CANDIDATES", [foreign_pandoc, *pandoc.CANDIDATES])
    assert build_text(make_markdown("$x$"))[0] == "sheetx1"


@pytest.mark.parametrize(
    ("failure", "message"),
    [("pandoc", "brew install pandoc"), ("output", "cannot write"), ("temporary directory", "No space left")],
)
def test_requirements_are_checked_before_execution(
    directory, foreign_pandoc, monkeypatch, capsys, failure, message
):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    if failure == "pandoc":
        monkeypatch.setattr(pandoc, "CANDIDATES", [foreign_pandoc, "no-such-pandoc"])
    if failure == "temporary directory":
        monkeypatch.setattr(shutil, "copy", raise_disk_full)
    save_notebook(directory / "a.ipynb", make_code("open('ran', 'w')"))
    with pytest.raises(SystemExit, match=r"^1$"):
        cli.main(["a.ipynb", "-o", "report.pdf/a.pdf" if failure == "output" else "a.pdf"])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("ran").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_interrupt_stops_typesetting(directory):
    save_notebook(directory / "a.ipynb", new_raw_cell("a line\n" * 300_000))
    before = read_files(directory)
    with psutil.Popen([*HW_REPORT, "a.ipynb"], stderr=subprocess.PIPE, text=True) as run:
        assert "Typesetting\n" in iter(run.stderr.readline, "")
        typst = []
        while not typst and run.poll() is None:
            with suppress(psutil.Error):
                typst = [child for child in run.children() if "typeset.py" in "".join(child.cmdline())]
        while typst[0].cpu_times().user < 0.3:
            time.sleep(0.05)
        run.terminate()
        assert run.stderr.read() == "hw-report: interrupted\n"
    with suppress(psutil.NoSuchProcess):
        while typst[0].status() != psutil.STATUS_ZOMBIE:
            assert typst[0].cpu_times().user < 3  # the whole job takes many times that
            time.sleep(0.05)
    assert read_files(directory) == before


def test_refresh_keeps_concurrent_edit(directory, capsys):
    edited = save_notebook(directory / "edited.json", make_markdown("my edit")).read_bytes()
    first = save_notebook(
        directory / "notebooks/a.ipynb", make_code("import shutil; shutil.copy('../edited.json', 'a.ipynb')")
    )
    second = save_notebook(directory / "notebooks/b.ipynb", make_code("6 * 7"))
    with pytest.raises(SystemExit, match=r"^1$"):
        cli.main(["--refresh"])
    assert "a.ipynb: saved during the run" in capsys.readouterr().err
    assert first.read_bytes() == edited
    assert read_notebook(second).cells[0].outputs[0].data["text/plain"] == "42"


def test_refresh_runs_screen_only_cells_and_renumbers(directory):
    explorer = make_code("new_sheet = print\nnew_sheet(9)", metadata={"tags": ["screen-only"]})
    path = save_notebook(directory / "a.ipynb", explorer, make_markdown('<a id="eq-a"></a>$$a$$ [](#eq-a)'))
    cli.main(["--refresh", "a.ipynb"])
    explorer, prose = read_notebook(path).cells
    assert explorer.outputs[0].text == "9\n"
    assert prose.source.endswith("\\tag{9.1}$$ [(9.1)](#eq-a)")


def test_replace_files_is_atomic(directory):
    before = read_files(directory)
    with pytest.raises(ReportError, match="figures"):
        replace_files({directory / "report.pdf": b"new", directory / "figures": b"a directory is in the way"})
    assert read_files(directory) == before


def test_refresh_is_reproducible(directory, monkeypatch):
    monkeypatch.setenv("HW_REPORT_VECTOR", "1")
    streams = make_code("print(1, flush=True); print(2); display(3); print(4)", metadata={"execution": {}})
    python = {"name": "python", "version": "3.0.0"}
    path = save_notebook(
        directory / "notebooks/a.ipynb", make_code(FIGURE), streams, kernelspec=KERNEL, language_info=python
    )
    cli.main(["--refresh"])
    first = path.read_text()
    cli.main(["--refresh", str(path)])
    assert path.read_text() == first
    figure, streams = read_notebook(path).cells
    assert figure.outputs[0].data == {"image/png": make_png_base64()}
    assert [output.get("text") for output in streams.outputs] == ["1\n2\n", None, "4\n"]
    assert not [word for word in ('"widgets"', '"execution"', "3.0.0") if word in first]
    assert read_notebook(path).metadata.kernelspec == KERNEL


def test_failed_refresh_changes_no_notebook(directory):
    save_notebook(directory / "notebooks/a.ipynb", make_code("1"))
    save_notebook(directory / "notebooks/b.ipynb", make_code("1 / 0"))
    before = read_files(directory)
    with pytest.raises(SystemExit, match=r"^1$"):
        cli.main(["--refresh"])
    assert read_files(directory) == before


def test_nbconvert_exports_as_saved_and_fails_without_traceback(directory):
    save_notebook(
        directory / "good.ipynb", make_code("never_run()"), make_display({"image/png": make_png_base64()})
    )
    save_notebook(directory / "bad.ipynb", make_markdown("![](lost.png)"))
    command = [*NBCONVERT, "--no-input", "good.ipynb", "./good.ipynb", "bad.ipynb"]  # replaces its own PDF
    run = subprocess.run(command, capture_output=True, text=True)
    (page,) = read_pages(Path("good.pdf").read_bytes())
    assert (extract_text([page]), get_image_sizes(page)) == ("good1", [(40, 20)])
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith(
        "PDF_report: bad.ipynb, cell 1: the image lost.png is missing"
    )
    assert "Traceback" not in run.stderr


def test_file_menu_returns_pdf_or_message(directory, tmp_path):
    pytest.importorskip("jupyter_server")
    save_notebook(directory / "good.ipynb", make_markdown("- Author: Zoë", metadata={"tags": ["title-page"]}))
    save_notebook(directory / "bad.ipynb", make_markdown(r"$\nosuchmacro 5\%$"))
    runtime, token = tmp_path / "runtime", os.urandom(16).hex()
    env = os.environ | {"JUPYTER_RUNTIME_DIR": str(runtime), "JUPYTER_CONFIG_DIR": str(runtime)}
    command = [sys.executable, "-m", "jupyter_server", "--ip=127.0.0.1", "--port=0", "--allow-root"]
    with psutil.Popen(command, env=env | {"JUPYTER_TOKEN": token}, stderr=subprocess.DEVNULL) as server:
        try:
            while not (ports := [at.laddr.port for at in server.net_connections() if at.status == "LISTEN"]):
                assert server.poll() is None
                time.sleep(0.1)
            url = f"http://127.0.0.1:{ports[0]}/nbconvert/PDF_report/{{}}.ipynb?token={token}"
            fetch = build_opener(ProxyHandler({})).open
            assert extract_text(read_pages(fetch(url.format("good")).read())) == "goodZoë1"
            with pytest.raises(HTTPError) as raised:
                fetch(url.format("bad"))
            assert (
                r"bad.ipynb, cell 1: cannot set the formula $\nosuchmacro 5\%$"
                in raised.value.read().decode()
            )
        finally:
            server.kill()


def test_open_files_are_completed(directory):
    source = """import gzip, json
from multiprocessing.pool import ThreadPool
ThreadPool(2).close()
plain = open("plain.txt", "w")
cycle = [open("cycle.txt", "w"), gzip.open("log.gz", "wt")]
json.cycle = [open("module.txt", "w")]
for file in plain, *cycle, *json.cycle:
    file.write("kept")
cycle.append(cycle)
json.cycle.append(json.cycle)"""
    cli.main([str(save_notebook("log.ipynb", make_code(source)))])
    assert [Path(f"{name}.txt").read_text() for name in ("plain", "cycle", "module")] == ["kept"] * 3
    assert gzip.decompress(Path("log.gz").read_bytes()) == b"kept"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("study", "study is defined in cell 3, which is in the appendix and did not run."),
        ("np", "np is defined in cell 1, which is tagged screen-only and did not run."),
        ("deleted", "For the traceback, restart the kernel in JupyterLab and run all cells."),
    ],
)
def test_name_error_hint_names_only_defining_cell(directory, capsys, name, hint):
    explorer = add_tags(make_code("%%time\nimport numpy as np\nprint(deleted)"), "screen-only")
    appendix = [add_tags(cell, "appendix") for cell in (make_markdown("Appendix"), make_code("study = 1"))]
    save_notebook("a.ipynb", explorer, *appendix, make_code(name))
    with pytest.raises(SystemExit, match=r"^1$"):
        cli.main(["a.ipynb", "--short"])
    assert capsys.readouterr().err.endswith(f"cell 4: NameError: name '{name}' is not defined. {hint}\n")


def test_modified_and_foreign_figures_are_kept(directory, capsys):
    signed = add_figure_checksum(b"<svg>\n</svg>\n")
    kept = {"drawn": b"<svg/>", "retouched": signed.replace(b"<svg>", b"<svg><g/>")}
    renewed = {"cloned": signed, "crlf": signed.replace(b"\n", b"\r\n"), "unsigned": SVG.encode()}
    write_files({f"figures/{name}.svg": content for name, content in (kept | renewed).items()})
    cells = [make_display({"image/svg+xml": SVG}, role="figure", name=name) for name in kept | renewed]
    cli.main([str(save_notebook("a.ipynb", *(add_tags(cell, "skip-execution") for cell in cells)))])
    contents = {name: Path(f"figures/{name}.svg").read_bytes() for name in kept | renewed}
    assert contents == kept | dict.fromkeys(renewed, add_figure_checksum(SVG.encode()))
    assert re.findall(r"(\w+).svg is kept", capsys.readouterr().err) == list(kept)


@pytest.mark.parametrize("arguments", [["hw09.ipynb"], ["--stdin", "--output", "hw09"]])
def test_nbconvert_keeps_annotated_pdf(directory, arguments):
    notebook = save_notebook("hw09.ipynb", make_markdown("Words")).read_text()
    annotated = Path("report.pdf").read_bytes() + b"an incremental update"
    write_files({"hw09.pdf": annotated})
    process = subprocess.run([*NBCONVERT, *arguments], input=notebook, capture_output=True, text=True)
    assert process.stderr.splitlines()[-1].startswith("PDF_report: cannot overwrite hw09.pdf")
    assert Path("hw09.pdf").read_bytes() == annotated


def test_missing_author_is_reported(directory, capsys):
    for name, author in ("a", ""), ("b", "Zoë"):
        save_notebook(f"notebooks/{name}.ipynb", add_tags(make_markdown(f"- Author: {author}"), "title-page"))
    cli.main(["notebooks/a.ipynb"])
    assert "names no author" in capsys.readouterr().err
    cli.main([])
    assert "names no author" not in capsys.readouterr().err


def test_export_after_edit_reports_stale_outputs(directory):
    table = "from hw_lib.display import page\npage.show(page.Table(['x'], [[variance]]), 'x', 'Variance.')"
    path = save_notebook("a.ipynb", *map(make_code, ["variance = 0.5\n", "%reset -f out", table, "x = 1"]))
    cli.main(["--refresh", "a.ipynb"])
    for edited_index, expected in (3, []), (2, ["[3]"]), (0, ["[1]"]):
        notebook = read_notebook(path)
        notebook.cells[edited_index].source += "\nvariance = 2.0"
        report = build_pdf({path: notebook})
        assert [warning.split("below them: ")[1][:3] for warning in report.warnings] == expected
        assert extract_text(read_pages(report.pdf)).startswith("aMaybeoutofdate:") == bool(expected)


def test_refresh_keeps_skipped_output_and_marks_widgets(directory):
    skipped = add_tags(make_stream("six hours"), "skip-execution")
    skipped.source = "1 / 0"
    widgets = make_code("import ipywidgets\nipywidgets.interact(lambda n=3: n)\nipywidgets.IntSlider(7)")
    path = save_notebook("a.ipynb", skipped, add_tags(widgets, "hide-input"))
    cli.main(["--refresh", "a.ipynb"])
    assert read_notebook(path).cells[0] == skipped
    text = extract_text(read_pages(build_pdf({path: read_notebook(path)}).pdf))
    assert text.count("Notprinted:awidget") == 2
    assert "IntSlider" not in text


def test_edits_of_excluded_cells_are_reported(directory):
    tags = {"Predict first.": "screen-only", "Ours": "appendix", "Too": "appendix"}
    path = save_notebook("a.ipynb", *(add_tags(make_markdown(text), tag) for text, tag in tags.items()))
    cli.main(["--refresh", "a.ipynb"])
    notebook = read_notebook(path)
    notebook.cells[0].source += " It will fall."
    notebook.cells.append(add_tags(make_markdown("A rewritten copy"), "appendix"))
    (screen_warning,) = list_excluded_edits(path, notebook)
    assert screen_warning.startswith("a.ipynb, cell 1 (“Predict first. It will fall.”): edited, but excluded")
    skip_appendix(notebook)
    _, warning = list_excluded_edits(path, notebook)
    assert warning.startswith(
        "a.ipynb, cell 4 (“A rewritten copy”): edited, but excluded by its tag appendix"
    )


def test_single_appendix_tag_extends_to_last_cell(directory):
    appendix = add_tags(make_markdown("More"), "appendix"), make_code("x = 1"), make_markdown("End")
    notebook = read_notebook(
        path := save_notebook("a.ipynb", make_markdown("Answers"), *appendix, make_code(""))
    )
    assert list_excluded_edits(path, notebook) == []
    skip_appendix(notebook)
    (warning,) = list_excluded_edits(path, notebook)
    assert warning.startswith("a.ipynb, cells 3-4 (“x = 1”): excluded with the appendix.")
