"""Compiled kernels on disk: one file for each kernel and tuple of argument types, named by its fingerprint.

Numba's own cache misses edits to other files, and concurrent processes can corrupt its index. Here an entry
is immutable, is written atomically and has a checksum. An entry that cannot be read is compiled again.
"""

import hashlib
import os
import pickle
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.typing import signature
from platformdirs import user_cache_path

from hw_lib.kernels.fingerprint import compute_fingerprint

MODULE_CODE = sys._getframe().f_code  # part of the cache key
MAX_BYTES = 64 * 2**20  # an entry has 50 to 300 kB
CHECKSUM_SIZE = hashlib.sha256().digest_size
VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__


class KernelCache(NullCache):
    """Implements the cache interface of a Numba dispatcher. `source` is all that determines its code."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._missed_key: str | None = None

    def load_overload(self, argument_types: tuple[Any, ...], context: Any) -> CompileResult | None:
        key = self._missed_key = self._compute_key(argument_types, context)
        payload = read_entry(key) if key else None
        if payload is None:
            return None
        # These two define the symbols that compiled code links to. context.refresh() would import SciPy.
        rtsys.initialize(context)
        import numba.cpython.hashing  # noqa: F401

        try:
            state = pickle.loads(payload)
        except AttributeError, ImportError:  # a named tuple class has moved to another module
            return None
        result = CompileResult._rebuild(context, *state)
        # Dispatch compares named tuple classes by identity, and pickle copies those that it cannot import.
        return result._replace(signature=signature(result.signature.return_type, *argument_types))

    def save_overload(self, argument_types: tuple[Any, ...], result: Any) -> None:
        key = self._compute_key(argument_types, result.target_context)
        if key and key == self._missed_key and _is_self_contained(result):
            write_entry(key, serialize.dumps(result._reduce()))

    def _compute_key(self, argument_types: tuple[Any, ...], context: Any) -> str | None:
        options = [
            item for item in vars(numba.config).items() if item[0].isupper() and "THREAD" not in item[0]
        ]
        environment = VERSIONS, context.codegen().magic_tuple(), repr(sorted(options))
        return compute_fingerprint((self._source, argument_types, environment))


def _is_self_contained(result: Any) -> bool:
    """Return whether the code embeds no address and no third party's `overload`, which the key omits."""
    modules = [environment.globals["__name__"] for environment in result._find_referenced_environments()]
    is_described = all(name.startswith(("numba.", "hw_lib.kernels.")) for name in modules)
    return is_described and not result.library.has_dynamic_globals and not result.lifted


def get_directory() -> Path:
    """Return the cache directory, created if necessary. Raise OSError unless it is private to the user."""
    directory = user_cache_path("hw_lib", appauthor=False)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if os.name == "posix" and (
        status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise PermissionError(f"other users can write to {directory}")  # loading an entry executes code
    return directory


def read_entry(key: str) -> bytes | None:
    """Return the payload stored under `key`, or None if it is missing, unreadable or corrupt."""
    try:
        path = get_directory() / f"{key}.kernel"
        content = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by modification time
    checksum, payload = content[:CHECKSUM_SIZE], content[CHECKSUM_SIZE:]
    return payload if checksum == _compute_checksum(key, payload) else None


def write_entry(key: str, payload: bytes) -> None:
    """Store `payload` under `key` and evict old entries. Do nothing if the directory is not writable."""
    with suppress(OSError):
        directory = get_directory()
        temporary_path = directory / f"{uuid.uuid4()}.kernel"  # evicted like an entry if it is left behind
        temporary_path.write_bytes(_compute_checksum(key, payload) + payload)
        temporary_path.replace(directory / f"{key}.kernel")
        _evict_entries(directory)


def _compute_checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _evict_entries(directory: Path) -> None:
    """Delete the least recently used entries until the others total at most MAX_BYTES."""
    statuses = {path: path.stat() for path in directory.glob("*.kernel")}
    total_bytes = 0
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns, reverse=True):
        total_bytes += statuses[path].st_size
        if total_bytes > MAX_BYTES:
            path.unlink(missing_ok=True)
