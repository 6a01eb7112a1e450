"""Writing a reconstruction and its companion files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cs_image._util.arrays import Array
from cs_image._util.parallel import map_parallel
from cs_image.cli.console import Record
from cs_image.cli.destination import Destination
from cs_image.files.pictures import check_format, write_picture
from cs_image.imaging.image_data import Depth
from cs_image.pipeline.results import Recovery
from cs_image.reports import display

type FileWriter = Callable[[Path], object]


@dataclass(frozen=True, kw_only=True)
class OutputImage:
    """The contents of the reconstruction file.

    Attributes
    ----------
    pixels
        The values to store.
    depth
        The preferred bit depth.
    max_value
        The value that an integer format stores as white, unless both it and `depth` are 16-bit.
        If None, an integer format stores the magnitude, scaled to its maximum.
    profile
        The ICC profile, which the comparison image also gets.
    """

    pixels: Array
    depth: Depth
    max_value: float | None
    profile: bytes | None = None

    def save(self, path: Path) -> None:
        """Write the image in the format of the suffix of `path`."""
        supported_depths = check_format(path).depths
        pixels = self.pixels
        max_value = self.max_value
        if max_value is None and "float" not in supported_depths:
            pixels = abs(pixels)
            max_value = float(pixels.max()) or 1.0
        if self.depth == 16 and 16 in supported_depths:
            # Preserve the input's integer values, even if they use only part of the range.
            max_value = 1.0
        write_picture(path, pixels, depth=self.depth, white=max_value, profile=self.profile)


def save_result(
    result: Recovery,
    output_image: OutputImage,
    destination: Destination,
    *,
    title: str,
    companion_writers: Mapping[str, FileWriter] | None = None,
) -> Record:
    """Write the files of `destination` in parallel, and return their fields of the record.

    `companion_writers` must cover every companion other than the comparison and the preview.
    If an error map was requested and `result` has none, its field is None.
    """
    paths = destination.resolve_paths()
    error_map = result.error_map() if "error_map" in paths else None

    def write_comparison(path: Path) -> None:
        comparison = result.side_by_side(title, error_map=error_map is not None)
        write_picture(path, comparison, profile=output_image.profile)

    def write_preview(path: Path) -> None:
        write_picture(path, display.render_preview(result.image))

    writers: dict[str, FileWriter] = {
        "reconstruction": output_image.save,
        "comparison": write_comparison,
        "preview": write_preview,
        **(companion_writers or {}),
    }
    error_map_fields: Record = {}
    if error_map is not None:
        color_limit = display.compute_error_limit(error_map, result.peak)
        writers["error_map"] = partial(_write_error_map, error_map, color_limit)
        error_map_fields["error_map_limit"] = color_limit
    elif "error_map" in paths:
        # An existing file would show the error of an earlier result.
        paths.pop("error_map").unlink(missing_ok=True)
        error_map_fields["error_map"] = None

    def write_output(key: str) -> None:
        writers[key](paths[key])
        destination.provenance.record_outputs([paths[key]])

    map_parallel(write_output, paths)
    destination.remove_stale_companions(paths)
    return paths | error_map_fields


def _write_error_map(error_map: Array, color_limit: float, path: Path) -> None:
    """Write the values to a float format, or a color-mapped image to any other."""
    if "float" in check_format(path).depths:
        write_picture(path, error_map, depth="float")
    else:
        write_picture(path, display.render_error_map(error_map, color_limit), depth=8)
