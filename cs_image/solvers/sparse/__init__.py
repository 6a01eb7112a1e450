"""Solvers for a sparse vector x, given y = Ax + noise.

Throughout this package A has m rows and n columns. On an image, x is the flat vector of its wavelet
coefficients. A problem that is not ``is_sparse`` is called compressible: its entries decay, as the
coefficients of a photograph do, but are not exactly zero.
"""
