"""The same seed gives the same bits: with other instruction sets, BLAS kernels and thread counts."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hw_lib import hw09, hw13, parallel

PRINT_DIGESTS = """
import hashlib, sys
import numpy as np
from hw_lib import cartpole, hw09, hw13, reinforce, tabular
results = [cartpole.trajectory([0, 1, 7, 10])]
results += [cartpole.returns([0, 1, 7, 10], task=cartpole.Task(max_degrees=45))]
for shared in False, True:
    for update in "normalized", "rprop":
        run = hw09.run(hw09.Settings(update=update, shared_noise=shared, iterations=60))
        results += [run.thetas, run.returns]
results += [hw09.run(hw09.BEST).thetas]
for changes in {}, {"method": "max_margin", "bias": True}, {"solver": "value_iteration"}, hw13.BEST.changes():
    run = hw13.run(hw13.Settings(iterations=12, **changes), 1)
    results += [run.etas, run.steps]
lake = tabular.frozen_lake()
for method in reinforce.METHODS:
    results += [reinforce.learn(lake, reinforce.Settings(method=method, steps=50_000)).thetas]
results += [tabular.value_iteration(lake), *tabular.solver(lake, np.eye(16))(np.arange(16) % 5 - 2.5)]
print([hashlib.md5(result.tobytes()).hexdigest() for result in results])
assert not {"matplotlib", "seaborn", "IPython"} & set(sys.modules)
"""


def run_python(code, **env):
    process = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_bits_independent_of_instruction_set():
    simd_extensions = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    environments = [{}, {"NUMBA_CPU_NAME": "generic", "NPY_DISABLE_CPU_FEATURES": simd_extensions}]
    if platform.machine() in ("x86_64", "AMD64"):
        environments[1]["OPENBLAS_CORETYPE"] = "Nehalem"
    if "AVX2" in simd_extensions or "X86_V3" in simd_extensions:
        environments.append({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"})
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(lambda env: run_python(PRINT_DIGESTS, **env), environments)
    assert others == [first] * len(others)


@pytest.mark.parametrize(
    "run",
    [
        lambda seed: hw09.run(hw09.Settings(iterations=30), seed).thetas,
        lambda seed: hw13.run(hw13.Settings(iterations=3), seed).etas,
    ],
)
def test_result_independent_of_threads_and_other_seeds(run):
    serial = parallel.over_seeds(run, range(4), threads=1)
    threaded = parallel.over_seeds(run, [3, 2, 1, 0], threads=2)
    np.testing.assert_array_equal(serial, threaded[::-1])
    np.testing.assert_array_equal(serial[2], run(2))
    assert (serial[0] != serial[1]).any()


def test_generic_algorithms_do_not_import_numba():
    run_python(
        "import sys, hw_lib.finite_differences, hw_lib.apprenticeship; assert 'numba' not in sys.modules"
    )
