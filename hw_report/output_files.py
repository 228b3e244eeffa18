"""Replace output files atomically, and only if an embedded checksum shows that hw-report wrote them."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

from hw_report import ReportError
from hw_report.cells import wrap_errors

PDF_COMMENT = re.compile(rb"%hw-report \w{64}\n(?=startxref\s)")
FIGURE_COMMENT = re.compile(rb"<!-- hw-report \w{64} -->\r?\n\Z")


def add_pdf_checksum(pdf: bytes) -> bytes:
    """Insert the checksum as a comment before `startxref`, where it shifts no byte offset."""
    body, keyword, trailer = pdf.rpartition(b"startxref")
    return body + f"%hw-report {sha256(pdf).hexdigest()}\n".encode() + keyword + trailer


def add_figure_checksum(image: bytes) -> bytes:
    return image + f"<!-- hw-report {sha256(image).hexdigest()} -->\n".encode()


def compute_zip_comment(archive: ZipFile) -> bytes:
    listing = repr([(entry.filename, entry.CRC) for entry in archive.infolist()])
    return f"hw-report {sha256(listing.encode()).hexdigest()}".encode()


def is_figure_replaceable(path: Path, image: bytes) -> bool:
    """Return whether `path` is absent, equals `image`, or has a valid checksum."""
    if not path.is_file():
        return True
    content = path.read_bytes()
    versions = content, content.replace(b"\r\n", b"\n")  # Git converts line endings on Windows
    return any(old in (image, add_figure_checksum(FIGURE_COMMENT.sub(b"", old))) for old in versions)


def check_replaceable(path: Path, option: str) -> None:
    """Raise `ReportError` if the PDF or zip `path` must be kept. `option` selects another path."""
    _check_writable(path)
    with wrap_errors(f"cannot write {path}"):
        if path.is_file() and path.stat().st_size and not _has_valid_checksum(path):
            raise ReportError(
                f"cannot overwrite {path}: it was not written by hw-report, or was modified since; "
                f"move it, or choose another output path with {option}"
            )


def _has_valid_checksum(path: Path) -> bool:
    if path.suffix == ".zip":
        with suppress(BadZipFile), ZipFile(path) as archive:
            return archive.comment == compute_zip_comment(archive)
        return False
    pdf = path.read_bytes()
    return add_pdf_checksum(PDF_COMMENT.sub(b"", pdf)) == pdf


def _check_writable(path: Path) -> None:
    """Raise `ReportError` if `path` is read-only, a directory, or locked by a PDF viewer."""
    with wrap_errors(f"cannot write {path}"):
        if path.exists():
            path.open("r+b").close()
        directory = next(parent for parent in path.resolve().parents if parent.exists())
        TemporaryDirectory(dir=directory).cleanup()


def replace_files(contents: Mapping[Path, bytes | Path]) -> None:
    """Write bytes, or copy a file, to each path. If one write fails, no path changes."""
    staged = {}
    try:
        for path, content in contents.items():
            _check_writable(path)
            with wrap_errors(f"cannot write {path}"):
                target = path.resolve()  # preserves a symbolic link
                target.parent.mkdir(parents=True, exist_ok=True)
                # tempfile would create a file that only its owner can read.
                staged[target] = target.with_name(f".hw-report-{uuid4().hex}")
                if isinstance(content, bytes):
                    staged[target].write_bytes(content)
                else:
                    shutil.copyfile(content, staged[target])
                if target.exists():
                    shutil.copymode(target, staged[target])
        for target, staged_path in staged.items():
            os.replace(staged_path, target)
    finally:
        for staged_path in staged.values():
            staged_path.unlink(missing_ok=True)
