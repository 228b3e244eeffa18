"""The hand-in archive: the PDF, and the files that rebuild it."""

import json
import os
import re
import shlex
import shutil
import stat
import warnings
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZipFile

from nbformat import NotebookNode
from nbformat.validator import normalize

from hw_report import PACKAGE_DIRECTORY
from hw_report.cells import get_tags
from hw_report.excluded_cells import SKIPPED_APPENDIX_TAG
from hw_report.file_access import LOG_NAME, get_snapshot_path
from hw_report.output_files import compute_zip_comment
from hw_report.project import find_project_root, get_exclusion_reason, normalize_path
from hw_report.refresh import serialize_notebook

SETUP_FILES = "pyproject.toml", "LICENSE", "conftest.py", "tests/nbval.cfg"
SOURCE_PATTERNS = {
    "hw_lib": ["**/*.py", "**/*.js", "**/*.css"],
    "hw_report": ["*.py", "*.lua", "*.typ", "lab/*.py", "lab/*.js", "lab/*.json"],
}
LARGE_FILE_BYTES = 20e6  # a typical limit of e-mail and upload forms
MAX_LISTED_FILES = 10  # files per subdirectory; a larger one is listed by its name
SKIPPED_PREFIXES = ".", "__pycache__"
MARKDOWN_IMAGE = re.compile(r"""!\[[^]]*\]\(((?:[^()\s]|\([^()]*\))+)|<img\s[^>]*\bsrc=["']([^"']+)""")
README = """# How to run this

The PDF was built from the notebook and the library in this directory. With Python 3.15:

```sh
python -m venv .venv
source .venv/bin/activate   # on Windows: .venv\\Scripts\\activate
pip install -e ".[lab,test]"
```

- `jupyter lab` opens the notebook. Run All activates its explorers.
- `pytest --nbval` runs the notebook, and compares its outputs with the stored ones.
- `{command}` rebuilds the PDF.
"""


class HandIn:
    """Create this before the notebook at `path` runs, and call `write_archive` afterwards."""

    def __init__(self, path: Path, options: Namespace, log_directory: Path) -> None:
        self.path, self.root = path.parent.resolve() / path.name, find_project_root(path)
        self.options, self.log_directory = options, log_directory
        self.summary: list[str] = []
        self.warnings: list[str] = []
        self.library_files = _find_library_files(self.root)
        output = normalize_path(options.output, self.root)
        self.excluded_paths = {self.path, *self.library_files.values(), output, output.with_suffix(".zip")}
        included = [normalize_path(each, self.root) for each in options.include]
        self.included = {file for each in included for file in _list_files(each)} - self.excluded_paths
        for file in self.included:  # before the run can modify it
            shutil.copy(file, get_snapshot_path(file, log_directory))
        (log_directory / LOG_NAME).touch()

    def write_archive(self, notebook: NotebookNode, pdf: bytes, printed_images: list[str]) -> Path:
        """Write the zip into the log directory and return its path. Fill `summary` and `warnings`."""
        notebook.cells = [cell for cell in notebook.cells if SKIPPED_APPENDIX_TAG not in get_tags(cell)]
        log = list(map(json.loads, (self.log_directory / LOG_NAME).read_text().splitlines()))
        modes = {Path(path): mode for mode, path, _ in log}
        inputs = {path for path, mode in modes.items() if mode == "read"}
        inputs |= self._find_images(notebook, printed_images)
        packed = self._select_files(inputs - self.excluded_paths)
        outputs = [path for path, mode in modes.items() if mode != "read" and self.root in path.parents]
        outputs = [path for path in outputs if get_exclusion_reason(path.parent, self.root) != "hidden"]

        # The notebook is at the top level, beside the library, unless it uses a file above its directory.
        used = {self.path, *packed, *outputs}
        base_directories = [base for _, path, base in log if Path(path) in used]
        zip_root = Path(os.path.commonpath([*base_directories, *(path.parent for path in used)]))
        notebook_name = self.path.relative_to(zip_root).as_posix()
        command = f'hw-report "{notebook_name}" -o "{self.options.output.name}"'
        entries: dict[str, bytes | Path] = {
            self.options.output.name: pdf,
            notebook_name: _serialize_for_archive(notebook),
            "README.md": README.format(command=command + " --no-code" * self.options.no_code).encode(),
            **self.library_files,
        }
        self.summary += ["Packed, with the PDF and the library:", f"  {notebook_name}"]
        for file in sorted(packed):
            name = file.relative_to(zip_root).as_posix()
            snapshot = get_snapshot_path(file, self.log_directory)
            if name in entries:
                self.warnings.append(f"{file} is not packed: the zip has its own {name}. Rename the file.")
                continue
            entries[name] = content = snapshot if snapshot.exists() and modes.get(file) != "created" else file
            self.summary.append(f"  {name}")
            if (size := content.stat().st_size) >= LARGE_FILE_BYTES:
                self.warnings.append(f"{name} is packed, and has {size / 1e6:,.0f} MB.")
        if any(str(self.root) in cell.source for cell in notebook.cells):
            self.warnings.append(f"a cell has the absolute path {self.root}. Use a relative path.")
        if others := list(self._list_other_files(self.excluded_paths | packed | inputs)):
            self.summary.append("Not packed, since the kernel did not read them. To pack a file, add:")
            self.summary += [f"  {_format_include(file)}" for file in others]
        for directory in {path.parent for path in outputs} - {zip_root}:  # writing out/plot.png needs out/
            entries[f"{directory.relative_to(zip_root).as_posix()}/"] = b""
        return _write_zip(self.log_directory / "hand-in.zip", entries)

    def _select_files(self, inputs: set[Path]) -> set[Path]:
        """Return the included files and the `inputs` without an exclusion reason. Warn about the rest."""
        selected = set(self.included)
        for file in sorted(inputs - selected):
            if reason := get_exclusion_reason(file, self.root):
                self.warnings.append(f"an input is {reason}, and is packed only with {_format_include(file)}")
            else:
                selected.add(file)
        return selected

    def _find_images(self, notebook: NotebookNode, printed_images: list[str]) -> set[Path]:
        """Return the image files of the PDF, and those of the Markdown cells that it omits."""
        texts = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
        prose = "\n".join(re.sub(r"(?s)<!--.*?-->|(`+).*?\1", "", text) for text in texts)
        names = printed_images + [unquote(link or source) for link, source in MARKDOWN_IMAGE.findall(prose)]
        paths = (self.path.parent / name for name in names)
        return {normalize_path(path, self.root) for path in paths if os.path.isfile(path)}

    def _list_other_files(self, known: set[Path]) -> Iterator[Path]:
        """Yield the files beside the notebook, and the modules in the project root, except `known`."""
        for entry in sorted({*self.path.parent.iterdir(), *self.root.glob("*.py")}):
            if not (entry.is_dir() and entry.name.startswith(SKIPPED_PREFIXES)):
                unknown_files = (file for file in _list_files(entry) if file not in known)
                files = list(islice(unknown_files, MAX_LISTED_FILES + 1))
                yield from files if len(files) <= MAX_LISTED_FILES else [entry]


