"""`Measurements`: the measured values, with their metadata and their operators."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.catalog import Default
from cs_image.errors import InputError
from cs_image.files.output import StrPath
from cs_image.imaging import color
from cs_image.operators.adaptive import Adaptive
from cs_image.operators.base import PictureOperator
from cs_image.operators.projection import Projection
from cs_image.pipeline import codec
from cs_image.pipeline.external import convert_external_measurements
from cs_image.pipeline.spec import CUSTOM, Spec
from cs_image.solvers.image import ImageProblem, normalize_problem

# The planes of a larger image are measured one at a time, which limits the memory.
_MAX_CONCURRENT_SIZE = 2**22


@dataclass(frozen=True, eq=False)
class Measurements:
    """The measurements of an image. `measure`, `load` and `from_operator` create them.

    Attributes
    ----------
    values : ndarray
        The real measured values of all operators, concatenated.
    spec : Spec
        The metadata: the image's shape, the operator, the noise level and so on.
    prebuilt_operators : tuple of PictureOperator
        The operators, if they exist already. Use `operators`, which builds them otherwise.
    probes : ndarray
        Further values, which only served to select adaptive measurements. They count in the ratio.

    Examples
    --------
    >>> import cs_image
    >>> cs_image.measure(cs_image.sample("text"), ratio=0.25).ratio
    0.25
    """

    values: Array = field(repr=False)
    spec: Spec
    prebuilt_operators: tuple[PictureOperator, ...] = field(default=(), repr=False)
    probes: Array = field(default_factory=lambda: np.empty(0, np.float32), repr=False)

    def __post_init__(self) -> None:
        expected_count = sum(self.spec.counts)
        if self.values.shape != (expected_count,) or not self.values.size:
            raise InputError(
                f"there are {self.values.size} values for {expected_count} measurements"
            )
        if np.iscomplexobj(self.values):
            raise InputError("values is complex; pass complex values to Measurements.from_operator")
        invalid_indices = np.flatnonzero(~np.isfinite(self.values))
        if invalid_indices.size:
            raise InputError(
                f"measurement {invalid_indices[0]} is NaN, infinite or too large for float32"
            )

    @classmethod
    def from_operator(
        cls,
        operator: Any,
        values: ArrayLike,
        shape: tuple[int, ...] | None = None,
        *,
        noise: float | None = None,
        dtype: DTypeLike = np.float32,
        nonnegative: bool = False,
        wavelet: str = Default.wavelet,
        sparse: bool = False,
    ) -> Measurements:
        """Wrap the values y = Ax + noise that your own operator took of an image x.

        Parameters
        ----------
        operator : array_like, sparse matrix or linear operator
            An array, a sparse matrix, a SciPy or PyLops operator, or a `PictureOperator`. It may be
            real or complex, at any scale, and acts on the image flattened row by row.
        values : array_like
            One value for each row of the operator, or a column of them for each channel.
        shape : tuple of int, optional
            The image's (H, W), or (H, W, C) for an operator that takes all channels at once.
        noise : float, optional
            The standard deviation of the noise in each value, or in each part of a complex value.
            By default, `recover` estimates it.
        dtype : dtype, optional
            A complex type declares a complex image.
        nonnegative : bool, optional
            Declares that no pixel is negative, which helps if many are near zero.
        wavelet : str, optional
            The basis for the solvers that use one.
        sparse : bool, optional
            Declares that the image has exact zeros in that basis.

        Returns
        -------
        Measurements
            The input of `recover`.

        Examples
        --------
        >>> import cs_image
        >>> image = cs_image.sample("camera")[::16, ::16]
        >>> A = np.random.default_rng(0).integers(0, 2, (500, 32 * 32))
        >>> measurements = cs_image.Measurements.from_operator(A, A @ image.ravel(), (32, 32))
        >>> cs_image.recover(measurements).image.shape
        (32, 32)
        """
        real_values, spec, operators = convert_external_measurements(
            operator,
            values,
            shape,
            noise=noise,
            dtype=dtype,
            is_nonnegative=nonnegative,
            wavelet=wavelet,
            is_sparse=sparse,
        )
        return cls(real_values, spec, operators)

    @classmethod
    def from_plane(
        cls,
        op: PictureOperator,
        values: Array,
        *,
        noise: float | None = None,
        min_value: float | None = None,
        is_complex: bool = False,
    ) -> Measurements:
        """Wrap the real `values` of one channel, without validating the operator `op`."""
        spec = Spec(
            shape=op.shape[-2:],
            color="gray",
            counts=(op.count,),
            operator=CUSTOM,
            noise=noise,
            min_value=min_value,
            is_complex=is_complex,
        )
        return cls(values, spec, (op,))

    @classmethod
    def load(cls, path: StrPath) -> Measurements:
        """Read a measurement file of any version.

        Parameters
        ----------
        path : str or path-like
            A file that `save` or ``csimage measure`` wrote.

        Returns
        -------
        Measurements
            The stored measurements.
        """
        return codec.read_measurements(path, cls)

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write a measurement file.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        force : bool, optional
            Replace the file if it exists.
        """
        codec.write_measurements(
            path, self.values, self.spec, self.prebuilt_operators, self.probes, force=force
        )

    @cached_property
    def operators(self) -> tuple[PictureOperator, ...]:
        """The operators, each of which measures the next plane or the next stack of planes."""
        return self.prebuilt_operators or self.spec.build_operators()

    @property
    def parts(self) -> list[tuple[PictureOperator, Array]]:
        """Each operator with its values."""
        ranges = pairwise(accumulate(self.spec.counts, initial=0))
        return [
            (op, self.values[start:stop])
            for op, (start, stop) in zip(self.operators, ranges, strict=True)
        ]

    @property
    def count(self) -> int:
        """The number of real values that were measured, adaptive probes included."""
        return self.values.size + self.probes.size

    @property
    def ratio(self) -> float:
        """The measurements per pixel and plane. A complex number counts as two."""
        return self.count / self.spec.sample_count

    def density(self) -> Array | None:
        """Compute where adaptive measurements were allocated.

        Returns
        -------
        ndarray or None
            The measurements per pixel and plane as (H, W), or None if they are not adaptive.
        """
        if not self.spec.family.is_adaptive:
            return None
        operators = cast("tuple[Adaptive, ...]", self.operators)
        densities = [op.assignment.compute_density() for op in operators]
        return np.mean(densities, axis=0) + np.float32(self.probes.size / self.spec.sample_count)

    def back_projection(self) -> Array:
        """Compute the linear reconstruction.

        Returns
        -------
        ndarray
            The image of minimum norm that is consistent with the values.
        """
        return self.merge_planes(_solve_minimum_norm(op, y) for op, y in self.parts)

    def merge_planes(self, signals: Iterable[Array]) -> Array:
        """Return the image that consists of these planes or stacks of planes."""
        spec = self.spec
        planes = _iterate_planes(signals, spec.shape[:2])
        return color.merge_planes(planes, spec.color, spec.shape, is_complex=spec.is_complex)

    def apply_operators(self, image: Array) -> Array:
        """Return the noiseless values that the same operators give for `image`."""
        operators = self.operators
        planes = color.split_planes(image, self.spec.color)
        signals = planes.reshape(len(operators), *operators[0].shape)

        def apply_operator(index: int) -> Array:
            return operators[index].forward(signals[index].astype(self.values.dtype, copy=False))

        use_threads = self.spec.family.is_builtin and image.size <= _MAX_CONCURRENT_SIZE
        indices = range(len(operators))
        return np.concatenate(
            parallel.map_parallel(apply_operator, indices, use_threads=use_threads)
        )


def _iterate_planes(signals: Iterable[Array], shape: tuple[int, ...]) -> Iterator[Array]:
    for signal in signals:
        yield from signal.reshape(-1, *shape)
        del signal  # Frees it before the next one is computed.


def _solve_minimum_norm(op: PictureOperator, y: Array) -> Array:
    problem = normalize_problem(ImageProblem(op, y))
    x = Projection(problem.op)(problem.y, tolerance=1e-4, max_iter=100).x
    return np.multiply(x, problem.scale, out=x)
