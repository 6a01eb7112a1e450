"""Solvers of the three kinds that users write."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, lsqr

from cs_image import Solver, Step


@dataclass(frozen=True, kw_only=True)
class Landweber(Solver):
    step_size: float = 0.5

    def steps(self, problem):
        op, y = problem.op, problem.y
        x = np.zeros(op.shape, y.dtype)
        while True:
            x = x + self.step_size * op.adjoint(y - op.forward(x))
            yield Step(x, np.linalg.norm(y - op.forward(x)) / np.linalg.norm(y))


def solve_lsqr(A, y):
    assert isinstance(A, LinearOperator)
    assert y.shape == A.shape[:1]
    return lsqr(A, y)[0]


def blur_image(image, sigma):
    return gaussian_filter(image, 0.6)
