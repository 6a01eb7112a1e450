"""`LiveRun`: incremental recovery while a camera's readings arrive."""

from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cs_image._util.arrays import as_numeric_array
from cs_image.errors import InputError
from cs_image.files.readings import Readings
from cs_image.instruments.camera.acquisition import Acquisition, PatternSource, match_readings
from cs_image.instruments.camera.config import CameraConfig
from cs_image.instruments.camera.faults.alignment import MAX_SYNC_ERROR_COUNT
from cs_image.instruments.camera.patterns import PatternSet
from cs_image.instruments.camera.recovery import (
    CameraRecovery,
    WarmStart,
    is_complex_dtype,
    recover_acquisition,
)
from cs_image.pipeline.progress import Callback
from cs_image.solvers.config import SolverConfig

_MIN_READING_COUNT = 32  # Valid readings before the first image.
# An update discards the warm start, and so re-estimates the noise and the sync errors, ...
_COLD_START_GROWTH = 1.5  # ... once the reading count has grown by this factor, ...
_MAX_NEW_REJECTION_COUNT = 8  # ... or so many more readings are rejected, as after a sync error.


class LiveRun:
    """Recover a camera's image repeatedly while its readings arrive.

    Each update starts from the previous image, and uses fast effort unless `solver` or `effort` is
    specified. The update that completes the acquisition is an ordinary `recover_readings`.

    Parameters
    ----------
    patterns, size, pairs, dark, ratio, column_major, flip, seed, dtype, repair, callback, **options
        As for `recover_readings`.

    Attributes
    ----------
    readings : Readings
        All readings so far.
    expected_reading_count : int or None
        The number of readings of the complete acquisition, once it is known.
    is_complete : bool
        Whether every frame has been read, or its reading is known to be dropped.

    Examples
    --------
    >>> import cs_image
    >>> image = cs_image.sample("camera")[::16, ::16]
    >>> patterns = cs_image.PatternSet.plan(image.shape, ratio=0.5, order="progressive")
    >>> readings = [image[frame].sum() for frame in patterns.frames()]
    >>> live = cs_image.LiveRun(patterns)
    >>> for start in range(0, len(readings), 256):
    ...     result = live.add(readings[start : start + 256])
    >>> live.is_complete, result.image.shape
    (True, (32, 32))
    """

    def __init__(
        self,
        patterns: PatternSource,
        size: tuple[int, int] | None = None,
        *,
        pairs: bool | None = None,
        dark: float | None = None,
        ratio: float | None = None,
        column_major: bool = False,
        flip: str | None = None,
        seed: int = 0,
        dtype: DTypeLike | None = None,
        repair: bool = True,
        callback: Callback | None = None,
        **options: object,
    ) -> None:
        self._patterns = PatternSet.load(patterns) if isinstance(patterns, Path) else patterns
        self._config = CameraConfig(
            size=size,
            pairs=pairs,
            dark=dark,
            ratio=ratio,
            column_major=column_major,
            flip=flip,
            seed=seed,
            is_complex=is_complex_dtype(dtype),
            repair=repair,
        )
        self._solver_config = SolverConfig.from_keywords(**options)
        self._callback = callback

        self.readings = Readings(np.empty((0, 1)))
        self.expected_reading_count: int | None = None
        if isinstance(self._patterns, PatternSet):
            self.expected_reading_count = self._patterns.frame_count
        self.is_complete = False

        self._warm_start = WarmStart()
        self._cold_reading_count = 0  # At the last update without a warm start.
        self._cold_rejection_count = 0
        self._final_result: CameraRecovery | None = None

    @classmethod
    def from_config(
        cls, patterns: PatternSource, config: CameraConfig, solver_config: SolverConfig
    ) -> Self:
        """Create a run from configuration objects rather than keywords.

        Parameters
        ----------
        patterns : PatternSet, Path, str, array_like or Patterns
            As for `recover_readings`.
        config : CameraConfig
            The options that describe the readings.
        solver_config : SolverConfig
            The solver's options.

        Returns
        -------
        LiveRun
            A run with no readings.
        """
        live = cls(patterns)
        live._config = config
        live._solver_config = solver_config
        return live

    def add(self, readings: ArrayLike) -> CameraRecovery | None:
        """Append new readings, and update the image.

        Parameters
        ----------
        readings : array_like
            One reading, a sequence of readings, or an array of shape (readings, channels).

        Returns
        -------
        CameraRecovery or None
            The current result, or None while there are fewer than 32 valid readings.

        Raises
        ------
        InputError
            If the number of channels changes, or there are more readings than frames.
        """
        new_values = as_numeric_array("readings", readings)
        channel_count = new_values.shape[1] if new_values.ndim > 1 else 1
        new_values = new_values.reshape(-1, channel_count)
        values = self.readings.values
        if values.size and new_values.size:
            if channel_count != values.shape[1]:
                raise InputError(
                    f"readings has {channel_count} channels, but the earlier readings have"
                    f" {values.shape[1]}; provide one row per reading, as [[red, green, blue]]"
                )
            values = np.concatenate([values, new_values])
        elif new_values.size:
            values = new_values
        values = values.astype(np.result_type(values, float))
        return self.update(Readings(np.where(np.isfinite(values), values, np.nan)))

    def update(self, readings: Readings) -> CameraRecovery | None:
        """Replace all readings, and update the image.

        Parameters
        ----------
        readings : Readings
            All readings so far, such as the current contents of a growing file.

        Returns
        -------
        CameraRecovery or None
            As for `add`.
        """
        valid_count = np.isfinite(readings.values.sum(axis=1)).sum()
        if valid_count < min(_MIN_READING_COUNT, self.expected_reading_count or _MIN_READING_COUNT):
            self.readings = readings
            return None

        acquisition = match_readings(readings, self._patterns, self._config)
        previous = self.readings.values
        is_extension = np.array_equal(readings.values[: len(previous)], previous, equal_nan=True)
        self.readings = readings
        self.expected_reading_count = acquisition.expected_reading_count
        self._final_result = None

        # With dropped readings, a complete acquisition is a few readings short.
        surplus = acquisition.surplus
        if surplus is not None and surplus >= -MAX_SYNC_ERROR_COUNT:
            result = self.finish()
            self.is_complete = surplus + result.fault_report.dropped_count >= 0
            return result

        max_warm_count = _COLD_START_GROWTH * self._cold_reading_count
        if is_extension and acquisition.reading_count < max_warm_count:
            result = self._run_update(acquisition)
            if len(result.rejected) < self._cold_rejection_count + _MAX_NEW_REJECTION_COUNT:
                return result
        self._warm_start = WarmStart()
        self._cold_reading_count = acquisition.reading_count
        result = self._run_update(acquisition)
        self._cold_rejection_count = len(result.rejected)
        return result

    def finish(self) -> CameraRecovery:
        """Recover the image at full effort. More readings may be added afterwards.

        Returns
        -------
        CameraRecovery
            The result of `recover_readings` for the readings so far.

        Raises
        ------
        InputError
            If there are no readings.
        """
        if not self.readings.values.size:
            raise InputError("there are no readings yet; call add before finish")
        if self._final_result is None:
            acquisition = match_readings(self.readings, self._patterns, self._config)
            self._final_result = recover_acquisition(
                acquisition, self._config, self._solver_config, self._callback
            )
        return self._final_result

    def _run_update(self, acquisition: Acquisition) -> CameraRecovery:
        solver_config = self._solver_config
        if not solver_config.effort and not solver_config.solver:
            solver_config = replace(solver_config, effort="fast")
        return recover_acquisition(
            acquisition, self._config, solver_config, self._callback, warm_start=self._warm_start
        )
