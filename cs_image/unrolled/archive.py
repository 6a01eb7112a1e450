"""NPZ archives with a JSON header and no pickles: the container of weights and checkpoints."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from cs_image.errors import InputError

_HEADER_KEY = "metadata"


def write_archive(
    path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], *, compress: bool
) -> None:
    """Write `header` as JSON beside the `arrays`, and replace `path` atomically.

    Raises
    ------
    InputError
        If `path` cannot be written.
    """
    entries: dict[str, Any] = {_HEADER_KEY: np.array(json.dumps(header)), **arrays}
    save = np.savez_compressed if compress else np.savez
    temporary_path = path.with_name(f"{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            save(file, allow_pickle=False, **entries)
        temporary_path.replace(path)
    except OSError as error:
        if temporary_path.is_file():
            temporary_path.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def read_archive(
    path: Path, format_name: str, format_version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays of an archive.

    Raises
    ------
    InputError
        If the file is unreadable, or its header has another "format" or "format_version".
    """
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
        header = json.loads(str(arrays.pop(_HEADER_KEY, "{}")))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, BadZipFile, NotImplementedError, zlib.error) as error:
        raise InputError(f"{path} is corrupt or not a {format_name} file: {error}") from error
    if not isinstance(header, dict) or header.get("format") != format_name:
        raise InputError(f"{path} is not a {format_name} file")
    if (version := header.get("format_version")) != format_version:
        raise InputError(
            f"{path} has format_version={version!r}; this csimage reads version {format_version}"
        )
    return header, arrays
