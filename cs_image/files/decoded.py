"""The return type of the image decoders, and the Pillow configuration that they share."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Literal

from PIL import Image

from cs_image._util.arrays import Array

type ColorModel = Literal["direct", "palette", "inverted", "cmyk", "lab"]

_pillow_lock = Lock()
# A forked child would inherit the lock without the thread that holds it, so a fork waits for it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pillow_lock.acquire,
        after_in_parent=_pillow_lock.release,
        after_in_child=_pillow_lock.release,
    )


@dataclass(frozen=True)
class DecodedImage:
    """The first frame of a file, and the metadata that is needed to interpret it.

    Attributes
    ----------
    samples : ndarray
        Shape (H, W) or (H, W, C), in the file's dtype.
    max_value : int or None
        The sample value of white, if the file declares one.
    peak : float or None
        The largest sample value that the file declares, where that is not `max_value`.
    color_model : {"direct", "palette", "inverted", "cmyk", "lab"}
        With "palette", the colors have already been looked up.
    has_alpha : bool
        Whether the last channel is opacity.
    is_premultiplied : bool
        Whether the colors are already multiplied by the opacity.
    orientation : int
        The EXIF orientation, from 1 to 8.
    profile : bytes or None
        The ICC profile.
    frame_count : int
        The number of frames in the file.
    """

    samples: Array
    max_value: int | None = None
    peak: float | None = None
    color_model: ColorModel = "direct"
    has_alpha: bool = False
    is_premultiplied: bool = False
    orientation: int = 1
    profile: bytes | None = None
    frame_count: int = 1


@contextmanager
def disable_pillow_limits() -> Iterator[None]:
    """Suspend Pillow's pixel limit, which large photographs exceed, and its metadata warnings."""
    with _pillow_lock, warnings.catch_warnings(action="ignore"):
        previous_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = previous_limit
