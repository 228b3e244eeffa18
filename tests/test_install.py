"""Installing, here and on other platforms. Run by `make test-install`; it needs uv and downloads packages."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
import pypdf
import pytest
from browser import start_jupyterlab
from nbformat.v4 import new_code_cell, new_notebook, new_output

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]
PLATFORMS = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-manylinux_2_28"]


def run_uv(*arguments, cwd=ROOT):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=cwd, check=True)


def install_packages(env, *arguments):
    """Install into the environment `env`, and return its bin directory."""
    if not env.exists():
        run_uv("venv", "--python", sys.executable, env)
    run_uv("pip", "install", "--python", env, *arguments)
    return env / "bin"


def run_isolated(directory, *command):
    """Run `command` without a writable home, a display, TeX or this checkout."""
    subprocess.run(
        command, cwd=directory, env={"HOME": os.devnull, "PATH": "", "LANG": "C.UTF-8"}, check=True
    )


def read_page_texts(pdf):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(pdf).pages]


@pytest.fixture(autouse=True)
def clear_pythonpath(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_uv("build", ROOT, "--out-dir", directory)
    return next(directory.glob("*.whl"))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_lock_file_needs_no_compiler(platform):
    run_uv(
        "sync", "--locked", "--dry-run", "--no-build", "--no-install-project", "--python-platform", platform
    )


@pytest.mark.parametrize("platform", PLATFORMS)
def test_pip_install_needs_no_compiler(tmp_path, platform):
    """pip takes the newest version even if it has no wheel. So resolve first, and then require wheels."""
    target, requirements = ["--python-platform", platform], tmp_path / "resolved.txt"
    run_uv(
        "pip", "compile", "pyproject.toml", "--extra", "lab", "--extra", "test", *target, "-o", requirements
    )
    run_uv("pip", "compile", requirements, "--only-binary", ":all:", *target, "-o", tmp_path / "wheels.txt")


def test_wheel_builds_report_in_empty_directory(tmp_path, wheel):
    directory = tmp_path / "leere Übung"
    directory.mkdir()
    run_isolated(directory, install_packages(tmp_path / "env", wheel) / "hw-report", "--author", "Zoë")

    pages = read_page_texts(directory / "report.pdf")
    assert 8 <= len(pages) <= 20
    assert all(words in pages[0] for words in ("Zoë", "Homework 09", "Homework 13", "Contents"))
    assert not re.search("out of date|Not printed", " ".join(pages))
    assert sorted(os.listdir(directory / "figures")) == sorted(os.listdir(ROOT / "figures"))


def test_hand_in_installs_passes_nbval_and_rebuilds_pdf(tmp_path, wheel):
    student, tutor = tmp_path / "student", tmp_path / "tutor"
    student.mkdir()
    sheet = shutil.copy(ROOT / "notebooks/hw13_apprenticeship_learning.ipynb", student)
    options = "--short", "--zip", "-o", "hw13.pdf", "--author", "Zoë"
    run_isolated(student, install_packages(tmp_path / "first", wheel) / "hw-report", sheet, *options)

    shutil.unpack_archive(student / "hw13.zip", tutor)
    bin_directory = install_packages(tmp_path / "second", f"{tutor}[test]")
    run_isolated(tutor, bin_directory / "pytest", "--nbval")
    run_isolated(tutor, bin_directory / "hw-report")
    assert read_page_texts(tutor / "report.pdf") == read_page_texts(student / "hw13.pdf")
    assert "Zoë" in read_page_texts(tutor / "report.pdf")[0]


def save_explorer_output(directory, bin_directory):
    """Return an explorer's output as the JupyterLab in `bin_directory` saves it."""
    data = {"application/vnd.jupyter.widget-view+json": {"model_id": "a"}, "image/png": ""}
    output = new_output("display_data", data, metadata={"hw_report": {"role": "explorer"}})
    notebook = new_notebook(cells=[new_code_cell("explore()", outputs=[output])])
    body = json.dumps({"type": "notebook", "content": notebook}).encode()
    with start_jupyterlab(directory, bin_directory / "python") as server:
        url = f"{server['url']}api/contents/saved.ipynb?token={server['token']}"
        build_opener(ProxyHandler({})).open(Request(url, body, method="PUT")).close()
    return nbformat.read(directory / "saved.ipynb", 4).cells[0].outputs[0]


def test_save_hook_works_with_jupytext(tmp_path, wheel):
    bin_directory = install_packages(tmp_path / "env", f"{wheel}[lab]", "jupytext")
    assert set(save_explorer_output(tmp_path, bin_directory).data) == {"image/png"}
