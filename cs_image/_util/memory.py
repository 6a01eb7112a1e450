"""A buffer pool for large arrays, whose page faults cost as much as a pass over their data."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from cs_image._util.arrays import Array

# Below this size, the system allocator reuses memory well enough.
_MIN_POOLED_BYTES = 2**17
_CACHE_LINE_BYTES = 64
# More size classes waste less memory. Fewer let a padded plane reuse an unpadded one's buffer.
_SIZE_CLASSES_PER_OCTAVE = 4

# Unused buffers, by size class.
_free_buffers: dict[int, list[Array]] = {}
# One entry for each open `recycle_buffers` context. Unlike `+=`, append and pop are atomic.
_open_contexts: list[None] = []


@contextmanager
def recycle_buffers() -> Iterator[None]:
    """Reuse the buffers of garbage-collected `allocate_array` results inside this context."""
    _open_contexts.append(None)
    try:
        yield
    finally:
        _open_contexts.pop()
        release_buffers()


def release_buffers() -> None:
    """Free the unused buffers of the pool."""
    _free_buffers.clear()


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an uninitialized array. A large one is pooled, and aligned to a cache line."""
    element_count = math.prod(shape)
    byte_count = element_count * np.dtype(dtype).itemsize
    if byte_count < _MIN_POOLED_BYTES:
        return np.empty(shape, dtype)
    size_class = math.ceil(_SIZE_CLASSES_PER_OCTAVE * math.log2(byte_count))
    if not _free_buffers.get(size_class) and _free_buffers.get(size_class + 1):
        size_class += 1
    try:
        buffer = _free_buffers[size_class].pop()
    except KeyError, IndexError:
        buffer = _allocate_aligned_buffer(size_class)
    # An array made from a memoryview is the base of all its views, so it is finalized after them.
    array = np.frombuffer(buffer.data, dtype, element_count)
    weakref.finalize(array, _return_buffer, size_class, buffer)
    return array.reshape(shape)


def allocate_like(array: Array) -> Array:
    """Return an uninitialized pooled array with the shape and dtype of `array`."""
    return allocate_array(array.shape, array.dtype)


def copy_array(array: Array) -> Array:
    """Return a pooled, C-contiguous copy of `array`."""
    copy = allocate_like(array)
    copy[...] = array
    return copy


def _allocate_aligned_buffer(size_class: int) -> Array:
    byte_count = math.ceil(2 ** (size_class / _SIZE_CLASSES_PER_OCTAVE))
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    alignment_offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[alignment_offset:]


def _return_buffer(size_class: int, buffer: Array) -> None:
    if _open_contexts:
        _free_buffers.setdefault(size_class, []).append(buffer)
