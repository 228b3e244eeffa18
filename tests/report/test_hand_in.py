"""The hand-in archive: what it packs, what it only lists, and that it rebuilds the PDF."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path
from zipfile import ZipFile

import matplotlib
import nbformat
import pytest
from nbformat.v4 import new_output
from report_tools import (
    HW_REPORT,
    ROOT,
    add_tags,
    make_code,
    make_markdown,
    make_png,
    normalize_text,
    read_pdf_text,
    save_notebook,
    write_files,
)

from hw_report import cli
from hw_report.cells import read_notebook
from hw_report.project import get_exclusion_reason

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses a POSIX shell and symbolic links")
FIXED_ENTRIES = {"report.pdf", "README.md", "LICENSE", "pyproject.toml", "conftest.py", "tests/nbval.cfg"}
PLOT = """from matplotlib.figure import Figure
from hw_lib.display import page
figure = Figure((2, 1), layout="constrained")
figure.subplots().plot([1, 50])
page.show(figure, "plot", f"Variance {variance}.")"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    directory = tmp_path / "my Übung"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def library():
    """Make the working directory a project, with a minimal library."""
    write_files({"hw_lib/__init__.py": b"OWNER = 'the student'\n"})


def list_entries(path="report.zip"):
    with ZipFile(path) as archive:
        return {name for name in archive.namelist() if not name.endswith("/")} - FIXED_ENTRIES


def build_zip(capsys, *cells, path="notebooks/a.ipynb", options=()):
    """Return the packed files outside the library's sources, and the command's messages."""
    save_notebook(path, *cells)
    cli.main([path, "--short", "--zip", "--author", "Zoë", *options])
    messages = capsys.readouterr().err
    packed = {
        name
        for name in list_entries()
        if not re.match(r"hw_(lib|report)/.*\.(py|js|css|lua|typ|json)$", name)
    }
    listed = re.search(r"the library:\n((?:  .*\n)+)", messages)[1]
    assert {line.strip() for line in listed.splitlines()} == packed
    return packed, messages


def get_listed_files(messages):
    return {shlex.split(name)[0] for name in re.findall(r"(?m)^  --include (.*)", messages)}


def get_excluded_inputs(messages):
    matches = re.findall(r"an input is (.*), and is packed only with --include (.*)", messages)
    return {os.path.relpath(shlex.split(name)[0]): reason for reason, name in matches}


