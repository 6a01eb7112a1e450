"""The state that the stages of a repair share once the readings are aligned with the frames."""

from dataclasses import dataclass

import numpy as np

from cs_image._util.arrays import Array
from cs_image.instruments.camera.faults.preview import Previewer
from cs_image.instruments.camera.faults.report import Baseline, FaultReportBuilder
from cs_image.instruments.camera.layout import FrameLayout

# If the relative lamp brightness leaves this range, the baseline's change had another cause.
_MIN_LAMP_GAIN = 0.4
_MAX_LAMP_GAIN = 2.5


@dataclass(frozen=True)
class RepairContext:
    """Aligned readings. Faults are detected in the channel mean, and repaired in every channel.

    Attributes
    ----------
    groups
        The readings, with shape (measurements, group_size, real channels) and NaN where absent.
    reading_indices
        The index of each of those readings, or -1, with shape (measurements, group_size).
    layout
        The map from `groups` to measurements.
    previewer
        Fast reconstructions with the acquisition's operator.
    dark
        The reading with no light, if it is known.
    report
        Receives the detected faults.
    """

    groups: Array
    reading_indices: Array
    layout: FrameLayout
    previewer: Previewer
    dark: float | None
    report: FaultReportBuilder

    @property
    def signal(self) -> Array:
        """The mean of `groups` over the channels."""
        return self.groups.mean(axis=2)

    @property
    def dark_offset(self) -> float:
        """`dark`, or zero if it is unknown."""
        return self.dark or 0

    @property
    def first_row(self) -> int:
        """The measurement that was acquired first."""
        return int(np.argmin(self.layout.times))

    def estimate_lamp_gains(self, baseline: Array, initial_light: float) -> Array:
        """Return the lamp's relative brightness at each measurement, and record it in the report.

        `initial_light` is the lamp's contribution to the first value of `baseline`. If the result
        would be implausible, every gain is 1.
        """
        time_order = np.argsort(self.layout.times)
        gains = 1 + (baseline - baseline[time_order[0]]) / (initial_light or np.inf)
        rows = time_order[self.reading_indices[time_order, 0] >= 0]
        self.report.baseline = Baseline(self.reading_indices[rows, 0], baseline[rows])
        if not _MIN_LAMP_GAIN < gains.min() <= gains.max() < _MAX_LAMP_GAIN:
            return np.ones_like(baseline)
        self.report.drift = float(np.ptp(gains))
        return gains
