"""The properties of an operator on which solvers and the pipeline base their decisions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from cs_image._util.arrays import compute_rms
from cs_image.operators.base import PictureOperator
from cs_image.operators.normalized import generate_white_noise
from cs_image.operators.projection import Projection

# The low-frequency probe spans this many DCT coefficients along each axis.
_PROBE_FREQUENCY_COUNT = 4
# Low frequencies count as measured if one projection leaves less than this fraction of the probe.
_MAX_PROBE_ERROR = 0.2


@dataclass(frozen=True)
class OperatorFamily:
    """The properties that all operators of one name share.

    Attributes
    ----------
    name : str
        The key in `catalog.OPERATORS`, or "custom" for a user's or an instrument's operator.
    is_builtin : bool
        Whether a measurement file can store the operator. Built-in operators are thread-safe.
    is_adaptive : bool
        Whether the rows depend on earlier measurements of the same image.
    is_blockwise : bool
        Whether one matrix measures every block of a zero-padded image.
    has_unknown_gain : bool
        Whether the values may come from hardware, in arbitrary units.
    has_high_dynamic_range : bool
        Whether a few measurements are orders of magnitude larger than the others.
    has_small_footprint : bool
        Whether its tables and buffers are small enough for the lower memory estimate.
    """

    name: str
    is_builtin: bool = True
    is_adaptive: bool = False
    is_blockwise: bool = False
    has_unknown_gain: bool = False
    has_high_dynamic_range: bool = False
    has_small_footprint: bool = False


CUSTOM_FAMILY = OperatorFamily("custom", is_builtin=False, has_unknown_gain=True)
_FAMILIES = (
    CUSTOM_FAMILY,
    OperatorFamily("multilevel", has_high_dynamic_range=True, has_small_footprint=True),
    OperatorFamily("adaptive", is_adaptive=True, has_unknown_gain=True),
    OperatorFamily("hadamard", has_high_dynamic_range=True),
    OperatorFamily("fourier", has_high_dynamic_range=True),
    OperatorFamily("block", is_blockwise=True),
)


def get_operator_family(name: str) -> OperatorFamily:
    """Return the family of the operator `name`. An unlisted name has the default properties."""
    return next((family for family in _FAMILIES if family.name == name), OperatorFamily(name))


@dataclass(frozen=True, eq=False)
class OperatorTraits:
    """What a solver knows about an operator with unit-norm rows.

    A trait that takes operator applications to determine is computed once, on first use.
    """

    op: PictureOperator
    family: OperatorFamily

    @property
    def ratio(self) -> float:
        """The number of measurements per unknown."""
        return self.op.count / math.prod(self.op.shape)

    @property
    def is_kspace_sampling(self) -> bool:
        """Whether it samples frequency subbands on a given pattern, as an MRI scanner does."""
        return bool(self.op.bands) and not self.op.random

    @cached_property
    def is_mask(self) -> bool:
        """Whether each row selects one pixel."""
        op = self.op
        plane_count = math.prod(op.shape[:-2])
        if not op.orthonormal or len(op.bands) > plane_count:  # A mask has one subband per plane.
            return False
        row_sums = op.forward(np.ones(op.shape, np.float32))
        if not np.allclose(row_sums, 1):
            return False
        column_sums = op.adjoint(row_sums)
        return bool(np.allclose(column_sums**2, column_sums))

    @cached_property
    def measures_low_frequencies(self) -> bool:
        """Whether one projection onto the measurements recovers an image's lowest frequencies."""
        op = self.op
        if op.bands:
            return op.bands[0].count == op.bands[0].size
        spectrum = np.zeros(op.shape, np.float32)
        low_frequencies = spectrum[..., :_PROBE_FREQUENCY_COUNT, :_PROBE_FREQUENCY_COUNT]
        low_frequencies[...] = generate_white_noise(low_frequencies.shape, 0)
        probe = scipy.fft.idctn(spectrum, axes=(-2, -1), norm="ortho")
        projected = Projection(op)(op.forward(probe), tolerance=0.01).x
        return compute_rms(probe - projected) < _MAX_PROBE_ERROR * compute_rms(probe)