def run_nbval(directory):
    command = [sys.executable, "-m", "pytest", "--nbval"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout


def assert_zip_rebuilds_pdf(monkeypatch):
    """Unpack the zip, delete the original directory, and run the command in the zip's README."""
    expected, original = read_pdf_text("report.pdf"), Path.cwd()
    shutil.unpack_archive("report.zip", original.with_name("tutor"))
    monkeypatch.chdir(original.with_name("tutor"))
    shutil.rmtree(original)
    Path("report.pdf").unlink()
    cli.main(shlex.split(re.search("`hw-report (.*)`", Path("README.md").read_text())[1]))
    assert read_pdf_text("report.pdf") == expected


def test_zip_has_inputs_and_rebuilds_pdf(tmp_path, monkeypatch, capsys):
    notebook = save_notebook(
        "notebooks/hw14.ipynb",
        add_tags(make_markdown("**Title page.** Fill it in.\n\n- Author: Old\n- Course: RL"), "title-page"),
        make_code("variance = 2.0\nprint('variance', variance)", outputs=[new_output("stream", text="old")]),
        make_code(PLOT),
        make_markdown("![](photo%20(1).png) [My diary](diary.txt) `![](diary.txt)`"),
        add_tags(make_markdown("![A sketch](my%20sketch.png)"), "screen-only"),
        make_code("import mine\nprint(mine.X, open(f'data/{1 + 1}.csv').read())\n3 * 7;"),
        make_code("import sqlite3\nsqlite3.connect('runs.db').close()"),
        add_tags(make_code("print('explorer')"), "screen-only"),
        add_tags(make_code("1 / 0", outputs=[new_output("stream", text="six hours")]), "skip-execution"),
        add_tags(make_markdown("Private note"), "remove-cell"),
        add_tags(make_code("1 / 0"), "appendix"),
    )
    inputs = {"photo (1).png": make_png(), "my sketch.png": make_png(), "mine.py": b"X = 5"}
    inputs |= {"data/2.csv": b"a,b", "runs.db": b""}
    others = {"diary.txt": b"", ".env": b"", "data/3.csv": b""}
    write_files({f"notebooks/{name}": content for name, content in (inputs | others).items()})
    subprocess.run([sys.executable, "-m", "compileall", "-q", "notebooks"], check=True)
    copy, original = shutil.copy(notebook, "notebooks/hw14-Copy1.ipynb"), notebook.read_bytes()

    cli.main([copy, str(notebook), "--short", "--zip", "--author", "*Zoë*, 12"])

    messages, text = capsys.readouterr().err, read_pdf_text("report.pdf")
    assert notebook.read_bytes() == original
    assert f"Skipped until renamed: {copy}" in messages
    assert get_listed_files(messages) == {copy, *(f"notebooks/{name}" for name in others)}
    assert messages.endswith(
        "In neither the PDF nor the zip: the appendix, cell 11\n"
        "In the zip's notebook, but not in the PDF: cell 10, tagged remove-cell (“Private note”)\n"
        "In the zip's notebook, but not in the PDF: cells 5, 8, tagged screen-only\n"
    )
    assert all(normalize_text(words) in text for words in ("RL *Zoë*, 12", "Variance 2.0", "six hours"))
    assert "explorer" not in text
    sources = {
        path.relative_to(ROOT).as_posix() for path in ROOT.glob("hw_[lr]*/**/*.*") if path.suffix != ".pyc"
    }
    assert list_entries() == {"hw14.ipynb", *inputs, *sources}
    shutil.unpack_archive("report.zip", tutor := tmp_path / "tutor")
    assert read_pdf_text(tutor / "report.pdf") == text

    _, settings, plot, *_, explorer, skipped, _ = read_notebook(tutor / "hw14.ipynb").cells
    assert [cell.outputs[0].text for cell in (settings, explorer)] == ["variance 2.0\n", "explorer\n"]
    assert skipped.outputs[0].text == "six hours"
    assert set(plot.outputs[0].data) == {"image/png", "text/plain"}  # an untrusted notebook shows no SVG
    figure = Path("figures/plot.svg").read_bytes()
    assert "5 passed, 1 skipped" in run_nbval(tutor)
    monkeypatch.chdir(tutor)
    cli.main([])
    assert read_pdf_text("report.pdf") == text
    assert Path("figures/plot.svg").read_bytes() == figure


@pytest.mark.usefixtures("library")
def test_mentioned_and_subprocess_files_are_listed_and_not_packed(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    inputs = {"mine.py": b"X = 1", "script.py": b"Y = 2"}
    others = {"train.py": b"import helper, shared, hw_lib; print(hw_lib.OWNER)", "helper.py": b""}
    others |= dict.fromkeys(["diary.txt", "grades.txt", "my log.txt", "log.txt", "runs/1.txt"], b"private")
    write_files({f"notebooks/{name}": content for name, content in (inputs | others).items()})
    write_files({"shared.py": b"", **{f"notebooks/many/{index}.txt": b"" for index in range(11)}})
    save_notebook("notebooks/part.ipynb", make_code("quarter = 0.25"))
    os.utime("notebooks/diary.txt", (5, 7))
    packed, messages = build_zip(
        capsys,
        make_code(
            'name = "x"\nprint(f"{name}.txt", "diary.txt")\n%run part.ipynb\n%run script.py\nimport mine'
        ),
        make_code('!cat grades.txt "my log.txt" runs/*\n!PYTHONPATH=.. python train.py\n!python train.py'),
        make_code("open('log.txt', 'a').close()"),
    )
    assert packed == {"a.ipynb", "part.ipynb", *inputs}
    assert get_listed_files(messages) == {"shared.py", *(f"notebooks/{name}" for name in [*others, "many"])}
    assert "Check before" not in messages
    assert read_pdf_text("report.pdf").count("thestudent") == 2
    assert os.stat("notebooks/diary.txt").st_atime == 5


@pytest.mark.usefixtures("library")
def test_private_inputs_are_named_and_packed_only_by_include(directory, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())
    expected = {
        "notebooks/token.txt": "listed in .gitignore",
        "notebooks/photo.png": "listed in .gitignore",
        "notebooks/.env": "hidden",
        "notebooks/link.csv": "outside the project",
        "../grades.csv": "outside the project",
    }
    write_files(
        {".gitignore": b"token.*\n*.png", "../linked.csv": b"linked", "notebooks/photo.png": make_png()}
    )
    write_files(dict.fromkeys(["notebooks/token.txt", "notebooks/.env", "../grades.csv"], b"secret"))
    Path("notebooks/link.csv").symlink_to(tmp_path / "linked.csv")
    source = """import mimetypes, pandas as pd, matplotlib.pyplot as plt
print([open(name).read() for name in ("token.txt", ".env", "link.csv", "../../grades.csv")])
mimetypes.init(), pd.Timestamp(0, tz="UTC"), plt.title("Libraries read fonts and settings");"""
    cells = make_code(source), make_markdown("![](photo.png)")

    packed, messages = build_zip(capsys, *cells)
    assert packed == {"a.ipynb"}
    assert get_excluded_inputs(messages) == expected

    packed, messages = build_zip(capsys, *cells, options=[f"--include={name}" for name in expected])
    assert packed == {os.path.relpath(name, tmp_path) for name in [*expected, "notebooks/a.ipynb"]}
    assert get_excluded_inputs(messages) == {}
    Path("../grades.csv").unlink()
    assert_zip_rebuilds_pdf(monkeypatch)


@pytest.mark.parametrize(
    ("name", "is_ignored"),
    [
        ("project/a.csv", False),
        ("project/a.key", True),
        ("project/data/a.log", True),
        ("project/data/keep.log", False),
        ("project/top.txt", True),
        ("project/data/top.txt", False),
        ("project/private/keep.log", True),
        ("project/alias.csv", True),
    ],
)
def test_ignore_rules_follow_git(directory, name, is_ignored):
    write_files({".gitignore": b"*.key", "project/.gitignore": b"*.log\r\n/top.txt\nprivate/\n"})
    write_files({f"project/{each}/.gitignore": b"!keep.log" for each in ("data", "private")})
    write_files({"../.gitignore": b"*.csv", ".git/HEAD": b"", "project/a.key": b""})
    Path("project/alias.csv").symlink_to("a.key")
    reason = get_exclusion_reason(directory / name, directory / "project")
    assert reason == ("listed in .gitignore" if is_ignored else None)


def test_repository_that_ignores_whole_project_does_not_apply(directory):
    write_files({".gitignore": b"*", "project/a.csv": b""})
    assert get_exclusion_reason(directory / "project/a.csv", directory / "project") is None


def test_inputs_are_packed_as_read_and_outputs_are_not(capsys, monkeypatch):
    inputs = ["results.csv", "appended.csv", "shell.csv", "deleted.csv", "updated.csv", "data/included.csv"]
    write_files(
        {f"notebooks/{name}": b"1\n" for name in [*inputs, "overwritten.csv", "data/.hidden", "out/old"]}
    )
    source = """import os, numpy as np
rows = open("results.csv").read()
with open("results.csv", "w") as file: file.write(rows + "2")
with open("appended.csv", "a") as file: file.write("2")
with open("updated.csv", "r+") as file: file.write(file.read())
with open("overwritten.csv", "w") as file: file.write("2")
open("shell.csv").close(), open("deleted.csv").close(), os.remove("deleted.csv")
!echo 2 | tee -a shell.csv data/included.csv generated.csv
np.save("out/scratch.npy", [1]), np.load("out/scratch.npy")
names = "results", "appended", "updated", "overwritten", "shell", "data/included", "generated"
print([open(f"{name}.csv").read() for name in names])"""
    packed, _ = build_zip(capsys, make_code(source), options=["--include", "notebooks/data"])
    assert packed == {"a.ipynb", *inputs}
    with ZipFile("report.zip") as archive:
        assert {archive.read(name) for name in inputs} == {b"1\n"}
    assert_zip_rebuilds_pdf(monkeypatch)


def test_concurrent_builds_are_independent():
    for name, other in "ab", "ba":
        write_files({f"{name}.txt": b"data"})
        source = f"""import os, time
open("{name}.txt").close(), os.mkdir("{name}.ready")
while not os.path.exists("{other}.ready"):  # until the other build has read "{other}.txt"
    time.sleep(0.05)"""
        save_notebook(f"{name}.ipynb", make_code(source))
    processes = [
        subprocess.Popen([*HW_REPORT, f"{name}.ipynb", "--zip", "-o", f"{name}.pdf"]) for name in "ab"
    ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.terminate()
    for name in "ab":
        entries = {entry for entry in list_entries(f"{name}.zip") if "/" not in entry}
        assert entries == {f"{name}.ipynb", f"{name}.pdf", f"{name}.txt"}


@pytest.mark.usefixtures("library")
def test_library_is_packed_as_sources_and_inputs(capsys, monkeypatch, tmp_path):
    unused = "notes.txt", "sarsa.py.bak", "private/marks.csv", "__pycache__/a.nbi", "secret.py", ".hidden.py"
    write_files(
        {f"hw_lib/{name}": b"" for name in unused} | {"../outside.py": b"", ".gitignore": b"secret.py"}
    )
    write_files({"hw_lib/mine.py": b"X = 5", "hw_lib/gains.csv": b"1,2"})
    Path("hw_lib/link.py").symlink_to(tmp_path / "outside.py")
    cell = make_code(
        'from hw_lib import OWNER, mine\nprint(OWNER, mine.X, open("../hw_lib/gains.csv").read())'
    )
    packed, messages = build_zip(capsys, cell, options=["--no-code"])
    assert packed == {"notebooks/a.ipynb", "hw_lib/gains.csv"}
    assert f"Running a.ipynb with {Path.cwd() / 'hw_lib'}" in messages
    library_entries = {name for name in list_entries() if name.startswith("hw_lib")}
    assert library_entries == {"hw_lib/__init__.py", "hw_lib/mine.py", "hw_lib/gains.csv"}
    assert read_pdf_text("report.pdf") == "aZoëthestudent51,21"
    assert_zip_rebuilds_pdf(monkeypatch)


@pytest.mark.usefixtures("library")
def test_notebook_stays_at_top_level_if_library_source_is_read_by_relative_path(capsys):
    cell = make_code("open('../hw_lib/__init__.py').close()")  # as Numba does
    assert build_zip(capsys, cell)[0] == {"a.ipynb"}


def test_linked_project_keeps_inputs_and_modes_are_normalized(capsys):
    write_files({"real/mine.py": b"X = 1", "real/tool": b""})
    Path("drive").symlink_to("real")
    Path("real/mine.py").chmod(0o600)
    Path("real/tool").chmod(0o700)
    os.utime("real/tool", (0, 0))
    source = "import os, sys\nsys.path.insert(0, os.path.dirname(os.getcwd()) + '/drive')\nimport mine\n"
    packed, _ = build_zip(capsys, make_code(source + "open('tool').close()"), path="drive/a.ipynb")
    assert packed == {"a.ipynb", "mine.py", "tool"}
    with ZipFile("report.zip") as archive:
        modes = {entry.filename: entry.external_attr >> 16 for entry in archive.infolist()}
    assert modes.pop("tool") == 0o100755
    assert set(modes.values()) == {0o100644}
    assert os.stat("report.zip").st_mode == os.stat("real/a.ipynb").st_mode


def test_large_file_reserved_name_and_absolute_path_are_reported(directory, capsys):
    write_files({"notebooks/big.bin": bytes(60_000_000), "notebooks/README.md": b"mine"})
    tracemalloc.start()
    _, messages = build_zip(capsys, make_code(f"open('README.md'), open('{directory}/notebooks/big.bin');"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "big.bin is packed, and has 60 MB." in messages
    assert "README.md is not packed: the zip has its own README.md" in messages
    assert f"a cell has the absolute path {directory}" in messages
    assert peak_bytes < 30e6


def test_cells_after_appendix_are_handed_in(capsys, monkeypatch):
    cells = [
        add_tags(make_code("import math"), "screen-only"),
        add_tags(make_markdown("## Appendix"), "appendix"),
        make_markdown("My remark\non the appendix"),
        add_tags(make_code("1 / 0"), "appendix"),
        make_markdown("## Our conclusion\n![](//example.org/a.png)"),
        make_code("print(math.floor(42.5))"),
    ]
    _, messages = build_zip(capsys, *cells)
    assert "a.ipynb, cell 3 (“My remark”): excluded with the appendix." in messages
    assert "a.ipynb, cell 5: not printed" in messages
    assert re.search("Ourconclusion.*42", read_pdf_text("report.pdf"))
    assert_zip_rebuilds_pdf(monkeypatch)
    sources = [cell.source for cell in read_notebook(Path("a.ipynb")).cells[1:]]
    assert sources == [cell.source for cell in (cells[0], *cells[4:])]


def test_zip_with_volatile_outputs_is_valid_and_passes_nbval():
    sources = [
        "import matplotlib.pyplot as plt\nplt.plot([1, 2], label='a')\nplt.legend()",
        "%%time\nx = 1",
        "%timeit -n 1 -r 2 x",
        "import warnings, tqdm\nwarnings.warn('old')\nsum(tqdm.trange(3))",
        "import pandas as pd\npd.DataFrame([1]).style",
        "!python -c 'import hw_lib, numba; print(1)'",
        "!exit 3",
    ]
    path = save_notebook(
        "a.ipynb", *map(make_code, sources), kernelspec={"name": "own", "display_name": "Own"}
    )
    notebook = json.loads(path.read_text())
    notebook["cells"][-1]["metadata"]["tags"] = ["raises-exception"] * 2
    notebook["cells"][1]["id"] = notebook["cells"][0]["id"]
    path.write_text(json.dumps(notebook))
    cli.main(["a.ipynb", "--zip"])
    shutil.unpack_archive("report.zip", "../tutor")
    packed = json.loads(Path("../tutor/a.ipynb").read_text())
    assert nbformat.validator.isvalid(packed)
    assert packed["metadata"]["kernelspec"]["name"] == "python3"
    assert "7 passed" in run_nbval("../tutor")


def test_foreign_or_modified_outputs_are_not_overwritten(capsys):
    for _ in range(2):
        build_zip(capsys, make_markdown("Words"))
    originals = {name: Path(name).read_bytes() for name in ("report.pdf", "report.zip")}
    with ZipFile("report.zip", "a") as archive:
        archive.writestr("video.mp4", "mine")
    for name, content in [
        ("report.zip", Path("report.zip").read_bytes()),
        ("report.zip", b"the lecturer's code"),
        ("report.pdf", b"%PDF-1.4 the sheet\nstartxref\n0\n%%EOF"),
        ("report.pdf", originals["report.pdf"] + b"an incremental update"),
    ]:
        write_files(originals | {name: content})
        with pytest.raises(SystemExit, match=r"^1$"):
            cli.main(["--zip"])
        message = capsys.readouterr().err
        assert message.startswith(f"hw-report: cannot overwrite {name}")
        assert "with make: OUTPUT=FILE" in message
        assert Path(name).read_bytes() == content


@pytest.mark.usefixtures("library")
@pytest.mark.skipif(not (shutil.which("diff") and shutil.which("unzip")), reason="needs diff and unzip")
def test_manual_recipe_shows_student_changes(directory, tmp_path, capsys):
    name = "notebooks/hw09_policy_gradient.ipynb"
    tutor = shutil.copytree(directory, tmp_path / "tutor")
    appendix = [add_tags(make_markdown(text), "appendix") for text in ("Our appendix", "Its end")]
    save_notebook(tutor / name, make_markdown("The task"), make_code("variance = 0.5\nvariance"), *appendix)
    with Path("hw_lib/__init__.py").open("a") as module:
        module.write("WIDTH = 2\n")
    write_files({"hw_lib/mine.py": b"MINE = 1\n"})
    edited = make_code("variance = 2.0\nvariance"), *appendix, make_code("import hw_lib.mine")
    build_zip(capsys, make_markdown("The task"), *edited, path=name)
    shutil.copy("report.zip", tutor / "hw09.zip")

    manual = (ROOT / "docs/report.md").read_text("utf-8")
    recipe = re.search(r"(?s)## See what a student changed.*?```sh\n(.*?)```", manual)[1]
    output = subprocess.run(["sh", "-c", recipe], cwd=tutor, capture_output=True, text=True).stdout
    changes = set(re.findall(r"(?m)^[-+](?![-+]).+", output))
    notebook_changes = {"+# - Author: Zoë", "-variance = 0.5", "+variance = 2.0", "+import hw_lib.mine"}
    assert changes == {"+WIDTH = 2", "+MINE = 1", *notebook_changes}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ([], ["--short", "--zip", "-o", "hw09.pdf"]),
        (["FULL=1", "OUTPUT=my hw.pdf"], ["--zip", "-o", "my hw.pdf"]),
        (["FULL=1", r"INCLUDE=a my\ b"], ["--zip", "--include", "a", "--include", "my b", "-o", "hw09.pdf"]),
    ],
)
def test_make_hand_in_passes_options(variables, expected):
    command = ["make", "--dry-run", "--no-print-directory", "hand-in", "SHEET=09", *variables]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    _, notebook, *options = shlex.split(output.replace("\\\n", "").splitlines()[-1])
    assert notebook.startswith("notebooks/hw09_")
    assert options == expected
