"""The disk cache serves a kernel only for the code that was imported, and never causes a failure."""

import os
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest
from editing import copy_library, run_experiment
from numba import config, njit
from numba.extending import overload

from hw_lib.kernels import disk_cache
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.fingerprint import compute_fingerprint

USER_MODULE = """
import numpy as np
from typing import NamedTuple

class Pair(NamedTuple):
    first: float
    second: float

OFFSET = 1.0
TABLE = np.array([10.0, 20.0])

@inline
def add_offset(x, factor=1.0):
    return factor * x + OFFSET

def create_kernel(extra):
    @kernel
    def compute(x):
        return add_offset(x) + TABLE[1] + Pair(100.0, 200.0).first + extra + parameters.BIAS

    return compute

compute = create_kernel(1000.0)
"""
USER_RESULT = 2 + 1 + 20 + 100 + 1000  # of compute(2.0)

# The result is a feature, and then the number of kernels that came from the cache.
FEATURE = """
feature = rbf.phi([0, 0], rbf.Features(normalize=False))[0, 19]
import gc
from hw_lib.kernels.compiler import kernel
kernels = [item for item in gc.get_objects() if type(item) is kernel and item.dispatcher]
result = [feature, sum(item.dispatcher.stats.cache_hits.total() for item in kernels)]
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "hw_lib"


def import_module(source=USER_MODULE, bias=0.0):
    """Execute `source` as a new module, whose functions Numba has not seen."""
    module = ModuleType("user_module")
    vars(module).update(inline=inline, kernel=kernel, parameters=ModuleType("parameters"))
    module.parameters.BIAS = bias
    exec(source, vars(module))
    return module


def call_kernel(compiled, argument=2.0):
    """Return the result, and whether the kernel came from the cache."""
    return compiled(argument), bool(compiled.dispatcher.stats.cache_hits)


def test_second_import_loads_from_cache(cache_directory):
    assert call_kernel(import_module().compute) == (USER_RESULT, False)
    assert call_kernel(import_module().compute) == (USER_RESULT, True)
    assert call_kernel(import_module(USER_MODULE + "UNUSED = 1").compute) == (USER_RESULT, True)
    assert call_kernel(import_module().compute, 2) == (USER_RESULT, False)
    assert cache_directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ("x + OFFSET", "x - OFFSET", -2),
        ("OFFSET = 1.0", "OFFSET = 4.0", 3),
        ("factor=1.0", "factor=3.0", 4),
        ("20.0]", "25.0]", 5),
        ("first: float\n    second", "second: float\n    first", 100),
        ("(1000.0)", "(1006.0)", 6),
        ("+ extra", "- extra", -2000),
    ],
    ids=["inline function", "constant", "default", "array", "named tuple", "closure", "kernel"],
)
def test_edit_to_user_code_is_recompiled(old, new, difference):
    assert call_kernel(import_module().compute) == (USER_RESULT, False)
    edited = import_module(USER_MODULE.replace(old, new))
    assert call_kernel(edited.compute) == (USER_RESULT + difference, False)
    assert call_kernel(import_module().compute) == (USER_RESULT, True)


def test_key_includes_module_attributes_and_numba_options(monkeypatch):
    assert call_kernel(import_module().compute) == (USER_RESULT, False)
    assert call_kernel(import_module(bias=7.0).compute) == (USER_RESULT + 7, False)
    monkeypatch.setattr(config, "LOOP_VECTORIZE", 0)
    assert call_kernel(import_module().compute) == (USER_RESULT, False)


def test_key_includes_decorator():
    sources = [USER_MODULE.replace("@inline", decorator) for decorator in ("@inline", "@unchecked", "#")]
    header = "from hw_lib.kernels.compiler import unchecked\n"
    keys = {compute_fingerprint(import_module(header + source).compute.python_function) for source in sources}
    assert len(keys - {None}) == 3


def test_key_includes_fields_of_named_tuple_argument():
    def get_first(pair):
        return pair.first

    for fields, expected in (
        ("first second", (1, False)),
        ("second first", (2, False)),
        ("first second", (1, True)),
    ):
        compiled, pair = kernel(get_first), namedtuple("Pair", fields)(1, 2)
        assert call_kernel(compiled, pair) == expected
        assert compiled(pair) == expected[0]
        assert compiled.dispatcher.stats.cache_hits.total() <= 1


def test_global_changed_after_compilation_is_not_cached():
    module = import_module()
    module.compute(2.0)
    module.OFFSET = 4.0
    module.create_kernel(1000.0)(2.0)  # Numba reuses add_offset, compiled with the old OFFSET
    edited = import_module(USER_MODULE.replace("OFFSET = 1.0", "OFFSET = 4.0"))
    assert call_kernel(edited.compute) == (USER_RESULT + 3, False)


def test_code_outside_key_is_not_cached(cache_directory):
    def get_overloaded():
        return 0

    overload(get_overloaded)(lambda: lambda: 5)
    get_jitted = njit(lambda: 6)
    assert kernel(lambda: get_overloaded())() == 5
    assert kernel(lambda: get_jitted())() == 6
    assert not list(cache_directory.glob("*"))


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:999] + bytes(100) + data[1099:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_entry_is_replaced(cache_directory, corrupt):
    import_module().compute(2.0)
    (path,) = cache_directory.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert call_kernel(import_module().compute) == (USER_RESULT, False)
    assert call_kernel(import_module().compute) == (USER_RESULT, True)


def test_moved_named_tuple_class_is_recompiled(monkeypatch):
    for name in "old_location", "new_location":
        with monkeypatch.context() as patch:
            module = import_module()
            module.Pair.__module__ = name
            patch.setitem(sys.modules, name, module)
            assert call_kernel(kernel(lambda pair: pair.first), module.Pair(1.0, 2.0)) == (1, False)


def test_read_only_home(tmp_path, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(30, "Read-only file system")  # file modes would not stop the superuser

    import_module().compute(2.0)
    for name in "mkdir", "utime":
        monkeypatch.setattr(os, name, raise_read_only)
    monkeypatch.setattr(type(tmp_path), "write_bytes", raise_read_only)
    assert call_kernel(import_module().compute) == (USER_RESULT, True)
    assert call_kernel(import_module(bias=1.0).compute) == (USER_RESULT + 1, False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "missing"))
    assert call_kernel(import_module().compute) == (USER_RESULT, False)


def test_directory_writable_by_others_is_ignored(cache_directory):
    disk_cache.write_entry("old", b"payload")
    cache_directory.chmod(0o777)
    disk_cache.write_entry("new", b"payload")
    assert disk_cache.read_entry("old") is None
    assert [path.stem for path in cache_directory.iterdir()] == ["old"]


def test_size_bound_evicts_least_recently_used(cache_directory, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 3500)
    for timestamp, key in enumerate("abc"):
        disk_cache.write_entry(key, bytes(1000))
        os.utime(cache_directory / f"{key}.kernel", (timestamp, timestamp))
    assert disk_cache.read_entry("a") == bytes(1000)
    disk_cache.write_entry("d", bytes(1000))
    assert sorted(path.stem for path in cache_directory.iterdir()) == ["a", "c", "d"]


def test_concurrent_processes_share_entries(tmp_path):
    def run_closures(values):
        experiment = f"""
