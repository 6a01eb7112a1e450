"""`PatternSet`: the patterns that a mirror device or projector displays, and their manifest."""

import json
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from cs_image._util.arrays import Array, as_float_image
from cs_image._util.limits import check_image_size
from cs_image.catalog import BASES, PROGRESSIVE, Default
from cs_image.errors import InputError, check_choice, check_integer
from cs_image.files.output import StrPath, check_output_directory
from cs_image.instruments.camera.bases import (
    VARIABLE_DENSITY,
    FourierSequence,
    HadamardSequence,
    count_frequencies,
    is_progressive,
)
from cs_image.instruments.camera.frame_files import (
    encode_frame,
    write_frame_stack,
    write_png_frames,
)
from cs_image.operators.base import PictureOperator
from cs_image.operators.factory import Order, compute_measurement_count
from cs_image.randomness import MAX_SEED

MANIFEST_NAME = "manifest.json"
_MANIFEST_FORMAT = "csimage-patterns"
_MANIFEST_VERSIONS = (1, 2)
_DEFAULT_PHASE_STEPS = 4
_DEFAULT_DITHER_ZOOM = 4  # With fewer mirrors across a pixel, dithering adds noticeable noise.
_DISK_BLOCK_BYTES = 4096  # The allocation unit of a typical file system.
_SIZE_SAMPLE_COUNT = 8  # Frames that are encoded to estimate the size of all PNG files.


