"""The NPZ container of a measurement file, as specified in docs/measurement-files.md.

A file is written with the lowest version that can represent it, so that old releases can read it.

=======  ===========================================================
Version  Adds
=======  ===========================================================
1        the members ``spec``, ``values`` and ``sha256``
2        the fields ``rounding`` and ``peak``
3        the adaptive operator: ``probes`` and ``choices``
4        the block operator, and optionally its ``matrix``
5        the field ``quantized``, with any operator
=======  ===========================================================
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile, is_zipfile

import numpy as np
from numpy.lib import format as npy

from cs_image._util.arrays import Array
from cs_image._util.limits import check_memory
from cs_image.catalog import ADAPTIVE, BLOCK
from cs_image.errors import InputError
from cs_image.files.output import StrPath, atomic_write

FORMAT = "csimage-measurements"
VERSIONS = (1, 2, 3, 4, 5)
_ADAPTIVE_VERSION = 3
_BLOCK_VERSION = 4
_QUANTIZED_VERSION = 5
# The version that introduced each field that is written only if it is set.
_OPTIONAL_FIELD_VERSIONS = {"rounding": 2, "peak": 2, "quantized": _QUANTIZED_VERSION}
_MAX_SPEC_BYTES = 2**28
_DIGEST_BYTES = 64  # SHA-256 in hexadecimal.
_MAX_STREAM_OVERHEAD_BYTES = 99  # Allowance for the zlib framing of each stream of choices.
_WRONG_FORMAT_MESSAGE = "it is not a measurement file; for raw readings, pass --patterns"


class ExtraArrays(NamedTuple):
    """The optional arrays: the adaptive operator's choices and probes, or the block matrix."""

    choices: Sequence[bytes] = ()
    probes: Array = np.empty(0, "<f4")
    matrix: Array | None = None


type ArrayReader = Callable[[int, int], tuple[Array, ExtraArrays]]
"""Takes the number of measurements and the number of image samples, and reads the arrays."""


def check_overwrite(path: StrPath, *, force: bool) -> None:
    """Raise `InputError` if `path` exists, unless `force` is true."""
    if not force and Path(path).exists():
        raise InputError(f"{path} exists already; choose another path, or replace it with --force")


def write_archive(
    path: StrPath, values: Array, spec: Mapping[str, Any], extras: ExtraArrays, *, force: bool
) -> None:
    """Write a measurement file atomically. `spec` holds the JSON fields, by their stored names."""
    check_overwrite(path, force=force)
    fields = {
        name: value for name, value in spec.items() if value or name not in _OPTIONAL_FIELD_VERSIONS
    }
    version = max(_OPTIONAL_FIELD_VERSIONS.get(name, 1) for name in fields)
    arrays = {"values": values.astype("<f4")}
    if extras.choices:
        version = max(version, _ADAPTIVE_VERSION)
        fields["choice_bytes"] = [len(stream) for stream in extras.choices]
        arrays["probes"] = extras.probes.astype("<f4")
        arrays["choices"] = np.frombuffer(b"".join(extras.choices), np.uint8)
    if spec["operator"] == BLOCK:
        version = max(version, _BLOCK_VERSION)
    if extras.matrix is not None:
        fields["matrix_shape"] = extras.matrix.shape
        arrays["matrix"] = extras.matrix.astype("<f4").ravel()

    header = {"format": FORMAT, "version": version, **fields}
    spec_json = json.dumps(header, allow_nan=False, default=lambda scalar: scalar.item()).encode()
    digest = _compute_digest(spec_json, arrays.values())
    members: dict[str, Any] = {"spec": np.bytes_(spec_json), **arrays, "sha256": np.bytes_(digest)}
    with atomic_write(path) as file:
        np.savez(file, **members)


@contextmanager
def open_archive(path: StrPath) -> Iterator[tuple[dict[str, Any], ArrayReader]]:
    """Open a measurement file, and yield the fields of its spec and a reader for its arrays.

    The arrays are read separately, because their size limits follow from the validated spec. Any
    error inside the block is re-raised as an `InputError` about the file.
    """
    try:
        with Path(path).open("rb") as file:
            if not is_zipfile(file):
                raise InputError(
                    "it is truncated, or not a measurement file; raw readings need --patterns"
                )
            with ZipFile(file) as archive:
                yield _read_spec(archive)
    except MemoryError:
        raise
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the name") from None
    except Exception as error:  # ZIP, NPY and JSON each have their own exception types.
        raise InputError(f"cannot read {path}: it is damaged ({error}); copy it again") from None


