"""Construction of the catalog's operators by name."""

from collections.abc import Sequence

from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size
from cs_image.catalog import ADAPTIVE, BLOCK, OPERATORS, Default
from cs_image.errors import InputError, check_choice, check_integer, check_ratio
from cs_image.operators.base import PictureOperator
from cs_image.operators.block import count_blocks, get_block_size
from cs_image.randomness import MAX_SEED

Order = str | Sequence[int] | Array
"""An order of Hadamard patterns: a name from `catalog.ORDERS`, or their natural indices."""


def compute_measurement_count(ratio: float, size: int) -> int:
    """Return the number of measurements at `ratio` for a signal of `size` values, at least 1."""
    check_ratio(ratio)
    return max(1, round(ratio * size))


def compute_tiling(
    name: str, shape: tuple[int, ...], matrix: Array | None = None
) -> tuple[int, int]:
    """Return the pixel count of the tile that a ratio refers to, and the tile count of a plane.

    A tile is one block for the block operator, and the whole plane for all others.
    """
    if name != BLOCK:
        return shape[0] * shape[1], 1
    block_size = get_block_size(matrix)
    return block_size**2, count_blocks(shape, block_size)


def check_operator_arguments(name: str, seed: int, order: Order | None) -> None:
    """Raise `InputError` unless `name`, `seed` and `order` specify an operator of the catalog."""
    if hasattr(name, "shape"):
        raise InputError(
            f"operator takes a name, got a {type(name).__name__};"
            " give a custom operator to Measurements.from_operator"
        )
    check_choice("operator", name, OPERATORS)
    check_integer("seed", seed, 0, MAX_SEED)
    if order is not None and name != "hadamard":
        raise InputError(
            f"only the hadamard operator has an order, got operator={name!r};"
            " select hadamard or omit order"
        )


def create_operator(
    name: str, shape: tuple[int, ...], count: int, seed: int, order: Order | None
) -> PictureOperator:
    """Construct the catalog's operator `name` from validated arguments."""
    operator_class = OPERATORS[name].load()
    if order is None:
        return operator_class(shape, count, seed)
    return operator_class(shape, count, seed, order)


def operator(
    name: str,
    shape: tuple[int, int],
    ratio: float = Default.ratio,
    seed: int = 0,
    *,
    order: Order | None = None,
) -> PictureOperator:
    """Create the operator that `measure` applies to a grayscale image.

    Parameters
    ----------
    name : str
        One of ``catalog.SEEDED``, such as "multilevel" or "hadamard".
    shape : tuple of int
        The (H, W) of the image.
    ratio : float, default 0.25
        The number of measurements per pixel.
    seed : int, default 0
        The seed of the operator.
    order : str or sequence of int, optional
        For "hadamard", the order of the patterns: one of ``catalog.ORDERS``, or natural indices.

    Returns
    -------
    PictureOperator
        An operator with `forward`, `adjoint` and `count`. Its method `linear` wraps it for SciPy
        or PyLops.

    Raises
    ------
    InputError
        If an argument is invalid, or `name` is "adaptive", which depends on the image.

    Examples
    --------
    >>> import cs_image
    >>> op = cs_image.operator("multilevel", (64, 64), ratio=0.25, seed=0)
    >>> op.forward(cs_image.sample("camera")[:64, :64]).shape
    (1024,)
    """
    check_operator_arguments(name, seed, order)
    if name == ADAPTIVE:
        raise InputError(
            f"the operator {name!r} depends on the measured image; use measure(...).operators"
        )
    if not isinstance(shape, Sequence) or len(shape) != 2:
        raise InputError(f"shape is {shape!r}; give (H, W), since an operator measures one plane")
    check_image_size(shape)
    plane_shape = int(shape[0]), int(shape[1])
    tile_size, tile_count = compute_tiling(name, plane_shape)
    count = tile_count * compute_measurement_count(ratio, tile_size)
    return create_operator(name, plane_shape, count, seed, order)
