"""Test problems and reference implementations for the sparse solvers."""

import numpy as np
from scipy import sparse

from cs_image.catalog import SOLVERS
from cs_image.experiments.published.signals import sparse_instance
from cs_image.solvers.factory import is_image_solver

VECTOR_SOLVERS = [name for name in SOLVERS if not is_image_solver(name, for_vectors=True)]
LASSO_SOLVERS = ["fista", "ista", "admm", "nsgpbb", "nspg", "spg", "scg"]
# MBCS as published does not find the support.
EXACT_RECOVERY_SOLVERS = [name for name in VECTOR_SOLVERS if name != "mbcs-paper"]


def create_problem(seed=0, m=60, k=6, n=150, noise=0.0):
    """Return (A, x, y) for a dense Gaussian matrix of shape (m, n) and an x with k nonzeros."""
    return sparse_instance(np.random.default_rng(seed), m, k, n, noise)


def create_matrix_free_problem(noise=0.0):
    """Return (A, x, y) for a non-orthonormal A that is too large to convert to a dense array."""
    rng = np.random.default_rng(1)
    A = sparse.random(600, 1500, 0.05, "csr", random_state=1, data_rvs=rng.standard_normal)
    x = np.zeros(1500)
    x[rng.choice(1500, 40, replace=False)] = rng.choice([-3, -1, 1, 2], 40)
    return A, x, A @ x + noise * rng.standard_normal(600)


def to_matrix(op):
    """Return an image operator as a dense matrix of shape (count, pixel count)."""
    return np.array([op.adjoint(row).ravel() for row in np.eye(op.count)])


def soft_threshold(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


def compute_lasso_objective(A, y, x, weight):
    return np.sum((A @ x - y) ** 2) / 2 + weight * np.abs(x).sum()


def compute_min_lasso_objective(A, y, weight):
    """Return the minimum of the lasso objective, according to scikit-learn."""
    from sklearn.linear_model import Lasso  # Slow to import, and needed by few tests.

    model = Lasso(alpha=weight / len(y), fit_intercept=False, tol=1e-12, max_iter=100_000)
    return compute_lasso_objective(A, y, model.fit(A, y).coef_, weight)