def _read_spec(archive: ZipFile) -> tuple[dict[str, Any], ArrayReader]:
    if "spec.npy" not in archive.namelist():
        raise InputError(_WRONG_FORMAT_MESSAGE)
    member = _read_member(archive, "spec", _MAX_SPEC_BYTES)
    is_byte_string = member.dtype.kind == "S" and member.ndim == 0
    spec_json = member.item() if is_byte_string else b""
    if FORMAT.encode() not in spec_json:
        raise InputError(_WRONG_FORMAT_MESSAGE)

    fields = json.loads(spec_json)
    del fields["format"]
    version = fields.pop("version")
    if version not in VERSIONS:
        raise InputError(
            f"its format version is {version}, but the newest supported one is {VERSIONS[-1]};"
            " upgrade csimage"
        )
    is_adaptive = version == _ADAPTIVE_VERSION or (
        version >= _QUANTIZED_VERSION and fields["operator"] == ADAPTIVE
    )
    layout = _ArchiveLayout(
        archive=archive,
        spec_json=spec_json,
        is_adaptive=is_adaptive,
        choice_bytes=fields.pop("choice_bytes") if is_adaptive else [],
        matrix_shape=fields.pop("matrix_shape", None) if version >= _BLOCK_VERSION else None,
    )
    return fields, layout.read_arrays


class _MemberLayout(NamedTuple):
    dtype: str
    max_bytes: int


@dataclass(frozen=True, kw_only=True)
class _ArchiveLayout:
    """An open archive, and the fields of its spec that determine which arrays it must contain."""

    archive: ZipFile
    spec_json: bytes
    is_adaptive: bool
    choice_bytes: list[int]
    matrix_shape: list[int] | None

    def read_arrays(self, value_count: int, sample_count: int) -> tuple[Array, ExtraArrays]:
        """Read the arrays, and verify their dtypes and the checksum."""
        members = self._list_members(value_count, sample_count)
        arrays = {
            name: _read_member(self.archive, name, member.max_bytes)
            for name, member in members.items()
        }
        has_valid_dtypes = all(arrays[name].dtype == members[name].dtype for name in members)
        if not has_valid_dtypes or not self._has_valid_digest(arrays.values()):
            raise InputError("it was altered: its checksum does not match; use the original file")

        if self.is_adaptive:
            streams = np.split(arrays["choices"], np.cumsum(self.choice_bytes)[:-1])
            choices = [stream.tobytes() for stream in streams]
            return arrays["values"], ExtraArrays(choices=choices, probes=arrays["probes"])
        matrix = arrays["matrix"].reshape(self.matrix_shape) if self.matrix_shape else None
        return arrays["values"], ExtraArrays(matrix=matrix)

    def _list_members(self, value_count: int, sample_count: int) -> dict[str, _MemberLayout]:
        """List the array members in the order in which they enter the checksum."""
        members = {"values": _MemberLayout("<f4", 4 * value_count)}
        if self.is_adaptive:
            overhead_bytes = _MAX_STREAM_OVERHEAD_BYTES * len(self.choice_bytes)
            members["probes"] = _MemberLayout("<f4", 4 * sample_count)
            members["choices"] = _MemberLayout("u1", 2 * sample_count + overhead_bytes)
        if self.matrix_shape:
            entry_count = math.prod(self.matrix_shape)
            check_memory(16 * entry_count, "its matrix", "use a machine with more memory")
            members["matrix"] = _MemberLayout("<f4", 4 * entry_count)
        return members

    def _has_valid_digest(self, arrays: Iterable[Array]) -> bool:
        stored_digest = _read_member(self.archive, "sha256", _DIGEST_BYTES).item()
        return stored_digest == _compute_digest(self.spec_json, arrays)


def _read_member(archive: ZipFile, name: str, max_bytes: int) -> Array:
    """Read an array after checking its header, because NumPy allocates any declared size."""
    with archive.open(f"{name}.npy") as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.hasobject:
            raise InputError("it contains Python objects, so it is not a measurement file")
        if math.prod(shape) * dtype.itemsize > max_bytes:
            raise InputError(
                f"it was altered: the member '{name}' is larger than the limit of {max_bytes:,}"
                " bytes; use the original file"
            )
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _compute_digest(spec_json: bytes, arrays: Iterable[Array]) -> bytes:
    contents = b"".join([spec_json, *(array.tobytes() for array in arrays)])
    return hashlib.sha256(contents).hexdigest().encode()
