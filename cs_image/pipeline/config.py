"""The options of `measure` as one typed value."""

from dataclasses import dataclass
from typing import Any, Literal

from cs_image import randomness
from cs_image._util.arrays import Array
from cs_image.catalog import COLORS, Default
from cs_image.errors import InputError, check_choice, check_integer, check_number, check_ratio
from cs_image.operators.block import validate_block_matrix
from cs_image.operators.factory import Order, check_operator_arguments
from cs_image.operators.traits import OperatorFamily, get_operator_family
from cs_image.transforms.wavelets import get_filter_taps

_MAX_BITS = 24


@dataclass(frozen=True, kw_only=True)
class SensingConfig:
    """How to measure an image. The fields are the keywords of `measure`, and None means unset."""

    ratio: float | Literal["auto"] | None = None
    operator: str = Default.operator
    seed: int = 0
    order: Order | None = None
    matrix: Any = None
    color: str = Default.color
    wavelet: str = Default.wavelet
    levels: int | None = None
    keep: float | None = None
    threshold: float | None = None
    noise: float = 0.0
    noise_seed: int = 0
    bits: int | None = None
    known_noise: bool = True

    def __post_init__(self) -> None:
        if self.ratio == "auto":
            if not self.is_sparsifying:
                raise InputError(
                    "ratio='auto' counts nonzero coefficients; give keep or threshold too"
                )
        elif self.ratio is not None:
            check_ratio(self.ratio)
        check_operator_arguments(self.operator, self.seed, self.order)
        if self.matrix is not None:
            matrix = validate_block_matrix(self.matrix)
            self._check_matrix(matrix)
            object.__setattr__(self, "matrix", matrix)
        check_choice("color", self.color, COLORS)
        get_filter_taps(self.wavelet)  # Validates the name.
        check_number("noise", self.noise)
        check_integer("noise_seed", self.noise_seed, 0, randomness.MAX_SEED)
        if self.bits is not None:
            check_integer("bits", self.bits, 1, _MAX_BITS)

    def _check_matrix(self, matrix: Array) -> None:
        """Require the block operator, and that a given ratio is within one row of the matrix's."""
        if not self.family.is_blockwise:
            raise InputError(f"matrix requires operator='block', got operator={self.operator!r}")
        if self.ratio is None:
            return
        row_count, column_count = matrix.shape
        if self.ratio == "auto" or abs(self.ratio * column_count - row_count) > 1:
            raise InputError(
                f"matrix sets the ratio to {row_count}/{column_count}, got ratio={self.ratio};"
                " omit ratio"
            )

    @property
    def effective_ratio(self) -> float | Literal["auto"]:
        """The ratio that applies: that of the matrix, the given one, or the default."""
        if self.matrix is not None:
            row_count, column_count = self.matrix.shape
            return row_count / column_count
        return Default.ratio if self.ratio is None else self.ratio

    @property
    def family(self) -> OperatorFamily:
        """The properties of the operator."""
        return get_operator_family(self.operator)

    @property
    def is_sparsifying(self) -> bool:
        """Whether small wavelet coefficients are set to zero before the measurement."""
        return self.keep is not None or self.threshold is not None
