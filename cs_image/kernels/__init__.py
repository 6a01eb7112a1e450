"""Numba kernels. They do not validate shapes or dtypes; their callers must."""
