"""Atomic writes, validation of output paths, and unique output names."""

import errno
import io
import os
import secrets
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cs_image.errors import InputError

StrPath = str | os.PathLike[str]

# Most file systems allow 255 bytes; the rest is for endings such as "-2-reconstruction.png".
_MAX_STEM_BYTES = 200


class _CheckedWriter(io.BufferedWriter):
    """A writer that hides its file descriptor.

    Pillow and NumPy would write to the descriptor directly, and would not detect a full disk.
    """

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block exits without an error.

    Missing directories are created. An existing file keeps its permissions, and a symbolic link
    remains a link.
    """
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    temporary_path = _make_temporary_path(target.parent)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _CheckedWriter(io.FileIO(temporary_path, "x")) as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
        temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def check_output_directory(directory: StrPath) -> None:
    """Raise `InputError` if `directory` cannot be created or written to. Leave no files."""
    absolute_path = Path(directory).absolute()
    try:
        existing_ancestor = next(
            path
            for path in (absolute_path, *absolute_path.parents)
            if path.exists() or path.is_symlink()
        )
        if not existing_ancestor.is_dir():
            raise InputError(f"{existing_ancestor} is not a directory; choose another output path")
        # Permission bits do not reveal read-only or network file systems, so create a file. Avoid
        # `tempfile`, which on Windows treats a denial as a name collision and retries forever.
        probe_path = _make_temporary_path(existing_ancestor)
        probe_path.touch(exist_ok=False)
        probe_path.unlink()
    except OSError as error:
        raise InputError(
            f"cannot write in {directory} ({error.strerror}); choose another output path"
        ) from error


def check_outputs(outputs: Iterable[StrPath], inputs: Iterable[StrPath] = ()) -> None:
    """Raise `InputError` if an output is not writable, or is one of `inputs` under any name."""
    inputs_by_id = {_get_file_id(path): path for path in map(Path, inputs) if path.exists()}
    output_paths = [Path(output) for output in outputs]
    for directory in dict.fromkeys(path.parent for path in output_paths):
        check_output_directory(directory)
    for path in output_paths:
        # Resolve first, because "new/../photo.png" does not exist until "new" has been created.
        target = path.resolve()
        if not target.exists():
            continue
        if target.is_dir():
            raise InputError(f"the output {path} is a directory; pass a file path")
        if not os.access(target, os.W_OK):
            raise InputError(f"the output {path} is write-protected; choose another path")
        if input_path := inputs_by_id.get(_get_file_id(target)):
            raise InputError(
                f"the output {path} would overwrite the input {input_path}; choose another path"
            )


def make_unique_stems(inputs: Sequence[StrPath]) -> list[str]:
    """Return the stem of each input, with "-2", "-3"... appended to resolve collisions.

    Stems that differ only in case or Unicode normalization collide, as on some file systems.
    """
    stems = [_truncate_stem(Path(path).stem) for path in inputs]
    input_keys = {_normalize_name(stem) for stem in stems}
    used_keys: set[str] = set()
    unique_stems = []
    for stem in stems:
        candidate = stem
        number = 1
        # A numbered stem must not take the name that another input has by itself.
        while _normalize_name(candidate) in used_keys or (
            number > 1 and _normalize_name(candidate) in input_keys
        ):
            number += 1
            candidate = f"{stem}-{number}"
        used_keys.add(_normalize_name(candidate))
        unique_stems.append(candidate)
    return unique_stems


def _make_temporary_path(directory: Path) -> Path:
    return directory / f".csimage-{secrets.token_hex(8)}.part"


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _truncate_stem(stem: str) -> str:
    return stem.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore")
