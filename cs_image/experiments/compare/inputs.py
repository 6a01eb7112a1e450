"""Find the input images of a comparison without loading them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cs_image.errors import InputError
from cs_image.experiments.compare.outputs import is_comparison_output
from cs_image.files.output import StrPath
from cs_image.files.pictures import IMAGE_SUFFIXES, read_picture
from cs_image.files.provenance import Provenance, read_provenance
from cs_image.imaging.image_data import ImageData

Inputs = StrPath | Iterable[StrPath] | Mapping[str, ArrayLike]


class ImageSource(NamedTuple):
    """A file or an array. `name` is its path or key, and `label` the shortest unambiguous form."""

    name: str
    label: str
    data: Path | ArrayLike
    axes: str | None

    def load_image(self) -> ImageData:
        """Read the file, or validate the array."""
        if isinstance(self.data, Path):
            return read_picture(self.data, axes=self.axes)
        try:
            return ImageData.from_array(self.data, self.axes)
        except InputError as error:
            raise InputError(f"cannot use {self.name}: {error}") from error


def find_sources(inputs: Inputs, axes: str | None) -> list[ImageSource]:
    """Expand directories, and drop duplicate files and the outputs of earlier comparisons."""
    if isinstance(inputs, Mapping):
        sources = [ImageSource(str(key), str(key), array, axes) for key, array in inputs.items()]
    else:
        paths = _find_files(inputs)
        name_counts = Counter(path.name for path in paths)
        labels = (path.name if name_counts[path.name] == 1 else str(path) for path in paths)
        sources = [
            ImageSource(str(p), label, p, axes) for p, label in zip(paths, labels, strict=True)
        ]
    if not sources:
        raise InputError("there are no pictures to compare; provide image files or a directory")
    return sources


def build_provenance(sources: list[ImageSource], output_directory: Path, force: bool) -> Provenance:
    """Identify each file by its path below the common ancestor with `output_directory`.

    The identifiers therefore stay valid when a whole project is moved.
    """
    paths = [source.data for source in sources if isinstance(source.data, Path)]
    output_ancestors = {output_directory.resolve(), *output_directory.resolve().parents}
    identifiers = set()
    for path in map(Path.resolve, paths):
        common_depth = len(output_ancestors.intersection(path.parents))
        identifiers.add(Path(*path.parts[common_depth:]).as_posix())
    return Provenance(frozenset(identifiers or (source.name for source in sources)), force, paths)


def _find_files(inputs: Any) -> list[Path]:
    if isinstance(inputs, str | np.ndarray) or not isinstance(inputs, Iterable):
        inputs = [inputs]
    files: dict[str, Path] = {}
    for item in inputs:
        if not isinstance(item, str | os.PathLike):
            raise InputError(
                f"pictures must be paths, got {type(item).__name__}; pass arrays as {{name: array}}"
            )
        for path in _list_images(Path(item)) if Path(item).is_dir() else [Path(item)]:
            if not is_comparison_output(path):
                files.setdefault(os.path.realpath(path), path)
    return list(files.values())


def _list_images(directory: Path) -> list[Path]:
    paths = sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not (path.name.startswith(".") or path.is_dir() or _is_generated(path))
    )
    if not paths:
        raise InputError(
            f"{directory} contains no pictures, or only csimage's outputs;"
            " provide the files or their subdirectories"
        )
    return paths


def _is_generated(path: Path) -> bool:
    """Return whether csimage wrote `path`. Copies have no provenance, but have sibling files."""
    if read_provenance(path) is not None:
        return True
    match = re.fullmatch(r"(.+)-(reconstruction|comparison|steps|fit)", path.stem)
    if match is None:
        return False
    stem, kind = match.groups()
    if kind == "fit":
        return path.with_suffix(".html").exists() and path.with_suffix(".json").exists()
    reconstructions = (path.with_name(f"{stem}-reconstruction.{ext}") for ext in ("png", "tif"))
    has_comparison = path.with_name(f"{stem}-comparison.png").exists()
    return has_comparison and any(map(Path.exists, reconstructions))
