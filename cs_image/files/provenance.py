"""Track which files csimage wrote from which inputs. Only those are replaced without ``--force``.

Each output has a JSON sidecar in the hidden directory ``.csimage`` next to it, with the output's
checksum and the identifiers of its inputs. A file that was edited or replaced afterwards no longer
matches its sidecar, and is treated as the user's.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from cs_image.errors import InputError
from cs_image.files.output import StrPath, atomic_write, check_outputs

_SIDECAR_DIRECTORY = ".csimage"


def read_provenance(path: Path) -> frozenset[str] | None:
    """Return the input identifiers of a file that is exactly as csimage wrote it, else None."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        sidecar = json.loads(_get_sidecar_path(path).read_bytes())
        if sidecar["sha256"] == _compute_checksum(path):
            return frozenset(sidecar["inputs"])
    return None


@dataclass(frozen=True)
class Provenance:
    """The inputs of a run, which determine the existing outputs that it may replace.

    Attributes
    ----------
    inputs : frozenset of str
        A unique identifier for each input.
    force : bool
        Whether outputs of other inputs, and the user's files, may be replaced.
    protected : sequence of path-like
        The files that the command reads, which are not replaced even with `force`.
    input_path : Path or None
        The input file, if it is identified by its contents.
    """

    inputs: frozenset[str]
    force: bool = False
    protected: Sequence[StrPath] = ()
    input_path: Path | None = None

    @classmethod
    def from_file(cls, path: Path, *, force: bool, protected: Sequence[StrPath]) -> Provenance:
        """Identify an input by its contents, so that a new image at an old path is a new input.

        Measurement files with the same name and the same source image count as the same input.
        """
        if not path.is_file():
            return cls(frozenset([uuid4().hex]), force=force, protected=protected)
        source_ids = read_provenance(path) if path.suffix == ".npz" else None
        if source_ids:
            inputs = frozenset(f"{path.name} of {source_id}" for source_id in source_ids)
            return cls(inputs, force=force, protected=protected)
        byte_count = path.stat().st_size
        input_id = f"{_compute_checksum(path, byte_count)}:{byte_count}"
        return cls(frozenset([input_id]), force=force, protected=protected, input_path=path)

    def find_conflict(self, paths: Iterable[Path]) -> Path | None:
        """Return the first of `paths` that is an existing file which must not be replaced."""
        if self.force:
            return None
        for path in paths:
            target = path.resolve()
            if target.is_file() and not self._is_source(target):
                return path
        return None

    def check_writable(self, paths: Iterable[Path], related_paths: Iterable[Path] = ()) -> None:
        """Raise `InputError` unless `paths` are writable and no path of either list conflicts."""
        paths = list(paths)
        check_outputs(paths, self.protected)
        conflict = self.find_conflict([*paths, *related_paths])
        if conflict is None:
            return
        if read_provenance(conflict):
            reason = "was written from another input"
        else:
            reason = "is not as csimage wrote it"
        raise InputError(
            f"{conflict} exists already and {reason}; choose another output, or pass --force"
        )

    def find_available_stem(self, stem: str, list_paths: Callable[[str], Iterable[Path]]) -> str:
        """Return the first of `stem`, `stem`-2, `stem`-3... whose `list_paths` do not conflict."""
        candidate = stem
        number = 1
        while self.find_conflict(list_paths(candidate)):
            number += 1
            candidate = f"{stem}-{number}"
        return candidate

    def record_outputs(self, paths: Iterable[Path]) -> None:
        """Write the sidecars of files that this run has just written."""
        for path in filter(Path.is_file, paths):
            sidecar = {"sha256": _compute_checksum(path), "inputs": sorted(self.inputs)}
            with atomic_write(_get_sidecar_path(path)) as file:
                file.write(json.dumps(sidecar).encode())

    def _is_source(self, output_path: Path) -> bool:
        """Return whether `output_path` was written from these inputs.

        Subsets and supersets match too, because images may be added to or removed from a
        comparison between runs.
        """
        previous_inputs = read_provenance(output_path)
        if previous_inputs is None:
            return False
        if previous_inputs <= self.inputs or self.inputs <= previous_inputs:
            return True
        return any(map(self._has_prefix, previous_inputs))

    def _has_prefix(self, input_id: str) -> bool:
        """Return whether the input file starts with the contents that `input_id` identifies.

        A file of readings grows during an acquisition, and remains the same input.
        """
        checksum, _, byte_count = input_id.partition(":")
        if self.input_path is None or not byte_count.isdecimal():
            return False
        return _compute_checksum(self.input_path, int(byte_count)) == checksum


def _compute_checksum(path: Path, byte_count: int | None = None) -> str:
    """Return the SHA-256 of a file, or of its first `byte_count` bytes."""
    with path.open("rb") as file:
        return hashlib.sha256(file.read(byte_count)).hexdigest()


def _get_sidecar_path(path: Path) -> Path:
    target = path.resolve()
    return target.parent / _SIDECAR_DIRECTORY / target.name
