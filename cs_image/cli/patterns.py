"""``csimage patterns``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from cs_image.catalog import BASES, ORDERS, PROGRESSIVE, Default
from cs_image.cli import console, options
from cs_image.cli.option_groups import expand_option_groups
from cs_image.errors import InputError, check_choice

if TYPE_CHECKING:
    from cs_image.instruments.camera.patterns import PatternSet
    from cs_image.operators.factory import Order

commands = typer.Typer()


@dataclass(frozen=True, kw_only=True)
class PatternOptions:
    """The options that define a `PatternSet`."""

    size: Annotated[str, Option(metavar="WxH", description="Image size, such as 64x64.")]
    ratio: Annotated[
        str | None,
        Option(
            metavar="R",
            description=options.append_default("Measurements per pixel, in (0, 1].", Default.ratio),
        ),
    ] = None
    basis: Annotated[str, Option(metavar="|".join(BASES), description="Pattern basis.")] = BASES[0]
    order: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            description=f"{PROGRESSIVE}, {', '.join(ORDERS)}, or a file of indices or frequencies.",
        ),
    ] = None
    seed: options.SeedOption = 0
    pairs: Annotated[
        bool | None,
        Option(
            "--pairs/--single",
            description=options.append_default(
                "Follow each hadamard pattern by its inverse, or show it alone.", "pairs"
            ),
        ),
    ] = None
    steps: Annotated[
        int | None,
        Option(metavar="3|4", description=options.append_default("Phases per fourier pattern.", 4)),
    ] = None
    dither: Annotated[
        bool, Option("--dither", description="Binary fourier patterns, for a micromirror device.")
    ] = False
    display: Annotated[
        str | None,
        Option(metavar="WxH", description="Enlarge and centre for a display of this size."),
    ] = None
    zoom: Annotated[
        int | None, Option(description="Mirrors across each pixel. By default as many as fit.")
    ] = None

    def to_pattern_set(self) -> PatternSet:
        """Parse the values, and plan the patterns."""
        from cs_image.instruments.camera.patterns import PatternSet

        if self.basis == "fourier" and self.pairs is not None:
            flag = "--pairs" if self.pairs else "--single"
            raise InputError(
                f"{flag} requires --basis hadamard; for fourier patterns, use --steps 3 or 4"
            )
        return PatternSet.plan(
            options.parse_size("size", self.size),
            None if self.ratio is None else options.parse_number("ratio", self.ratio),
            order=self._parse_order(),
            basis=self.basis,
            steps=self.steps,
            dither=self.dither,
            seed=self.seed,
            pairs=True if self.pairs is None else self.pairs,
            zoom=self.zoom,
            display=None if self.display is None else options.parse_size("display", self.display),
        )

    def _parse_order(self) -> Order | None:
        from cs_image.files.readings import read_frequencies

        if self.basis == "fourier" and self.order is not None and Path(self.order).suffix:
            return read_frequencies(self.order)
        return options.parse_order(self.order)


@commands.command("patterns")
@expand_option_groups()
def write_patterns(
    pattern_options: PatternOptions,
    file_format: Annotated[
        str, Option("--format", metavar="png|npy", description="Numbered PNGs, or one NPY stack.")
    ] = "png",
    output_directory: options.OutputDirectoryOption = Path("results/patterns"),
    as_json: options.JsonOption = False,
) -> None:
    """Write the patterns for a single-pixel camera to display."""
    from cs_image.instruments.camera.patterns import MANIFEST_NAME

    check_choice("format", file_format, ("png", "npy"))
    is_stack = file_format == "npy"
    patterns = pattern_options.to_pattern_set()
    patterns.check_target(output_directory, stack=is_stack)

    file_count = 1 if is_stack else patterns.frame_count
    byte_count = patterns.disk_size(stack=is_stack)
    print_summary = console.print_diagnostic if as_json else console.print_line
    print_summary(_format_summary(patterns, file_format, file_count, byte_count))

    with console.create_progress_bar() as bar:
        task = bar.add_task("writing", total=patterns.frame_count)
        patterns.save(
            output_directory,
            stack=is_stack,
            done=lambda written_count: bar.update(task, completed=written_count),
        )
    if as_json:
        record = {
            "patterns": patterns.count,
            "frames": patterns.frame_count,
            "files": file_count,
            "bytes": byte_count,
            "folder": output_directory,
            "manifest": output_directory / MANIFEST_NAME,
        }
        console.print_json(record)
    else:
        console.print_line(f"Saved {output_directory}")


def _format_summary(
    patterns: PatternSet, file_format: str, file_count: int, byte_count: int
) -> str:
    from rich.filesize import decimal

    height, width = patterns.frame_shape
    noun = "file" if file_count == 1 else "files"
    return (
        f"{patterns.count:,} patterns as {patterns.frame_count:,} frames of {width}×{height}:"
        f" {file_count:,} {file_format.upper()} {noun} and a manifest, about {decimal(byte_count)}"
    )