@dataclass(frozen=True, kw_only=True)
class PatternSet:
    """A sequence of patterns for a single-pixel camera, and the frames that display them.

    `plan` creates a set from a measurement ratio, and `load` reads a saved one.

    Parameters
    ----------
    shape : tuple of int
        The image shape (H, W).
    count : int
        The number of patterns.
    order : str or array_like, default "variable-density"
        The selection and display order of the patterns; see `plan`.
    seed : int, default 0
        The seed of a random order.
    pairs : bool, default True
        Display a Hadamard pattern P as the frames (1 + P)/2 and (1 − P)/2, rather than as the
        first alone.
    zoom : int, default 1
        The number of mirrors across an image pixel.
    display : tuple of int, optional
        The display's shape (H, W). The pattern is centered on it, within a dark border.
    basis : {"hadamard", "fourier"}, default "hadamard"
        The kind of patterns.
    steps : {3, 4}, optional
        The number of phases at which a Fourier pattern is displayed.
    dither : bool, default False
        Display Fourier patterns as binary frames rather than in gray levels.

    Raises
    ------
    InputError
        If a parameter is invalid, or the patterns do not fit the display.

    Examples
    --------
    >>> PatternSet.plan((32, 32), ratio=0.25).frame_count
    512
    """

    shape: tuple[int, int]
    count: int
    order: Order = VARIABLE_DENSITY
    seed: int = 0
    pairs: bool = True
    zoom: int = 1
    display: tuple[int, int] | None = None
    basis: str = "hadamard"
    steps: int | None = None
    dither: bool = False

    def __post_init__(self) -> None:
        check_choice("basis", self.basis, BASES)
        if self.basis == "fourier" and (self.steps not in (3, 4) or not self.pairs):
            raise InputError(
                "basis fourier requires 3 or 4 steps and no single frames,"
                f" got steps={self.steps} and pairs={self.pairs}"
            )
        if self.basis != "fourier" and (self.steps is not None or self.dither):
            raise InputError(f"steps and dither require basis fourier, got basis={self.basis!r}")
        for size in self.shape:
            check_integer("each entry of shape", size, 1)
        for size in self.display or ():
            check_integer("each entry of display", size, 1)
        check_integer("the pattern count", self.count, 1, math.prod(self.shape))
        check_integer("seed", self.seed, 0, MAX_SEED)
        check_integer("zoom", self.zoom, 1)
        check_image_size(self.frame_shape)
        height, width = self.shape
        frame_height, frame_width = self.frame_shape
        if height * self.zoom > frame_height or width * self.zoom > frame_width:
            raise InputError(
                f"{width}x{height} pixels at zoom={self.zoom} do not fit the display of"
                f" {frame_width}x{frame_height}; lower the size or the zoom"
            )

    @classmethod
    def plan(
        cls,
        shape: tuple[int, int],
        ratio: float | None = None,
        *,
        order: Order | None = None,
        seed: int = 0,
        pairs: bool = True,
        zoom: int | None = None,
        display: tuple[int, int] | None = None,
        basis: str = "hadamard",
        steps: int | None = None,
        dither: bool = False,
    ) -> PatternSet:
        """Create the patterns that take `ratio` measurements per pixel.

        Parameters
        ----------
        shape : tuple of int
            The image shape (H, W).
        ratio : float, optional
            Measurements per pixel; a Fourier frequency yields two. The default is 0.25, or every
            frequency of a list.
        order : str or array_like, optional
            A name in `catalog.ORDERS`, "progressive", a list of natural Hadamard indices, or a list
            of (vertical, horizontal) frequencies in cycles per image. The default is
            "variable-density" for Hadamard patterns, and "progressive" for Fourier patterns.
        seed, pairs, display, basis, dither
            As for `PatternSet`.
        zoom : int, optional
            The number of mirrors across a pixel. The default is the largest that fits `display`;
            without one it is 1, or 4 with `dither`.
        steps : {3, 4}, optional
            The number of phases of a Fourier pattern. The default is 4.

        Returns
        -------
        PatternSet
            The planned patterns. No frame is rendered yet.
        """
        check_image_size(shape)
        check_integer("seed", seed, 0, MAX_SEED)
        if zoom is None:
            zoom = _select_default_zoom(shape, display, dither=dither)
        if order is None:
            order = PROGRESSIVE if basis == "fourier" else VARIABLE_DENSITY
        if steps is None and basis == "fourier":
            steps = _DEFAULT_PHASE_STEPS
        return cls(
            shape=shape,
            count=_count_patterns(shape, ratio, order=order, basis=basis, seed=seed),
            order=order,
            seed=seed,
            pairs=pairs,
            zoom=zoom,
            display=display,
            basis=basis,
            steps=steps,
            dither=dither,
        )

    @cached_property
    def waves(self) -> HadamardSequence | FourierSequence:
        """The basis functions in display order, with their `indices`, `operator` and `layout`."""
        if self.steps is None:
            return HadamardSequence(
                shape=self.shape,
                count=self.count,
                order=self.order,
                seed=self.seed,
                pairs=self.pairs,
            )
        return FourierSequence(
            shape=self.shape,
            count=self.count,
            order=self.order,
            seed=self.seed,
            steps=self.steps,
            dither=self.dither,
        )

    @property
    def operator(self) -> PictureOperator:
        """The measurement operator of the patterns."""
        return self.waves.operator

    @property
    def is_progressive(self) -> bool:
        """Whether every prefix of the sequence is itself a variable-density set."""
        return is_progressive(self.order)

    @property
    def frames_each(self) -> int:
        """The number of frames per pattern."""
        if self.steps is not None:
            return self.steps
        return 2 if self.pairs else 1

    @property
    def frame_count(self) -> int:
        """The total number of frames, and so of readings."""
        return self.count * self.frames_each

    @property
    def frame_shape(self) -> tuple[int, int]:
        """The shape (H, W) of a frame, in mirrors."""
        return self.display or (self.shape[0] * self.zoom, self.shape[1] * self.zoom)

    def frames(self, first_pattern: int = 0) -> Iterator[Array]:
        """Render the frames in display order.

        Parameters
        ----------
        first_pattern : int, default 0
            The index of the pattern to start at.

        Yields
        ------
        ndarray
            A frame of `frame_shape`: boolean, or float32 gray levels in 0..1.
        """
        for frame in self._render_frames(first_pattern):
            yield frame if frame.dtype == bool else as_float_image(frame)

    def _render_frames(self, first_pattern: int = 0) -> Iterator[Array]:
        """Yield the frames as they are stored: boolean or uint8."""
        height, width = (size * self.zoom for size in self.shape)
        top = (self.frame_shape[0] - height) // 2
        left = (self.frame_shape[1] - width) // 2
        for pattern_index in range(first_pattern, self.count):
            for content in self.waves.render_frames(pattern_index, self.zoom):
                frame = np.zeros(self.frame_shape, content.dtype)
                frame[top : top + height, left : left + width] = content
                yield frame

    def disk_size(self, *, stack: bool = False) -> int:
        """Estimate the disk space that `save` requires.

        Parameters
        ----------
        stack : bool, default False
            As for `save`.

        Returns
        -------
        int
            The size in bytes. For PNG files it is extrapolated from a few frames.
        """
        if stack:
            return self.frame_count * math.prod(self.frame_shape)
        block_counts = []
        for sample_index in range(_SIZE_SAMPLE_COUNT):
            frame = next(self._render_frames(self.count * sample_index // _SIZE_SAMPLE_COUNT))
            block_counts.append(math.ceil(len(encode_frame(frame)) / _DISK_BLOCK_BYTES))
        return int(self.frame_count * np.mean(block_counts) * _DISK_BLOCK_BYTES)

    def check_target(self, folder: StrPath, *, stack: bool = False) -> None:
        """Check that `save` can write to a directory.

        Parameters
        ----------
        folder, stack
            As for `save`.

        Raises
        ------
        InputError
            If the directory is not writable, is not empty, or lacks the disk space.
        """
        directory = Path(folder).absolute()
        check_output_directory(directory)
        if directory.exists() and any(directory.iterdir()):
            raise InputError(
                f"{directory} is not empty, so old frames would mix with new ones;"
                " choose another directory"
            )
        existing_ancestor = next(path for path in (directory, *directory.parents) if path.exists())
        free_bytes = shutil.disk_usage(existing_ancestor).free
        required_bytes = self.disk_size(stack=stack)
        if required_bytes > free_bytes:
            raise InputError(
                f"the patterns require {decimal(required_bytes)}, but {decimal(free_bytes)} is"
                f" free in {existing_ancestor}; lower the size or the ratio"
            )

    def save(
        self, folder: StrPath, *, stack: bool = False, done: Callable[[int], None] | None = None
    ) -> None:
        """Write the frames and the manifest. A failure leaves no partial output.

        Parameters
        ----------
        folder : str or Path
            A new or empty directory.
        stack : bool, default False
            Write one `patterns.npy` of shape (frames, H, W) instead of numbered PNG files.
        done : callable, optional
            A progress callback, which receives the number of frames written so far.

        Raises
        ------
        InputError
            If `check_target` rejects the directory.
        """
        self.check_target(folder, stack=stack)
        target = Path(folder).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        # An existing directory may be a mount point or a shell's working directory, so it is
        # filled rather than replaced.
        target_exists = target.exists()
        with tempfile.TemporaryDirectory(
            prefix=".csimage-", dir=target if target_exists else target.parent
        ) as temporary_directory:
            staging = Path(temporary_directory, "patterns")
            staging.mkdir()
            write_frames = write_frame_stack if stack else write_png_frames
            stack_shape = (self.frame_count, *self.frame_shape)
            for written_count in write_frames(staging, self._render_frames(), stack_shape):
                if done:
                    done(written_count)
            (staging / MANIFEST_NAME).write_text(_encode_manifest(self))
            if target_exists:
                for path in sorted(staging.iterdir()):
                    path.rename(target / path.name)
            else:
                staging.rename(target)

    @classmethod
    def load(cls, path: StrPath) -> PatternSet:
        """Read a saved set of patterns.

        Parameters
        ----------
        path : str or Path
            A directory that `save` wrote, or its manifest file.

        Returns
        -------
        PatternSet
            The patterns that the manifest describes. The frame files are not read.

        Raises
        ------
        InputError
            If the manifest is missing, malformed, or of a newer version.
        """
        path = Path(path, MANIFEST_NAME) if Path(path).is_dir() else Path(path)
        try:
            return _decode_manifest(path.read_bytes(), cls)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"cannot read {path} ({cause}); provide a directory that csimage patterns wrote,"
                " or the patterns as one array"
            ) from None


def _select_default_zoom(
    shape: tuple[int, int], display: tuple[int, int] | None, *, dither: bool
) -> int:
    if display:
        return max(1, min(np.floor_divide(display, shape).tolist()))
    return _DEFAULT_DITHER_ZOOM if dither else 1


def _count_patterns(
    shape: tuple[int, int], ratio: float | None, *, order: Order, basis: str, seed: int
) -> int:
    effective_ratio = Default.ratio if ratio is None else ratio
    measurement_count = compute_measurement_count(effective_ratio, math.prod(shape))
    if basis != "fourier":
        return measurement_count
    if isinstance(order, str):
        return count_frequencies(measurement_count, shape, seed)
    return len(order) if ratio is None else math.ceil(measurement_count / 2)


# The manifest is a stored format (docs/cameras.md). Its keys and defaults are literals in these two
# functions, so that no change to `PatternSet` can alter it.


def _encode_manifest(patterns: PatternSet) -> str:
    """Return the JSON text, in version 1 where possible because every release reads that."""
    requires_version_2 = patterns.basis != "hadamard" or patterns.is_progressive
    manifest = {
        "format": _MANIFEST_FORMAT,
        "version": 2 if requires_version_2 else 1,
        "shape": patterns.shape,
        "count": patterns.count,
        "order": patterns.order,
        "seed": patterns.seed,
        "pairs": patterns.pairs,
        "zoom": patterns.zoom,
        "display": patterns.display,
    }
    if requires_version_2:
        manifest |= {"basis": patterns.basis, "steps": patterns.steps, "dither": patterns.dither}
    manifest["indices"] = patterns.waves.indices
    return json.dumps(manifest, default=lambda array: array.tolist())


def _decode_manifest(contents: bytes, pattern_class: type[PatternSet]) -> PatternSet:
    manifest = json.loads(contents)
    if manifest.pop("format") != _MANIFEST_FORMAT:
        raise ValueError(f"its format is not {_MANIFEST_FORMAT!r}")
    version = manifest.pop("version")
    if version not in _MANIFEST_VERSIONS:
        raise ValueError(f"its version is {version!r}; upgrade csimage to read a newer version")
    indices = manifest.pop("indices")
    display = manifest.pop("display")
    patterns = pattern_class(
        shape=tuple(manifest.pop("shape")),
        count=manifest.pop("count"),
        order=manifest.pop("order", "variable-density"),
        seed=manifest.pop("seed", 0),
        pairs=manifest.pop("pairs", True),
        zoom=manifest.pop("zoom", 1),
        display=tuple(display) if display else None,
        basis=manifest.pop("basis", "hadamard"),
        steps=manifest.pop("steps", None),
        dither=manifest.pop("dither", False),
    )
    if manifest:
        raise ValueError(f"it has unknown keys: {', '.join(manifest)}")
    if patterns.waves.indices.tolist() != indices:
        raise ValueError("its indices do not match its order")
    return patterns
