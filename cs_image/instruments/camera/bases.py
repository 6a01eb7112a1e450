"""Hadamard and Fourier pattern sequences: their frames, operator and frame layout."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cs_image._util.arrays import Array
from cs_image.catalog import ORDERS, PROGRESSIVE
from cs_image.errors import InputError, check_choice
from cs_image.instruments.camera.layout import FrameLayout
from cs_image.operators.factory import Order
from cs_image.operators.fourier import Fourier, FourierParts, HalfSpectrum
from cs_image.operators.hadamard import Hadamard

VARIABLE_DENSITY = "variable-density"
# The amplitude and the mean of a sinusoid, in 8-bit gray levels. An integer rounds symmetrically.
_AMPLITUDE = 127


def is_progressive(order: Order) -> bool:
    """Return whether `order`, a name or an array, is the progressive order."""
    return isinstance(order, str) and order == PROGRESSIVE


@dataclass(frozen=True)
class HadamardSequence:
    """Walsh-Hadamard patterns. A ±1 pattern P is the frame (1 + P)/2, and in pairs (1 − P)/2."""

    shape: tuple[int, int]
    count: int
    order: Order
    seed: int
    pairs: bool

    @cached_property
    def operator(self) -> Hadamard:
        """The measurement operator. Its rows need not be in display order."""
        if isinstance(self.order, str):
            check_choice("order", self.order, (*ORDERS, PROGRESSIVE))
        order = VARIABLE_DENSITY if is_progressive(self.order) else self.order
        return Hadamard(self.shape, self.count, self.seed, order)

    @cached_property
    def _rows(self) -> Array:
        """The operator's row indices in display order."""
        if is_progressive(self.order):
            return self.operator.compute_progressive_order(self.seed)
        return np.arange(self.count)

    @property
    def indices(self) -> Array:
        """The natural Hadamard indices in display order."""
        return self.operator.indices[self._rows]

    @property
    def layout(self) -> FrameLayout:
        """The map from the frames' readings to the operator's measurements."""
        # The operator's rows have unit norm, and a single frame has half the amplitude of a pair.
        weight = (1 if self.pairs else 2) / math.sqrt(math.prod(self.shape))
        return FrameLayout.from_display_order(
            np.argsort(self._rows), pairs=self.pairs, weight=weight, is_half_lit=True
        )

    def render_frames(self, pattern_index: int, zoom: int) -> list[Array]:
        """Return the boolean frames of one pattern, with `zoom` mirrors across a pixel."""
        row = self._rows[pattern_index]
        is_on = self.operator.build_patterns(row, row + 1)[0] > 0
        frames = [is_on, ~is_on] if self.pairs else [is_on]
        return [_repeat_pixels(frame, zoom) for frame in frames]


