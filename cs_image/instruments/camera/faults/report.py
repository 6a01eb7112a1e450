"""The immutable report of the faults in an acquisition, and its builder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from cs_image._util.arrays import Array
from cs_image.files.readings import Readings

_MAX_LISTED_COUNT = 12  # A note lists this many readings, and counts the rest.
_MIN_REPORTED_DRIFT = 0.002  # Smaller drift is removed without a note.


class Fault(StrEnum):
    """The reason why a reading was rejected. The value is the wording in notes and plots."""

    MISSING = "missing"
    OVERLOAD = "an overload"
    CLIPPED = "clipped"
    STUCK = "stuck at one value"
    OUTLIER = "a spike or a dropout"
    DUPLICATED = "repeated"
    MISALIGNED = "perhaps out of step"


class UnresolvedFault(Enum):
    """A condition that the repairs detected or suspect, but did not correct."""

    LAMP_FAILURE = auto()
    AMBIGUOUS_OUTLIERS = auto()
    CLIPPED_COARSE_PATTERNS = auto()
    UNKNOWN_MEAN = auto()
    UNLOCATED_GAP = auto()
    TOO_MANY_OUTLIERS = auto()
    REPAIR_DISABLED = auto()


class Rejection(NamedTuple):
    """A reading that was excluded or replaced."""

    reading_index: int
    fault: Fault


class Gap(NamedTuple):
    """`dropped_count` consecutive readings that are absent before `reading_index`."""

    reading_index: int
    dropped_count: int


class Baseline(NamedTuple):
    """The fitted baseline, sampled at `reading_indices`."""

    reading_indices: Array
    values: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class FaultReport:
    """The faults that were detected in a camera's readings.

    Reading indices count from 0, in the order of the input.

    Attributes
    ----------
    readings : Readings
        The raw readings.
    rejections : tuple of (int, Fault)
        The index and the fault of each rejected reading, in order of detection.
    gaps : tuple of (int, int)
        For each run of dropped readings, the index of the next reading and the number dropped.
    baseline : (ndarray, ndarray) or None
        Reading indices, and the baseline that was fitted at each.
    drift : float
        The range of the lamp's brightness, as a fraction of its initial value.
    outlier_risk : float
        The squared image error that the most suspicious accepted measurement causes, if it is an
        outlier.
    remarks : tuple of str
        Notes on corrections other than rejections, gaps and lamp drift.
    unresolved : tuple of UnresolvedFault
        What was not corrected, in order of detection.
    """

    readings: Readings = field(repr=False)
    rejections: tuple[Rejection, ...]
    gaps: tuple[Gap, ...]
    baseline: Baseline | None = field(repr=False)
    drift: float
    outlier_risk: float
    remarks: tuple[str, ...]
    unresolved: tuple[UnresolvedFault, ...]

    @property
    def rejected_indices(self) -> list[int]:
        """The indices of all rejected readings, in ascending order."""
        return sorted(rejection.reading_index for rejection in self.rejections)

    @property
    def dropped_count(self) -> int:
        """The total number of dropped readings."""
        return sum(gap.dropped_count for gap in self.gaps)

    @property
    def notes(self) -> list[str]:
        """One message for each kind of fault, which locates it in the input."""
        notes = []
        for fault in Fault:
            indices = self.get_fault_indices(fault)
            if indices:
                notes.append(f"left out as {fault}: {format_locations(self.readings, indices)}")
        for reading_index, dropped_count in self.gaps:
            subject = "a reading was" if dropped_count == 1 else f"{dropped_count} readings were"
            location = format_locations(self.readings, [reading_index])
            notes.append(
                f"{subject} lost near {location}, and the later ones were put back in step"
            )
        if self.drift >= _MIN_REPORTED_DRIFT:
            notes.append(f"the lamp drifted by {self.drift:.1%}, which was removed")
        return [*notes, *self.remarks]

    def get_fault_indices(self, fault: Fault) -> list[int]:
        """Select the rejected readings by their fault.

        Parameters
        ----------
        fault : Fault
            The reason for the rejection.

        Returns
        -------
        list of int
            The reading indices, in order of detection.
        """
        return [index for index, cause in self.rejections if cause is fault]

    def get_line_numbers(self, reading_indices: Iterable[int]) -> list[int]:
        """Locate readings in the input.

        Parameters
        ----------
        reading_indices : iterable of int
            Indices counted from 0.

        Returns
        -------
        list of int
            Their line numbers in a text file, or their positions in an array, counted from 1.
        """
        return _get_line_numbers(self.readings, reading_indices)


@dataclass
class FaultReportBuilder:
    """Accumulates a `FaultReport`, which documents the attributes, during one repair."""

    readings: Readings
    fault_by_index: dict[int, Fault] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    baseline: Baseline | None = None
    drift: float = 0.0
    outlier_risk: float = 0.0
    remarks: list[str] = field(default_factory=list)
    unresolved: list[UnresolvedFault] = field(default_factory=list)

    def reject_readings(self, reading_indices: Array, fault: Fault) -> None:
        """Record `fault` for each reading that has none yet. An index of -1 is ignored."""
        for index in reading_indices[reading_indices >= 0].tolist():
            self.fault_by_index.setdefault(index, fault)

    def build_report(self) -> FaultReport:
        """Return an immutable snapshot."""
        return FaultReport(
            readings=self.readings,
            rejections=tuple(Rejection(*item) for item in self.fault_by_index.items()),
            gaps=tuple(self.gaps),
            baseline=self.baseline,
            drift=self.drift,
            outlier_risk=self.outlier_risk,
            remarks=tuple(self.remarks),
            unresolved=tuple(self.unresolved),
        )


def format_locations(readings: Readings, reading_indices: Sequence[int]) -> str:
    """Return a phrase that locates readings in the input, such as "lines 3, 8"."""
    line_numbers = _get_line_numbers(readings, sorted(reading_indices))
    noun = "line" if readings.line_numbers else "reading"
    if len(line_numbers) > 1:
        noun += "s"
    text = f"{noun} {', '.join(map(str, line_numbers[:_MAX_LISTED_COUNT]))}"
    if len(line_numbers) > _MAX_LISTED_COUNT:
        text += f" and {len(line_numbers) - _MAX_LISTED_COUNT} more"
    return text


def _get_line_numbers(readings: Readings, reading_indices: Iterable[int]) -> list[int]:
    if readings.line_numbers:
        return [readings.line_numbers[index] for index in reading_indices]
    return [index + 1 for index in reading_indices]