from hw_lib.kernels.compiler import kernel
kernels = [(lambda value: kernel(lambda: value))(value) for value in {values}]
result = [(compiled(), compiled.dispatcher.stats.cache_hits.total()) for compiled in kernels]
"""
        result = run_experiment(tmp_path, experiment)
        assert result[::2] == values
        return sum(result[1::2])

    with ThreadPoolExecutor() as pool:
        list(pool.map(run_closures, [[1, 2, 3, 4], [5, 6, 3, 4]]))
    assert run_closures([1, 2, 3, 4, 5, 6]) == 6  # 1 and 5 were the first symbols of their processes


def test_edit_to_library_changes_key_only_if_reached(tmp_path):
    """Each edit is to a copy at another path. The two keys are those of the cart-pole and of `rbf.phi`."""
    experiment = """
import contextlib
from hw_lib.kernels import disk_cache
result = []
def record_key(key):
    result.append(key)
    raise EOFError
disk_cache.read_entry = record_key
for call in lambda: cartpole.returns([0, 0, 0, 0]), lambda: rbf.phi([0, 0]):
    with contextlib.suppress(EOFError):
        call()
"""
    cases = [
        (("cartpole", "np.float32(2.4)", "np.float32(2.5)"), [True, False]),
        (("kernels/polynomials", "0.0312498229", "0.0312498"), [False, True]),
        (("kernels/columns", "builder.fmul", "builder.fadd"), [True, False]),
        (("kernels/scalars", "np.maximum", "np.fmax"), [True, True]),
        (("kernels/pipeline", "i32 64", "i32 128"), [True, True]),
        (("kernels/compiler", '"error_model": "numpy"', '"error_model": "python"'), [True, True]),
        (("parallel", "10_000", "20_000"), [False, False]),
    ]
    directories = [copy_library(tmp_path / str(index), edit) for index, (edit, _) in enumerate(cases)]
    with ThreadPoolExecutor(2) as pool:
        original, *edited = pool.map(lambda path: run_experiment(path, experiment), [tmp_path, *directories])
    assert len(set(original)) == 2
    for (edit, expected), keys in zip(cases, edited, strict=True):
        assert (np.array(keys) != original).tolist() == expected, edit


def test_edit_between_imports_is_not_served_later(tmp_path):
    directory = copy_library(tmp_path)
    import_edited_then_restore = """
import pathlib, hw_lib.kernels.compiler
path = pathlib.Path("hw_lib/kernels/polynomials.py")
original = path.read_text()
path.write_text(original.replace("x = -40.0 if x < -40.0 else x", "x = 0.0"))
import hw_lib.rbf
path.write_text(original)
"""
    assert run_experiment(directory, FEATURE, setup=import_edited_then_restore) == [1, 0]
    expected = np.exp(-0.5 * (0.01 / 0.015) ** 2)  # the centre is at (0, −0.01)
    assert run_experiment(directory, FEATURE) == pytest.approx([expected, 0], rel=1e-4)
    assert run_experiment(directory, FEATURE) == pytest.approx([expected, 1], rel=1e-4)
