"""The metadata of measurements: all that a solver may know beside the values."""

import math
from dataclasses import dataclass

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image._util.limits import check_image_size
from cs_image.catalog import COLORS, ORDERS, Default
from cs_image.errors import InputError, check_choice, check_integer, check_number
from cs_image.operators.base import PictureOperator
from cs_image.operators.block import MAX_BLOCK_SIZE, Block
from cs_image.operators.factory import check_operator_arguments, create_operator
from cs_image.operators.traits import CUSTOM_FAMILY, OperatorFamily, get_operator_family
from cs_image.transforms.wavelets import Wavelet

CUSTOM = CUSTOM_FAMILY.name
"""The name of an operator that is given as an object, and that no seed rebuilds."""
# Larger operators are built one at a time, which limits the memory.
_MAX_CONCURRENT_PIXELS = 2**20


@dataclass(frozen=True, kw_only=True)
class Spec:
    """How an image was measured.

    Attributes
    ----------
    shape : tuple of int
        The image's (H, W) or (H, W, C).
    color : {"ycc", "rgb", "gray"}
        The colour basis of the planes.
    counts : tuple of int
        The number of measurements of each operator.
    operator : str
        A name in `catalog.OPERATORS`, or "custom".
    seed : int
        The seed of the first plane's operator. Each further plane has the next seed.
    order : str, tuple of int or None
        The order of Hadamard patterns.
    wavelet, levels : str, int or None
        The wavelet basis for sparsification and for the solvers that use one.
    is_sparse : bool
        Whether the image has exact zeros in that basis.
    noise : float or None
        The standard deviation of the noise in each value, or None if it is unknown.
    min_value, max_value : float or None
        The bounds of the pixel values. The result is clipped only if there is a `min_value`.
    depth : {8, 16, "float"}
        The sample format of the original.
    rounding : float
        The RMS quantization error of the values, beyond the typical one that `noise` includes.
    peak : float or None
        The peak of the PSNR, if it is not `max_value`.
    is_complex : bool
        Whether the image is complex. Such measurements cannot be saved.
    is_quantized : bool
        Whether the original's samples were integers of `depth` bits.
    """

    shape: tuple[int, ...]
    color: str
    counts: tuple[int, ...]
    operator: str
    seed: int = 0
    order: str | tuple[int, ...] | None = None
    wavelet: str = Default.wavelet
    levels: int | None = None
    is_sparse: bool = False
    noise: float | None = 0.0
    min_value: float | None = None
    max_value: float | None = None
    depth: int | str = 8
    rounding: float = 0.0
    peak: float | None = None
    is_complex: bool = False
    is_quantized: bool = False

    def __post_init__(self) -> None:
        is_sequential = self.family.has_small_footprint and self.color != "rgb"
        check_image_size(self.shape, is_sequential=is_sequential)
        check_choice("color", self.color, COLORS)
        self._check_counts()
        if self.family.is_builtin:
            check_operator_arguments(self.operator, self.seed, self.order)
        if isinstance(self.order, str):
            check_choice("order", self.order, ORDERS)
        self.build_basis()  # Validates the wavelet and its levels.
        check_number("noise", self.noise)
        check_number("rounding", self.rounding)
        check_number("min_value", self.min_value)
        check_number("max_value", self.max_value, positive=True)
        check_number("peak", self.peak, positive=True)
        if self.depth not in (8, 16, "float"):
            raise InputError(f"depth must be 8, 16 or 'float', got {self.depth!r}")

    def _check_counts(self) -> None:
        family = self.family
        # Only a custom operator can measure several planes at once.
        has_wrong_length = family.is_builtin and len(self.counts) != self.plane_count
        if has_wrong_length or (self.color == "ycc" and self.plane_count != 3):
            raise InputError(
                f"counts has {len(self.counts)} {self.color} planes, which do not fit"
                f" shape={self.shape}"
            )
        padding = MAX_BLOCK_SIZE if family.is_blockwise else 0
        padded_size = (self.shape[0] + padding) * (self.shape[1] + padding)
        max_count = padded_size if family.is_builtin else math.inf
        for count in self.counts:
            check_integer("a plane's count", count, 0, max_count)

    @property
    def family(self) -> OperatorFamily:
        """The properties of the operator."""
        return get_operator_family(self.operator)

    @property
    def pixel_count(self) -> int:
        """H times W."""
        return self.shape[0] * self.shape[1]

    @property
    def plane_count(self) -> int:
        """The number of real (H, W) planes to recover. A complex channel has two."""
        channel_count = 1 if self.color == "gray" else math.prod(self.shape[2:])
        return 2 * channel_count if self.is_complex else channel_count

    @property
    def sample_count(self) -> int:
        """The number of real unknowns."""
        return self.pixel_count * self.plane_count

    @property
    def quantization_step(self) -> float:
        """The step between the values that a sample can have, or 0 if they are continuous."""
        if not self.is_quantized or self.is_sparse or self.depth == "float":
            return 0.0
        return 1 / (2 ** int(self.depth) - 1)

    @property
    def bounds(self) -> tuple[float, float]:
        """The minimum and the maximum of the pixel values, which may be infinite."""
        if self.min_value is None:
            return -math.inf, math.inf
        return self.min_value, self.max_value or math.inf

    def build_basis(self) -> Wavelet:
        """Return the wavelet transform of one plane."""
        return Wavelet(self.wavelet, self.shape, self.levels)

    def build_operators(self, matrix: Array | None = None) -> tuple[PictureOperator, ...]:
        """Return each plane's operator, from its seed or from the block `matrix`."""
        shape = self.shape[:2]
        if matrix is not None:
            return tuple(Block(shape, count, 0, matrix) for count in self.counts)

        def build_operator(index: int) -> PictureOperator:
            seed = self.seed + index
            return create_operator(self.operator, shape, self.counts[index], seed, self.order)

        use_threads = self.pixel_count <= _MAX_CONCURRENT_PIXELS
        indices = range(self.plane_count)
        return tuple(parallel.map_parallel(build_operator, indices, use_threads=use_threads))
