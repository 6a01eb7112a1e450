"""Size and memory checks that run before an allocation."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cs_image.errors import InputError, check_integer

MAX_PIXELS = 500_000_000

# Smaller allocations are not checked, which saves importing psutil.
_MIN_CHECKED_BYTES = 2**28

# Peak memory of a reconstruction; see docs/performance.md.
_WORKSPACE_BYTES_PER_PIXEL = 46  # Planes that are solved sequentially share one workspace.
_SEQUENTIAL_BYTES_PER_SAMPLE = 14  # What each of those planes needs besides the workspace.
_MAX_BYTES_PER_SAMPLE = 48  # The total with another operator, or with planes solved jointly.


class _CgroupLayout(NamedTuple):
    """Where one version of Linux cgroups reports memory."""

    subdirectory: str
    limit_file: str
    usage_file: str
    page_cache_key: str  # The entry of memory.stat for the reclaimable part of the usage.


# By the controller field of /proc/self/cgroup, which is empty in version 2.
_CGROUP_LAYOUTS = {
    "": _CgroupLayout(
        subdirectory="",
        limit_file="memory.max",
        usage_file="memory.current",
        page_cache_key="inactive_file",
    ),
    "memory": _CgroupLayout(
        subdirectory="memory",
        limit_file="memory.limit_in_bytes",
        usage_file="memory.usage_in_bytes",
        page_cache_key="total_inactive_file",
    ),
}


def iter_cgroup_free_bytes(root: Path = Path("/")) -> Iterator[int]:
    """Yield the free bytes under each cgroup limit, as set by a container or a batch system."""
    membership_path = root / "proc/self/cgroup"
    if not membership_path.exists():
        return
    for line in membership_path.read_text().splitlines():
        _, controller, group_name = line.split(":", 2)
        if controller not in _CGROUP_LAYOUTS:
            continue
        layout = _CGROUP_LAYOUTS[controller]
        mount_point = root / "sys/fs/cgroup" / layout.subdirectory
        group = Path(group_name.lstrip("/"))
        for ancestor in (group, *group.parents):
            # Skip a group that is not mounted here, or whose limit is "max".
            with suppress(OSError, ValueError):
                yield _read_free_bytes(mount_point / ancestor, layout)


def _read_free_bytes(directory: Path, layout: _CgroupLayout) -> int:
    limit = int((directory / layout.limit_file).read_text())
    usage = int((directory / layout.usage_file).read_text())
    lines = (directory / "memory.stat").read_text().splitlines()
    statistics = dict(line.split() for line in lines)
    reclaimable = int(statistics.get(layout.page_cache_key, 0))
    return max(limit - usage + reclaimable, 0)


def check_memory(required_bytes: float, subject: str, fix: str) -> None:
    """Raise InputError if `required_bytes` exceeds the free memory.

    The message starts with `subject`, which names what needs the memory, and ends with `fix`.
    """
    if required_bytes < _MIN_CHECKED_BYTES:
        return
    import psutil

    free_bytes = min([psutil.virtual_memory().available, *iter_cgroup_free_bytes()])
    if required_bytes > free_bytes:
        raise InputError(
            f"{subject} needs {required_bytes / 1e9:,.1f} GB of memory "
            f"and {free_bytes / 1e9:,.1f} GB is free; {fix}"
        )


def check_image_size(shape: tuple[int, ...], *, is_sequential: bool = True) -> None:
    """Raise InputError if an (H, W) or (H, W, C) image exceeds MAX_PIXELS or the free memory.

    `is_sequential` means that its planes are solved one at a time, as they are by default.
    """
    if len(shape) not in (2, 3):
        raise InputError(f"shape is {shape}; give (H, W) or (H, W, C)")
    for axis, size in enumerate(shape):
        check_integer(f"shape[{axis}]", size, min_value=1)
    height, width = shape[:2]
    subject = f"a {width}x{height} image"
    fix = "downscale or crop it"
    pixel_count = height * width
    if pixel_count > MAX_PIXELS:
        raise InputError(f"{subject} exceeds the limit of {MAX_PIXELS // 10**6} megapixels; {fix}")
    sample_count = math.prod(shape)
    if is_sequential:
        workspace_bytes = pixel_count * _WORKSPACE_BYTES_PER_PIXEL
        required_bytes = workspace_bytes + sample_count * _SEQUENTIAL_BYTES_PER_SAMPLE
    else:
        required_bytes = sample_count * _MAX_BYTES_PER_SAMPLE
    check_memory(required_bytes, subject, fix)
