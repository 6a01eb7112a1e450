"""``csimage fit``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cs_image._util.serialization import dump_strict_json
from cs_image.catalog import Default
from cs_image.cli import console, options

if TYPE_CHECKING:
    from cs_image.files.provenance import Provenance
    from cs_image.fitting.fit import Fit

commands = typer.Typer()


@dataclass(frozen=True, kw_only=True)
class _FitDestination:
    """The output files for one image."""

    output_directory: Path
    stem: str
    figure_format: str
    provenance: Provenance

    def resolve_paths(self) -> dict[str, Path]:
        """Return the output paths by JSON key, after checking that all can be written."""
        stem = self.provenance.find_available_stem(
            self.stem, lambda candidate: self._build_paths(candidate).values()
        )
        paths = self._build_paths(stem)
        self.provenance.check_writable(paths.values())
        return paths

    def _build_paths(self, stem: str) -> dict[str, Path]:
        return {
            "figure": self.output_directory / f"{stem}-fit.{self.figure_format}",
            "report": self.output_directory / f"{stem}-fit.html",
            "json": self.output_directory / f"{stem}-fit.json",
        }


@dataclass(frozen=True)
class _FittedImage:
    """The fit of one image, with the notes from reading its file."""

    path: Path
    result: Fit
    file_notes: list[str]


@commands.command()
def fit(
    image_paths: options.ImagePathsArgument,
    wavelet: options.WaveletOption = Default.wavelet,
    levels: Annotated[int, typer.Option(description="Wavelet levels.")] = 4,
    color: options.ColorOption = Default.color,
    keep: options.KeepOption = None,
    threshold: options.ThresholdOption = None,
    axes: options.AxesOption = None,
    output_directory: options.OutputDirectoryOption = options.DEFAULT_OUTPUT_DIRECTORY,
    figure_format: options.FigureFormatOption = "png",
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Test whether wavelet coefficients are meridian or Laplacian.

    Fits five families of distributions, and saves a figure, an HTML report and the numbers as JSON.
    """
    from cs_image.files.output import make_unique_stems
    from cs_image.files.pictures import read_picture
    from cs_image.files.provenance import Provenance
    from cs_image.fitting.fit import fit as fit_image

    destinations = [
        _FitDestination(
            output_directory=output_directory,
            stem=stem,
            figure_format=figure_format,
            provenance=Provenance.from_file(path, force=force, protected=image_paths),
        )
        for path, stem in zip(image_paths, make_unique_stems(image_paths), strict=True)
    ]
    for destination in destinations:
        destination.resolve_paths()

    # Fits are fast and small, so all precede the first write: invalid input then leaves no output.
    fitted_images = []
    with console.create_progress_bar() as bar:
        for path in bar.track(image_paths, description="fitting"):
            image = read_picture(path, axes=axes)
            result = fit_image(
                image, wavelet=wavelet, levels=levels, color=color, keep=keep, threshold=threshold
            )
            file_notes = [f"In reading the file, {note}." for note in image.notes]
            fitted_images.append(_FittedImage(path, result, file_notes))

    for fitted_image, destination in zip(fitted_images, destinations, strict=True):
        record = _save_fit(fitted_image, destination)
        if as_json:
            console.print_json(record)
        else:
            _print_fit(fitted_image)
            console.print_line(f"Saved {record['figure']}, {record['report']}, {record['json']}")


def _save_fit(fitted_image: _FittedImage, destination: _FitDestination) -> console.Record:
    """Write the figure, the HTML report and the JSON file, and return the record."""
    from cs_image.files.output import atomic_write
    from cs_image.reports.fit_figure import fit_figure
    from cs_image.reports.fit_page import render_fit_page
    from cs_image.reports.style import encode_figure, encode_png

    result = fitted_image.result
    title = fitted_image.path.name
    paths = destination.resolve_paths()
    record = {
        "input": str(fitted_image.path),
        **result.to_dict(),
        "notes": [*result.notes, *fitted_image.file_notes],
        **{key: str(path) for key, path in paths.items()},
    }
    figure = fit_figure(result, title)
    png = encode_png(figure)
    figure_format = destination.figure_format
    contents = {
        "figure": png if figure_format == "png" else encode_figure(figure, figure_format),
        "report": render_fit_page(result, title, png=png, notes=fitted_image.file_notes).encode(),
        "json": dump_strict_json(record, indent=2).encode(),
    }
    for key, path in paths.items():
        with atomic_write(path) as file:
            file.write(contents[key])
        destination.provenance.record_outputs([path])
    return record


def _print_fit(fitted_image: _FittedImage) -> None:
    from cs_image.reports import fit_tables

    for channel in fitted_image.result.channels:
        console.print_line(f"{fitted_image.path.name}, {fit_tables.format_caption(channel)}")
        if channel.fits:
            rows = fit_tables.format_family_rows(channel)
            console.print_table(fit_tables.FAMILY_HEADER, rows, label_column_count=2)
        console.print_line()
    for sentence in fitted_image.result.sentences + fitted_image.file_notes:
        console.print_line(sentence)
