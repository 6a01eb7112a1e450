"""The output paths of a reconstruction and of its companion files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cs_image.errors import InputError
from cs_image.files.encoders import OUTPUT_FORMATS
from cs_image.files.output import check_outputs
from cs_image.files.pictures import check_format
from cs_image.files.provenance import Provenance, read_provenance

type Companion = Literal["comparison", "animation", "diagnostics", "preview", "wavelengths"]
"""A kind of file that is named after the reconstruction. It is also the file's JSON key."""

_COMPANION_SUFFIXES: dict[Companion, str] = {
    "comparison": "-comparison.png",
    "animation": "-steps.gif",
    "diagnostics": "-diagnostics.png",
    "preview": "-preview.png",
    "wavelengths": "-wavelengths.csv",
}
_RECONSTRUCTION_SUFFIX = "-reconstruction"
_MAX_EXTENSION_LENGTH = 4  # As in "tiff". Anything longer is part of a directory name.
_RGB_SHAPE = (1, 1, 3)


def is_file_path(output_path: Path) -> bool:
    """Return whether ``--out`` names a file. A directory name may contain a dot, as in run.1."""
    extension = output_path.suffix.removeprefix(".")
    is_plausible = extension.isalpha() and len(extension) <= _MAX_EXTENSION_LENGTH
    return is_plausible and not output_path.is_dir()


@dataclass(frozen=True, kw_only=True)
class Destination:
    """The files to write for one input.

    Attributes
    ----------
    output_path
        The value of ``--out``: the reconstruction's file name, or a directory.
    stem, suffix
        In a directory, the reconstruction is named ``{stem}-reconstruction{suffix}``.
    companions
        The companion files to write.
    provenance
        Decides which existing files may be replaced, and records the new ones.
    error_map_path
        The value of ``--error-map``.
    """

    output_path: Path
    stem: str
    suffix: str
    companions: Sequence[Companion]
    provenance: Provenance
    error_map_path: Path | None = None

    def resolve_paths(self) -> dict[str, Path]:
        """Return the output paths by JSON key, after checking that all can be written.

        Call it before solving, to fail early, and again before writing, because another process
        may have created a file in the meantime.
        """
        stem = self.stem
        if not is_file_path(self.output_path):
            stem = self.provenance.find_available_stem(stem, self._list_related_paths)
        all_paths = self._build_paths(stem)
        paths = {key: all_paths[key] for key in ("reconstruction", *self.companions)}
        check_format(paths["reconstruction"])
        if self.error_map_path is not None:
            check_format(self.error_map_path, _RGB_SHAPE)
            if self.error_map_path.resolve() in [path.resolve() for path in all_paths.values()]:
                raise InputError(
                    f"--error-map {self.error_map_path} is the path of another result;"
                    " choose a different one"
                )
            paths["error_map"] = self.error_map_path
        self.provenance.check_writable(paths.values(), self._list_related_paths(stem))
        return paths

    def remove_stale_companions(self, written_paths: dict[str, Path]) -> None:
        """Delete the companions that csimage wrote for an earlier result and did not rewrite."""
        prefix = str(written_paths["reconstruction"].with_suffix(""))
        if not is_file_path(self.output_path):
            prefix = prefix.removesuffix(_RECONSTRUCTION_SUFFIX)
        for companion, suffix in _COMPANION_SUFFIXES.items():
            path = Path(prefix + suffix)
            if companion not in written_paths and read_provenance(path):
                check_outputs([path], self.provenance.protected)
                path.unlink()

    def _build_paths(self, stem: str) -> dict[str, Path]:
        """Return the paths of the reconstruction and of every kind of companion."""
        if is_file_path(self.output_path):
            prefix = self.output_path.with_suffix("")
            paths = {"reconstruction": self.output_path}
        else:
            prefix = self.output_path / stem
            paths = {"reconstruction": Path(f"{prefix}{_RECONSTRUCTION_SUFFIX}{self.suffix}")}
        for companion, suffix in _COMPANION_SUFFIXES.items():
            paths[companion] = Path(f"{prefix}{suffix}")
        return paths

    def _list_related_paths(self, stem: str) -> list[Path]:
        """List the paths that a user would attribute to one result.

        They include the reconstructions that csimage wrote under the same stem in other formats.
        """
        paths = self._build_paths(stem)
        other_formats = [paths["reconstruction"].with_suffix(suffix) for suffix in OUTPUT_FORMATS]
        return [*paths.values(), *filter(read_provenance, other_formats)]