def _find_library_files(root: Path) -> dict[str, Path]:
    """Map the archive name of each source and set-up file to its path. Files under `root` take precedence."""
    files = {}
    for package, patterns in SOURCE_PATTERNS.items():
        parent = root if (root / package / "__init__.py").is_file() else PACKAGE_DIRECTORY.parent
        directory = (parent / package).resolve()
        for file in sorted(file for pattern in patterns for file in directory.glob(pattern)):
            if file.is_file() and not get_exclusion_reason(file, directory):
                files[f"{package}/{file.relative_to(directory).as_posix()}"] = file
    directories = [PACKAGE_DIRECTORY / "project", PACKAGE_DIRECTORY.parent]  # a wheel, a checkout
    if (root / "hw_lib").is_dir() and root != PACKAGE_DIRECTORY.parent:
        directories.insert(0, root)
    for name in SETUP_FILES:
        files[name] = next(each / name for each in directories if (each / name).is_file())
    return files


def _list_files(path: Path) -> Iterator[Path]:
    """Yield the file `path`, or those below it except hidden ones, bytecode and links that lead outside."""
    if path.is_file():
        yield path
    for parent, subdirectories, names in os.walk(path):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith(SKIPPED_PREFIXES))
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(SKIPPED_PREFIXES)):
            if file.is_file() and file.resolve().is_relative_to(path.resolve()):
                yield file


def _format_include(path: Path) -> str:
    name = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"--include {shlex.quote(name.as_posix())}"


def _serialize_for_archive(notebook: NotebookNode) -> bytes:
    notebook.metadata.setdefault("hw_report", {})["handed_in"] = True
    notebook.metadata.pop("kernelspec", None)  # the recipient has only the default kernel
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)
    with warnings.catch_warnings(action="ignore"):  # about the missing or duplicate cell ids that it repairs
        return serialize_notebook(normalize(notebook)[1])


def _write_zip(destination: Path, entries: dict[str, bytes | Path]) -> Path:
    with ZipFile(destination, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, content in entries.items():
            if isinstance(content, bytes):
                archive.writestr(name, content)
            else:
                archive.write(content, name)
        for entry in archive.infolist():  # readable for everyone, whatever the original mode
            mode = 0o755 if entry.external_attr >> 16 & stat.S_IXUSR else 0o644
            entry.external_attr = (mode | (stat.S_IFDIR if entry.is_dir() else stat.S_IFREG)) << 16
        archive.comment = compute_zip_comment(archive)
    return destination
