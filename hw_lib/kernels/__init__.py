"""Compilation, SIMD and reproducible arithmetic. The algorithms can be read without this package."""
