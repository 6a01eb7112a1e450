"""Writers of a sequence of frames, as numbered PNG files or as one NPY stack."""

import math
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path

from numpy.lib import format as npy_format

from cs_image._util import parallel
from cs_image._util.arrays import Array
from cs_image.files.encoders import encode_image

_STACK_NAME = "patterns.npy"
_MIN_DIGIT_COUNT = 5  # Of a PNG file's number.
_MAX_BATCH_PIXELS = 2**24  # Limits the memory of the frames that are encoded in parallel.
_MAX_BATCH_FRAMES = 256  # Limits the interval between progress reports.


def encode_frame(frame: Array) -> bytes:
    """Return the PNG file of a boolean or uint8 frame."""
    return encode_image(frame, ".png", compress_level=3)


def write_png_frames(
    directory: Path, frames: Iterable[Array], stack_shape: tuple[int, int, int]
) -> Iterator[int]:
    """Write one PNG file per frame, and yield the number written after each batch."""
    frame_count, *frame_shape = stack_shape
    digit_count = max(len(str(frame_count - 1)), _MIN_DIGIT_COUNT)
    batch_size = min(max(_MAX_BATCH_PIXELS // math.prod(frame_shape), 1), _MAX_BATCH_FRAMES)

    def write_frame(indexed_frame: tuple[int, Array]) -> None:
        index, frame = indexed_frame
        (directory / f"{index:0{digit_count}}.png").write_bytes(encode_frame(frame))

    written_count = 0
    for batch in batched(enumerate(frames), batch_size, strict=False):
        parallel.map_parallel(write_frame, batch)
        written_count += len(batch)
        yield written_count


def write_frame_stack(
    directory: Path, frames: Iterable[Array], stack_shape: tuple[int, int, int]
) -> Iterator[int]:
    """Stream the frames into one uint8 NPY file, and yield the number written after each."""
    header = {"descr": "|u1", "fortran_order": False, "shape": stack_shape}
    with (directory / _STACK_NAME).open("wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for written_count, frame in enumerate(frames, 1):
            file.write(frame.tobytes())
            yield written_count
