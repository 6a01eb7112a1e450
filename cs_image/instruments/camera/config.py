"""The options that describe a camera's readings."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CameraConfig:
    """The camera-specific keywords of `recover_readings`, which documents them.

    Attributes
    ----------
    size
        The image shape (H, W), or None to take it from the patterns.
    pairs
        Whether + and - readings alternate, or None to infer it.
    dark
        The reading with no light, or None if it is unknown.
    ratio
        The measurements per pixel to use, or None to use all readings.
    column_major
        Whether flattened patterns are in column-major order.
    flip
        A key of `catalog.FLIPS`, or None.
    seed
        The seed of a "variable-density" order, and of the subset that `ratio` selects.
    is_complex
        Whether to recover a complex image even if the readings do not require one.
    repair
        Whether to repair outliers, drift and sync errors.
    """

    size: tuple[int, int] | None = None
    pairs: bool | None = None
    dark: float | None = None
    ratio: float | None = None
    column_major: bool = False
    flip: str | None = None
    seed: int = 0
    is_complex: bool = False
    repair: bool = True
