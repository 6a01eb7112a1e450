"""The results of `recover` and `reconstruct`. They are plain data, and can be pickled."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cs_image._util.arrays import Array
from cs_image._util.fields import get_field_values
from cs_image.estimation.error import MseEstimator
from cs_image.imaging.color import get_plane_names
from cs_image.imaging.metrics import Scores, compute_decibels, compute_scores
from cs_image.pipeline.estimators import ErrorMapEstimator
from cs_image.pipeline.measure import Reference
from cs_image.pipeline.measurements import Measurements
from cs_image.solvers.base import Status
from cs_image.solvers.history import IterationRecord


class OutputTransform(ABC):
    """A change of orientation or units after the solve. A subclass must be picklable."""

    @abstractmethod
    def transform_image(self, image: Array) -> Array:
        """Transform the result or its back-projection."""

    def transform_error_map(self, error_map: Array) -> Array:
        """Transform the (H, W) error map. By default it changes as the image does."""
        return self.transform_image(error_map)

    @property
    def mse_scale(self) -> float:
        """The factor on the mean squared error."""
        return 1.0


@dataclass(frozen=True)
class Magnitude(OutputTransform):
    """The magnitude of a complex image."""

    def transform_image(self, image: Array) -> Array:
        """Return the absolute values."""
        return np.abs(image)


@dataclass(frozen=True, eq=False, kw_only=True)
class Recovery:
    """A recovered image, and the record of its solve.

    Attributes
    ----------
    image : ndarray
        The image, in float32 or complex64.
    measurements : Measurements
        What it was recovered from.
    solver : str
        The solver's name.
    status : Status
        The reason that the solver stopped.
    misfit : float
        The relative residual ‖y − Ax‖ / ‖y‖ of this image, over all channels.
    seconds : float
        The time of the recovery.
    noise : float
        The standard deviation of the measurement noise that the solver assumed.
    history : list of IterationRecord
        The pair (seconds, progress) after each iteration, with `objective` and `products`.
    peak : float
        The peak value of every PSNR of this result.
    caption, back_projection_label : str
        The title of `side_by_side`, and the label of its linear reconstruction.
    mse_estimator, error_map_estimator : MseEstimator, ErrorMapEstimator or None
        The data behind `estimated_psnr_db` and `error_map`, before any of the `transforms`.
    transforms : tuple of OutputTransform
        What has been applied to the solver's image, in order.

    Examples
    --------
    >>> import cs_image
    >>> recovery = cs_image.recover(cs_image.measure(cs_image.sample("text")), "tv")
    >>> recovery.solver, str(recovery.status)
    ('tv', 'converged')
    """

    image: Array = field(repr=False)
    measurements: Measurements = field(repr=False)
    solver: str
    status: Status
    misfit: float
    seconds: float
    noise: float
    history: list[IterationRecord] = field(repr=False)
    peak: float
    caption: str = field(repr=False)
    back_projection_label: str = field(default="Linear back-projection", repr=False)
    mse_estimator: MseEstimator | None = field(repr=False)
    error_map_estimator: ErrorMapEstimator | None = field(repr=False)
    transforms: tuple[OutputTransform, ...] = field(default=(), repr=False)

    @property
    def iterations(self) -> int:
        """The number of iterations."""
        return len(self.history)

    @property
    def estimated_psnr_db(self) -> float | None:
        """The PSNR that holdout measurements indicate, or None if that is not reliable.

        "lowrank", "mbcs" and "tv" estimate it during the solve. Other solvers run once more, the
        first time that it is read.
        """
        mse = self._estimate_solver_mse()
        if mse is None:
            return None
        for transform in self.transforms:
            mse *= transform.mse_scale
        return compute_decibels(self.peak**2, mse)

    def _estimate_solver_mse(self) -> float | None:
        return self.mse_estimator.mse if self.mse_estimator else None

    def back_projection(self) -> Array:
        """Compute the linear reconstruction from the same measurements.

        Returns
        -------
        ndarray
            An image with the shape and the units of `image`.
        """
        image = self.measurements.back_projection()
        for transform in self.transforms:
            image = transform.transform_image(image)
        return image

    def error_map(self) -> Array | None:
        """Estimate the RMS error at each pixel, without the original.

        The map's mean square agrees with `estimated_psnr_db`. If there is no such estimate, one
        fast solve gives a rougher one.

        Returns
        -------
        ndarray or None
            The (H, W) map in the image's units, or None if the solver was cancelled or diverged,
            or if the image is inconsistent with the measurements.
        """
        return self._cached_error_map

    @cached_property
    def _cached_error_map(self) -> Array | None:
        if self.error_map_estimator is None:
            return None
        error_map = self.error_map_estimator.estimate_error_map(self._estimate_solver_mse())
        for transform in self.transforms:
            error_map = transform.transform_error_map(error_map)
        return error_map

    def side_by_side(self, name: str = "", *, error_map: bool = False) -> Array:
        """Render the linear back-projection beside the recovered image.

        Parameters
        ----------
        name : str, optional
            The image's name, for the title.
        error_map : bool, optional
            Add the estimated error map.

        Returns
        -------
        ndarray
            The figure as an RGB image.
        """
        estimate = self.estimated_psnr_db
        summary = str(self.status) if estimate is None else f"estimated PSNR {estimate:.1f} dB"
        return self._render_panels([], summary, name, show_error_map=error_map)

    def _render_panels(
        self, references: list[tuple[str, Array]], summary: str, name: str, *, show_error_map: bool
    ) -> Array:
        """Render the labelled `references`, the back-projection, the image and its errors."""
        from cs_image.reports.display import compute_pixel_error
        from cs_image.reports.side_by_side import render_side_by_side

        panels = [
            *references,
            (self.back_projection_label, self.back_projection()),
            (f"{self.solver}: {summary}", self.image),
        ]
        error = None
        if references:
            _, measured_image = references[-1]
            error = compute_pixel_error(self.image, measured_image.reshape(self.image.shape))
        return render_side_by_side(
            panels,
            max_value=self.peak,
            error=error,
            estimated_error=self.error_map() if show_error_map else None,
            density=self.measurements.density(),
            title=f"{name}: {self.caption}" if name else self.caption,
            reference_index=0 if references else 1,
        )

    def _repr_png_(self) -> bytes:
        import imagecodecs

        return bytes(imagecodecs.png_encode(self.side_by_side()))

    def apply_transform(self, transform: OutputTransform) -> Self:
        """Return this result with `transform` applied to its images and its error estimates."""
        image = transform.transform_image(self.image)
        return replace(self, image=image, transforms=(*self.transforms, transform))

    def to_subclass[R: Recovery](self, subclass: type[R], **values: Any) -> R:
        """Return this result as an instance of `subclass`, with further or replaced fields."""
        return subclass(**(get_field_values(self, Recovery) | values))


@dataclass(frozen=True, eq=False, kw_only=True)
class Reconstruction(Recovery):
    """A `Recovery` with its ground truth and its scores.

    Attributes
    ----------
    original : ndarray
        The input image.
    sparsified : ndarray or None
        The image after sparsification, if there was any.
    scores : Scores
        The scores against the image that was measured: `sparsified`, or else `original`.
    scores_against_original : Scores
        The scores against `original`.

    Examples
    --------
    >>> import cs_image
    >>> result = cs_image.reconstruct(cs_image.sample("text"), solver="tv")
    >>> result.psnr_db > 30, result.original.shape
    (True, (172, 448))
    """

    original: Array = field(repr=False)
    sparsified: Array | None = field(repr=False)
    scores: Scores
    scores_against_original: Scores = field(repr=False)

    @classmethod
    def from_recovery(
        cls, recovery: Recovery, reference: Reference, peak: float | None = None
    ) -> Self:
        """Score `recovery` against `reference`, whose peak is the default."""
        peak = peak or reference.peak
        scores = scores_against_original = compute_scores(reference.original, recovery.image, peak)
        if reference.sparsified is not None:
            scores = compute_scores(reference.sparsified, recovery.image, peak)
        return recovery.to_subclass(
            cls,
            peak=peak,
            original=reference.original,
            sparsified=reference.sparsified,
            scores=scores,
            scores_against_original=scores_against_original,
        )

    @property
    def mse(self) -> float:
        """The mean squared error."""
        return self.scores.mse

    @property
    def rsnr_db(self) -> float:
        """The reconstruction signal-to-noise ratio, in dB."""
        return self.scores.rsnr_db

    @property
    def psnr_db(self) -> float:
        """The peak signal-to-noise ratio, in dB."""
        return self.scores.psnr_db

    @property
    def ssim(self) -> float:
        """The structural similarity index."""
        return self.scores.ssim

    def to_dict(self) -> dict[str, Any]:
        """Return the scores as `--json` prints them."""
        record = _serialize_scores(self.scores)
        if self.sparsified is not None:
            record["against_original"] = _serialize_scores(self.scores_against_original)
        return record

    def side_by_side(self, name: str = "", *, error_map: bool = False) -> Array:
        """Render the original, the sparsified image, the back-projection, the result and its error.

        Parameters
        ----------
        name : str, optional
            The image's name, for the title.
        error_map : bool, optional
            Add the estimated error map.

        Returns
        -------
        ndarray
            The figure as an RGB image.
        """
        references = [("Original", self.original)]
        if self.sparsified is not None:
            references.append(("Sparsified", self.sparsified))
        summary = f"PSNR {self.psnr_db:.1f} dB"
        return self._render_panels(references, summary, name, show_error_map=error_map)


def _serialize_scores(scores: Scores) -> dict[str, Any]:
    record = asdict(scores)
    names = get_plane_names("rgb", len(scores.channels))
    channels = []
    for name, channel in zip(names, record["channels"], strict=True):
        del channel["channels"], channel["peak"]
        channels.append({"name": name, **channel})
    return record | {"channels": channels}
