import math
import re
import sys
import tracemalloc

import numba
import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from scipy import stats

from hw_lib.kernels import disk_cache, noise, polynomials
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.rounding import round_mantissa
from hw_lib.kernels.sums import compute_sum, dot, scale


def sample_normals(key, sample_count, column_count):
    """Return the noise that the first columns of a batch read."""
    offsets = noise.compute_offsets(key, np.arange(sample_count))
    quantile_indices, sign_indices = (offset[:, None] + np.arange(column_count) for offset in offsets)
    return (noise.QUANTILES[quantile_indices] * noise.SIGNS[sign_indices]).astype(float)


@pytest.mark.parametrize("key", [0, 2**63 - 1])
def test_noise_distribution_and_tails(key):
    z = sample_normals(key, 4_000_000, 1).ravel()
    assert stats.kstest(z[:1_000_000], "norm").pvalue > 0.001
    assert abs(z.mean()) < 4 / z.size**0.5
    assert abs(z.var() - 1) < 4 * (2 / z.size) ** 0.5
    for limit in 2, 3, 4:
        expected = z.size * stats.norm.sf(limit)
        assert abs((z > limit).sum() - expected) < 4 * expected**0.5
        assert abs((z < -limit).sum() - expected) < 4 * expected**0.5


@pytest.mark.parametrize("transform", [lambda z: z, lambda z: z * z - 1], ids=["values", "squares"])
def test_noise_uncorrelated_across_episodes_steps_and_seeds(transform):
    z = transform(np.hstack([sample_normals(key, 20_000, 32) for key in (0, 1, 2**32)]))
    assert abs(np.corrcoef(z.T) - np.eye(96)).max() < 5 / len(z) ** 0.5
    for lag in range(1, 8):
        assert abs(np.corrcoef(z[lag:].ravel(), z[:-lag].ravel())[0, 1]) < 4 / z.size**0.5


def test_noise_exact_column_correlation():
    def compute_autocorrelation(table):
        period = table[: -noise.WINDOW_SIZE].astype(float)
        return np.fft.irfft(abs(np.fft.rfft(period)) ** 2)[1 : noise.WINDOW_SIZE] / len(period)

    assert abs(compute_autocorrelation(noise.QUANTILES) * compute_autocorrelation(noise.SIGNS)).max() < 0.001


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 7), (np.float32, 1000), (np.float64, 1e9)])
def test_sin_cos_accuracy(dtype, limit):
    x = np.linspace(-limit, limit, 20_001, dtype=dtype)
    expected = np.sin(x, dtype=float), np.cos(x, dtype=float)
    error = np.array([polynomials.sin_cos(value) for value in x]).T - expected
    assert (abs(error) < 5e-6 + 2 * np.spacing(abs(x))).all()
    assert np.abs(polynomials.sin_cos(dtype(3e38))).max() <= 1


def test_cosine_accuracy():
    x = np.append(np.linspace(-4, 4, 4000), np.linspace(-1000, 1000, 4000))
    assert abs([polynomials.cosine(value) for value in x] - np.cos(x)).max() < 1e-5
    assert abs(polynomials.cosine(1e308)) <= 1
    with np.errstate(invalid="ignore"):
        assert math.isnan(polynomials.cosine(math.inf))


@pytest.mark.parametrize(
    ("function", "low", "tolerance"),
    [(polynomials.exp_of_negative, -40, 1e-5), (polynomials.exp, -699.9, 1e-13)],
)
def test_exp_accuracy_below_zero(function, low, tolerance):
    x = np.linspace(low, 0, 20_001)
    np.testing.assert_allclose([function(value) for value in x], np.exp(x), rtol=tolerance)
    assert function(0.0) == 1
    assert 0 <= function(-1e300) < 1e-17


def test_exp_accuracy_above_zero_and_special_values():
    x = np.linspace(0, 709, 20_001)
    np.testing.assert_allclose([polynomials.exp(value) for value in x], np.exp(x), rtol=1e-13)
    assert [polynomials.exp(value) for value in (-np.inf, -800.0, 710.0, np.inf)] == [0, 0, np.inf, np.inf]
    assert math.isnan(polynomials.exp(np.nan))


@kernel
def compute_dot_and_sum(a, b):
    return dot(a, b), compute_sum(a)


@pytest.mark.parametrize("length", [1, 25, 32, 33, 100, 3000])
def test_dot_and_sum_match_python_bits(length):
    a, b = np.random.default_rng(length).normal(size=(2, 2 * length))
    contiguous, strided = (a[:length], b[1 : length + 1]), (a[::2], b[::2])
    for x, y in contiguous, strided, (np.arange(length), b[:length]):
        assert compute_dot_and_sum(x, y) == (dot(x, y), compute_sum(x))
        assert compute_dot_and_sum(x, y) == pytest.approx((math.fsum(x * y), math.fsum(x)), abs=1e-9)
    with pytest.raises(ValueError, match="same length"):
        compute_dot_and_sum(a[:length], b)


def test_round_mantissa_removes_last_bits():
    x = np.array([0.3, -7.1, 1e-20])
    assert (round_mantissa(x) == round_mantissa(x + 1e-14)).all()
    np.testing.assert_allclose(round_mantissa(x), x, atol=1e-4)


@pytest.mark.skipif(not get_host_cpu_features().get("avx512f"), reason="requires AVX-512")
def test_only_kernels_request_512_bit_vectors(monkeypatch):
    def triple_entries(a):
        for k in range(len(a)):
            a[k] *= 3.0

    monkeypatch.setattr(disk_cache, "read_entry", lambda key: None)  # a loaded kernel has no assembly
    ours, users = kernel(lambda a: scale(a, 3.0)), numba.njit(triple_entries)
    ours(np.ones(3))
    users(np.ones(3))
    (assembly,) = ours.dispatcher.inspect_asm().values()
    (user_ir,) = users.inspect_llvm().values()
    assert re.search(r"vmulpd.*zmm", assembly)
    assert "vector-width" not in user_ir


def test_kernel_aligns_and_frees_arrays():
    @inline
    def allocate_ones(size):
        return np.ones(size)

    @kernel
    def return_last_array(first, count):
        array = first
        for _ in range(count):
            array = allocate_ones(1000)[:]
        return array

    argument = np.zeros(3)
    return_last_array(argument, 0)
    reference_count = sys.getrefcount(argument)
    tracemalloc.start()
    results = [return_last_array(argument, 1000) for _ in range(8)]
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 8 * 8000 < allocated_bytes < 2 * 8 * 8000
    assert all(result.sum() == 1000 and result.ctypes.data % 64 == 0 for result in results)
    assert sys.getrefcount(argument) == reference_count
