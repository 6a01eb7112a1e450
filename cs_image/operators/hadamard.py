"""±1 Walsh patterns, as a single-pixel camera displays them.

A pattern is the outer product of one Walsh function for each axis. Its natural index is
row * W + column, where row and column number the functions in the order of Sylvester's matrix.
"""

import math

import numpy as np

from cs_image._util import memory
from cs_image._util.arrays import Array, as_kernel_array
from cs_image.catalog import ORDERS
from cs_image.errors import InputError, check_choice
from cs_image.kernels.hadamard import transform_walsh_rows
from cs_image.operators.base import PictureOperator, Preconditioner
from cs_image.operators.density import (
    compute_priorities,
    compute_squared_radius_grid,
    sample_variable_density,
)
from cs_image.operators.factory import Order

# Below this ratio, the inverse for all patterns is too poor an approximation to save iterations.
_MIN_PRECONDITIONED_RATIO = 0.75


class _WalshAxis:
    """`length` Walsh functions on `length` positions.

    If `length` is not a power of two, both come from the next larger Sylvester matrix: they are
    the rows and columns whose bit-reversed index is below `length`. These are the functions of
    lowest sequency on evenly spread positions. They are linearly independent, but not orthogonal.
    """

    def __init__(self, length: int) -> None:
        bit_count = (length - 1).bit_length()
        self.is_orthogonal = length == 2**bit_count
        indices = np.arange(2**bit_count)
        reversed_indices = np.zeros_like(indices)
        for bit in range(bit_count):
            reversed_indices |= ((indices >> bit) & 1) << (bit_count - 1 - bit)
        self.sylvester_indices = np.flatnonzero(reversed_indices < length)
        # Reversing the bits of both indices leaves Sylvester's matrix unchanged, so in this order
        # the functions are its leading `length` rows and columns.
        self._permutation = reversed_indices[self.sylvester_indices]
        # The number of sign changes of a row is its bit-reversed index, decoded from Gray code.
        shifted_indices = [reversed_indices >> bit for bit in range(bit_count + 1)]
        sign_change_counts = np.bitwise_xor.reduce(shifted_indices)
        self.sequencies = np.argsort(np.argsort(sign_change_counts[self.sylvester_indices]))

    def build_functions(self, indices: Array) -> Array:
        """Return the functions with these natural `indices`, as rows of ±1 in int8."""
        common_bits = self.sylvester_indices[indices, None] & self.sylvester_indices
        parities = np.bitwise_count(common_bits) & 1
        return 1 - 2 * parities.astype(np.int8)

    def transform_rows(self, x: Array, *, is_inverse: bool) -> Array:
        """Return the transpose of `x` times the symmetric matrix of functions, or its inverse."""
        out = memory.allocate_array(x.shape[::-1], x.dtype)
        transform_walsh_rows(x, self._permutation, is_inverse, out)
        return out