@dataclass(frozen=True)
class FourierSequence:
    """Phase-shifted sinusoids.

    Frame k of the frequency (u, v) is (1 + cos(2π(u·row/H + v·column/W + k/steps)))/2.
    """

    shape: tuple[int, int]
    count: int
    order: Order
    seed: int
    steps: int
    dither: bool

    @cached_property
    def _spectrum(self) -> HalfSpectrum:
        return HalfSpectrum(self.shape)

    @cached_property
    def indices(self) -> Array:
        """The frequencies (u, v) in display order."""
        if not isinstance(self.order, str):
            return _validate_frequencies(self.order, self.shape, self.count)
        check_choice("order of fourier patterns", self.order, (PROGRESSIVE, VARIABLE_DENSITY))
        samples = self._spectrum.sort_by_priority(self.seed)[: self.count]
        if len(samples) < self.count:
            raise InputError(
                f"count={self.count} exceeds the {len(samples)} frequencies of shape={self.shape};"
                " lower the count"
            )
        if self.order == VARIABLE_DENSITY:
            samples = samples[np.lexsort((samples, self._spectrum.squared_radii[samples]))]
        return self._spectrum.get_frequencies(samples)

    @cached_property
    def _operator_and_pattern_indices(self) -> tuple[FourierParts, Array]:
        """The operator, and for each of its rows the position of its pattern in the sequence."""
        samples = self._spectrum.locate_samples(self.indices)[0]
        has_real_part = samples >= 0
        has_imaginary_part = ~self._spectrum.is_real.flat[samples]
        pattern_indices, is_imaginary = np.nonzero(np.c_[has_real_part, has_imaginary_part])
        parts = 2 * samples[pattern_indices] + is_imaginary
        if not isinstance(self.order, str):
            return FourierParts(self._spectrum, parts), pattern_indices
        op = Fourier(self.shape, parts.size, self.seed)
        sort_order = np.argsort(parts)
        return op, pattern_indices[sort_order[np.searchsorted(parts[sort_order], op.parts)]]

    @property
    def operator(self) -> FourierParts:
        """The measurement operator. Its rows need not be in display order."""
        return self._operator_and_pattern_indices[0]

    @property
    def layout(self) -> FrameLayout:
        """The map from the frames' readings to the operator's measurements."""
        op, pattern_indices = self._operator_and_pattern_indices
        is_imaginary = op.parts % 2
        is_conjugated = self._spectrum.locate_samples(self.indices)[1][pattern_indices]
        # Of four phases, 0 and 2 are the pair of the real part, and 1 and 3 that of the imaginary.
        phases = np.add.outer(is_imaginary, [0, 2]) if self.steps == 4 else np.arange(3)[None]
        demodulation = np.cos(2 * np.pi * (phases / self.steps - is_imaginary[:, None] / 4))
        gains = op.gains * np.where(is_conjugated & (is_imaginary == 1), -1, 1) * 2 / self.steps
        gains /= _AMPLITUDE / 255 * math.sqrt(math.prod(self.shape))
        return FrameLayout(
            frame_indices=pattern_indices[:, None] * self.steps + phases,
            weights=demodulation * gains[:, None],
            frames_per_pattern=self.steps,
            is_half_lit=True,
        )

    def render_frames(self, pattern_index: int, zoom: int) -> list[Array]:
        """Return the frames of one pattern: uint8, or boolean with `dither`."""
        row_phase, column_phase = (
            frequency * np.arange(size) % size / size
            for frequency, size in zip(self.indices[pattern_index], self.shape, strict=True)
        )
        phase = np.add.outer(row_phase, column_phase)  # In cycles.
        waves = (np.cos(2 * np.pi * (phase + step / self.steps)) for step in range(self.steps))
        if self.dither:
            return [_dither_frame(_AMPLITUDE / 255 * (1 + wave), zoom) for wave in waves]
        gray_frames = (np.rint(_AMPLITUDE * (1 + wave)).astype(np.uint8) for wave in waves)
        return [_repeat_pixels(frame, zoom) for frame in gray_frames]


def count_frequencies(measurement_count: int, shape: tuple[int, int], seed: int) -> int:
    """Return the number of frequencies that yield `measurement_count` real measurements.

    A frequency yields two, unless its Fourier coefficient is always real.
    """
    spectrum = HalfSpectrum(shape)
    cumulative_counts = np.cumsum(2 - spectrum.is_real.flat[spectrum.sort_by_priority(seed)])
    return int(np.searchsorted(cumulative_counts, measurement_count)) + 1


def _repeat_pixels(frame: Array, zoom: int) -> Array:
    return frame.repeat(zoom, axis=1).repeat(zoom, axis=0)


def _dither_frame(gray: Array, zoom: int) -> Array:
    """Turn on the fraction `gray` of each pixel's mirrors, with serpentine error diffusion.

    Floyd-Steinberg dithering loses light at the borders, an error that the image mean amplifies.
    """
    scan_order = np.arange(gray.size).reshape(gray.shape)
    scan_order[1::2] = scan_order[1::2, ::-1]
    cumulative_counts = np.rint(np.cumsum(gray.flat[scan_order.ravel()]) * zoom**2)
    on_counts = np.diff(cumulative_counts, prepend=0)[scan_order]
    # The R2 low-discrepancy sequence distributes the mirrors that are on evenly over a pixel.
    thresholds = np.add.outer(0.7549 * np.arange(zoom), 0.5698 * np.arange(zoom)) % 1
    ranks = np.argsort(np.argsort(thresholds, axis=None)).reshape(zoom, zoom)
    return np.tile(ranks, gray.shape) < _repeat_pixels(on_counts, zoom)


def _validate_frequencies(order: Order, shape: tuple[int, int], count: int) -> Array:
    """Return the first `count` frequencies of an explicit `order` as an integer array."""
    frequencies = np.asarray(order)
    is_table = frequencies.dtype.kind in "uif" and frequencies.shape[1:] == (2,)
    if not is_table or len(frequencies) < count:
        raise InputError(
            f"order has shape {frequencies.shape}; provide {count} rows of two numbers, the"
            " vertical and the horizontal frequency in cycles per image"
        )
    frequencies = frequencies[:count]
    is_valid = ((frequencies == np.rint(frequencies)) & (np.abs(frequencies) < shape)).all(axis=1)
    if not is_valid.all():
        raise InputError(
            f"order contains the invalid frequency {frequencies[~is_valid][0].tolist()}; use whole"
            f" cycles per image, below {shape[0]} vertically and {shape[1]} horizontally"
        )
    return frequencies.astype(np.intp)
