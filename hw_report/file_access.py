"""Record the files that a kernel opens, with an audit hook, and keep a snapshot of each input."""

import json
import os
import shutil
import sys
import threading
import time
import zoneinfo
from contextlib import suppress
from hashlib import sha256
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_dir, user_config_dir, user_data_dir

from hw_report import PACKAGE_DIRECTORY
from hw_report.project import get_exclusion_reason, normalize_path

LOG_NAME = "accesses.jsonl"
SYSTEM_DIRECTORIES = """/dev /etc /lib /nix /proc /sys /usr /var/cache /private/etc /Library /System
    ~/Library/Fonts ~/.fonts ~/.ipython ~/.jupyter ~/.matplotlib"""


def get_snapshot_path(path: Path, log_directory: Path) -> Path:
    return log_directory / sha256(os.fsencode(path)).hexdigest()


class AccessRecorder:
    """An audit hook that logs each file as "read", "appended" to or "created", with a base directory."""

    def __init__(self, root: str, log_directory: str) -> None:
        self.root, self.log_directory = Path(root), Path(log_directory)
        self.process_id, self.start_time = os.getpid(), time.time()
        self.last_kinds: dict[Path, str] = {}
        self.thread_state = threading.local()
        self.library_directories = _list_library_directories(self.root)

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_relevant = event in ("open", "import", "sqlite3.connect") and os.getpid() == self.process_id
        if is_relevant and not getattr(self.thread_state, "is_recording", False):
            self.thread_state.is_recording = True  # the hook opens files itself
            try:
                with suppress(OSError, TypeError, ValueError):  # a file descriptor, or an invalid name
                    name = os.fsdecode(arguments[1] if event == "import" else arguments[0])
                    self._record_open(name, arguments[2] if event == "open" else os.O_RDONLY)
            finally:
                self.thread_state.is_recording = False

    def _record_open(self, name: str, flags: int) -> None:
        if name.endswith(".pyc"):  # an import with cached bytecode does not open the source
            name, flags = source_from_cache(name), os.O_RDONLY
        if "__pycache__" in name or os.path.abspath(name).startswith(self.library_directories):
            return
        path = normalize_path(Path(name), self.root)
        last_kind = self.last_kinds.get(path)
        if last_kind in ("read", "created") or not (path.is_file() or flags & os.O_CREAT):
            return
        snapshot = get_snapshot_path(path, self.log_directory)
        is_known = last_kind or snapshot.exists()
        is_created = flags & os.O_TRUNC or not path.is_file() or (not is_known and self._is_new(path))
        kind = "created" if is_created else "appended" if flags & os.O_WRONLY else "read"
        self.last_kinds[path] = kind
        # For "../data/a.csv", the zip must reproduce the layout from the parent directory down.
        level_count = os.path.normpath(name).split(os.sep).count("..")
        base = path.parent if os.path.isabs(name) else Path(*[".."] * level_count)
        with (self.log_directory / LOG_NAME).open("a") as log:
            print(json.dumps([kind, str(path), str(normalize_path(base, self.root))]), file=log)
        if not (is_created or snapshot.exists() or get_exclusion_reason(path, self.root)):
            os.replace(shutil.copy(path, snapshot.with_suffix(".part")), snapshot)

    def _is_new(self, path: Path) -> bool:
        """Return whether any process has written `path` since the kernel started."""
        status = path.stat()
        return any(self.start_time <= stamp <= time.time() for stamp in (status.st_mtime, status.st_ctime))


def _list_library_directories(root: Path) -> tuple[str, ...]:
    """Return the directories of installed code, fonts, settings and caches that do not contain `root`."""
    names = [sys.prefix, sys.base_prefix, str(PACKAGE_DIRECTORY), str(PACKAGE_DIRECTORY.with_name("hw_lib"))]
    names += [user_cache_dir(), user_config_dir(), user_data_dir(), *zoneinfo.TZPATH]
    names += map(os.path.expanduser, SYSTEM_DIRECTORIES.split())
    names += filter(None, map(os.environ.get, ["WINDIR", "IPYTHONDIR", "MPLCONFIGDIR", "NUMBA_CACHE_DIR"]))
    unrelated = [name for name in names if not (root / "hw_lib").is_relative_to(Path(name).resolve())]
    unrelated += [entry for entry in sys.path if entry.endswith("-packages")]
    return tuple(os.path.join(name, "") for name in unrelated)