class Hadamard(PictureOperator):
    """The first `count` patterns of an `order`, each divided by √(H W).

    `order` is one of `catalog.ORDERS`, or a sequence of natural indices.
    """

    def __init__(
        self, shape: tuple[int, int], count: int, seed: int, order: Order = "variable-density"
    ) -> None:
        self.shape = shape
        self.count = count
        self._vertical = vertical = _WalshAxis(shape[0])
        self._horizontal = horizontal = _WalshAxis(shape[1])
        self.orthonormal = vertical.is_orthogonal and horizontal.is_orthogonal
        self.random = isinstance(order, str) and order == "variable-density"
        if self.random:
            squared_radii = self.compute_all_squared_radii()
            self.indices, self.bands = sample_variable_density(squared_radii, count, seed)
        elif isinstance(order, str):
            self.indices = _sort_patterns(order, vertical.sequencies, horizontal.sequencies)[:count]
        else:
            self.indices = validate_pattern_indices(order, math.prod(shape), count)

    def compute_all_squared_radii(self) -> Array:
        """Return the squared sequency of every pattern, measured or not, by natural index."""
        return compute_squared_radius_grid(
            self._vertical.sequencies, self._horizontal.sequencies, self.shape
        ).reshape(-1)

    def compute_squared_radii(self) -> Array:
        """Return the squared sequency of each row."""
        return self.compute_all_squared_radii()[self.indices]

    def compute_progressive_order(self, seed: int) -> Array:
        """Order the rows of a variable-density sample so that each prefix is a smaller sample."""
        priorities = compute_priorities(self.compute_all_squared_radii(), seed)
        return np.lexsort((self.indices, priorities[self.indices]))

    def build_patterns(self, start: int, stop: int) -> Array:
        """Return the patterns of the rows `start:stop`, as (patterns, H, W) of ±1 in int8."""
        rows, columns = np.divmod(self.indices[start:stop], self.shape[1])
        vertical_functions = self._vertical.build_functions(rows)
        horizontal_functions = self._horizontal.build_functions(columns)
        return vertical_functions[:, :, None] * horizontal_functions[:, None, :]

    def forward(self, x: Array) -> Array:
        """Return the measurements of the plane `x`."""
        spectrum = self._transform_plane(as_kernel_array(x, self.shape))
        return spectrum.take(self.indices) / math.sqrt(spectrum.size)

    def adjoint(self, y: Array) -> Array:
        """Return the back-projection of `y`."""
        y = as_kernel_array(y, (self.count,))
        return self._transform_plane(self._scatter_rows(y / math.sqrt(math.prod(self.shape))))

    def _scatter_rows(self, y: Array) -> Array:
        """Return the plane of all patterns' coefficients, with zeros for the unmeasured ones."""
        spectrum = memory.allocate_array(self.shape, y.dtype)
        spectrum.fill(0)
        spectrum.reshape(-1)[self.indices] = y
        return spectrum

    def _transform_plane(self, x: Array, *, is_inverse: bool = False) -> Array:
        """Multiply `x` by the symmetric ±1 matrix of all patterns, or by its inverse."""
        transposed = self._horizontal.transform_rows(x, is_inverse=is_inverse)
        return self._vertical.transform_rows(transposed, is_inverse=is_inverse)

    def preconditioner(self, row_mask: Array | None) -> Preconditioner | None:
        """Return the undamped inverse for all patterns, where plain iteration is slowest."""
        if self.count < _MIN_PRECONDITIONED_RATIO * math.prod(self.shape):
            return None

        def solve(b: Array, damping: float) -> Array:
            if damping:
                return b
            plane = self._transform_plane(self._scatter_rows(b), is_inverse=True)
            return self._transform_plane(plane, is_inverse=True).take(self.indices) * plane.size

        return solve


def _sort_patterns(order: str, row_sequencies: Array, column_sequencies: Array) -> Array:
    """Return all natural indices in a deterministic `order`."""
    check_choice("order", order, ORDERS)
    # The vertical and the horizontal sequency of each pattern.
    u = np.repeat(row_sequencies, column_sequencies.size)
    v = np.tile(column_sequencies, row_sequencies.size)
    match order:
        case "natural":
            return np.arange(u.size)
        case "sequency":
            # In the flattened pattern, a row that ends on -1 (odd v) reverses the effect of u.
            primary_key, secondary_key = v, np.where(v % 2, -u, u)
        case "sequency-2d":
            primary_key, secondary_key = u, v
        case "cake-cutting":
            primary_key, secondary_key = (u + 1) * (v + 1), u
        case "zig-zag":
            primary_key, secondary_key = u + v, -u
        case _:
            raise AssertionError(f"order {order!r} has no sort keys")
    return np.lexsort((secondary_key, primary_key))


def validate_pattern_indices(order: Order, pattern_count: int, count: int) -> Array:
    """Return the first `count` natural indices of `order`: distinct and below `pattern_count`."""
    indices = np.asarray(order)
    if indices.dtype.kind not in "uif":
        raise InputError(f"order has dtype {indices.dtype}; give integers")
    if indices.ndim != 1 or indices.size < count:
        raise InputError(
            f"order lists {indices.size} patterns in the shape {indices.shape};"
            f" give a flat list of at least {count}"
        )
    indices = indices[:count]
    is_invalid = (indices != np.floor(indices)) | (indices < 0) | (indices >= pattern_count)
    if is_invalid.any():
        raise InputError(
            f"order contains {indices[is_invalid][0]}; give integers from 0 to {pattern_count - 1}"
            " (subtract 1 from MATLAB's indices)"
        )
    unique_indices, occurrence_counts = np.unique(indices, return_counts=True)
    if unique_indices.size < count:
        duplicate = unique_indices[occurrence_counts > 1][0]
        raise InputError(f"order lists pattern {duplicate:.0f} twice; list it once")
    return indices.astype(np.intp)
