"""The dense Gaussian matrix of the compressed sensing literature."""

import math

import numpy as np
import scipy

from cs_image import randomness
from cs_image._util import parallel
from cs_image._util.arrays import Array, as_kernel_array
from cs_image._util.limits import check_memory
from cs_image.errors import InputError
from cs_image.operators.base import RandomOperator, Subband

# Above this number of entries, a solve takes minutes.
_MAX_ENTRY_COUNT = 2**27
# Above this number of multiplications for the Gram matrix, the construction takes minutes.
_MAX_MULTIPLICATION_COUNT = 3e11
_PEAK_BYTES_PER_ENTRY = 20
_SIZE_HINT = "use a smaller image, or the operator uniform, which behaves similarly"


class Gaussian(RandomOperator):
    """A matrix of independent normal entries, whose rows are then orthonormalized."""

    def __init__(self, shape: tuple[int, int], count: int, seed: int) -> None:
        self.shape = shape
        self.count = count
        self.seed = seed
        pixel_count = math.prod(shape)
        self.bands = (Subband(0, count, pixel_count),)
        entry_count = count * pixel_count
        description = f"a gaussian matrix of {count:,} x {pixel_count:,}"
        if entry_count > _MAX_ENTRY_COUNT or count * entry_count > _MAX_MULTIPLICATION_COUNT:
            raise InputError(
                f"{description} needs {8 * entry_count / 1e9:,.1f} GB and minutes of computation;"
                f" {_SIZE_HINT}"
            )
        check_memory(_PEAK_BYTES_PER_ENTRY * entry_count, description, _SIZE_HINT)
        self._factors_by_dtype: dict[str, tuple[Array, Array]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_factors_by_dtype": {}}

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        x = as_kernel_array(x.reshape(self.shape), self.shape)
        triangular, rows = self._get_factors(x.dtype)
        return triangular @ (rows @ x.reshape(-1))

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        y = as_kernel_array(y, (self.count,))
        triangular, rows = self._get_factors(y.dtype)
        return (y @ triangular @ rows).reshape(self.shape)

    def _get_factors(self, dtype: np.dtype) -> tuple[Array, Array]:
        """Return the triangular factor and the random rows, whose product is the matrix.

        Forming that product would double the construction time.
        """
        if dtype.char not in self._factors_by_dtype:
            pixel_count = math.prod(self.shape)
            sample_dtype = np.float64 if _is_nearly_square(self.count, pixel_count) else dtype
            rows = randomness.normal(self.seed, 0, self.count * pixel_count, sample_dtype)
            rows = _improve_conditioning(rows.reshape(self.count, pixel_count))
            rows = rows.astype(dtype, copy=False)
            self._factors_by_dtype[dtype.char] = _invert_cholesky_factor(rows), rows
        return self._factors_by_dtype[dtype.char]


def orthonormalize_rows(rows: Array) -> Array:
    """Return the Gram-Schmidt orthonormalization of random `rows`."""
    rows = _improve_conditioning(rows)
    return _invert_cholesky_factor(rows) @ rows


def _is_nearly_square(row_count: int, column_count: int) -> bool:
    return 2 * row_count > column_count


def _improve_conditioning(rows: Array) -> Array:
    """Orthonormalize a nearly square matrix a first time, because it is ill-conditioned."""
    return _invert_cholesky_factor(rows) @ rows if _is_nearly_square(*rows.shape) else rows


def _invert_cholesky_factor(rows: Array) -> Array:
    """Return L⁻¹ with L Lᵀ = rows rowsᵀ, so that L⁻¹ rows is orthonormal.

    This Cholesky QR is unique, and faster than Householder QR.
    """
    gram_matrix = rows @ rows.T
    if not len(rows):
        return gram_matrix
    potrf, trtri = scipy.linalg.get_lapack_funcs(("potrf", "trtri"), (rows,))
    with parallel.limit_blas_threads():  # SciPy's BLAS threads would compete with NumPy's.
        upper_factor, _ = potrf(gram_matrix.T, overwrite_a=True)
        upper_inverse, _ = trtri(upper_factor, overwrite_c=True)
    return upper_inverse.T
