"""The option groups of ``csimage recover``: the common options, and one per kind of input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from cs_image.catalog import FLIPS, ORDERS, ORIGINS
from cs_image.cli import options
from cs_image.cli.option_groups import list_flags, list_provided_flags
from cs_image.errors import InputError

_VariableOption = Annotated[
    str | None,
    Option(
        metavar="NAME", description="Readings or k-space: the array in a MAT, NPZ or HDF5 file."
    ),
]


@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    """The options that apply to every kind of input."""

    output_path: options.OutputPathOption = options.DEFAULT_OUTPUT_DIRECTORY
    noise: Annotated[
        str | None,
        Option(
            metavar="SIGMA|auto",
            description="Noise standard deviation. By default the level in the file, or auto.",
        ),
    ] = None
    reference: Annotated[
        Path | None,
        Option(metavar="IMAGE", description="Reference image, for scores and a comparison."),
    ] = None
    error_map: Annotated[
        Path | None,
        Option(metavar="FILE", description="Also save the estimated error of each pixel."),
    ] = None
    axes: options.AxesOption = None
    force: options.ForceOption = False
    as_json: options.JsonOption = False


@dataclass(frozen=True, kw_only=True)
class InpaintingOptions:
    """The options for an image with missing pixels. Either one selects this kind of input."""

    missing: Annotated[
        Path | None,
        Option(
            metavar="MASK|nan",
            description="FILE is an image, and the mask's white pixels are missing.",
        ),
    ] = None
    known: Annotated[
        Path | None,
        Option(
            metavar="MASK", description="FILE is an image, and the mask's white pixels are known."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class KspaceOptions:
    """The options for an MRI scan. ``--kspace`` selects this kind of input."""

    is_kspace: Annotated[bool, Option("--kspace", description="FILE is an MRI scan's k-space.")] = (
        False
    )
    mask: Annotated[
        Path | None, Option(metavar="FILE", description="K-space: the sampling mask.")
    ] = None
    maps: Annotated[
        Path | None, Option(metavar="FILE", description="K-space: the coil sensitivity maps.")
    ] = None
    slice_index: Annotated[
        int | None, Option("--slice", metavar="N", description="K-space: the slice index, from 0.")
    ] = None
    origin: Annotated[
        str | None,
        Option(metavar="|".join(ORIGINS), description="K-space: the origin of the image."),
    ] = None
    variable: _VariableOption = None


@dataclass(frozen=True, kw_only=True)
class CameraOptions:
    """The options for single-pixel camera readings. ``--patterns`` selects this kind of input."""

    patterns: Annotated[
        str | None,
        Option(
            metavar="DIR|FILE|ORDER",
            description="FILE holds camera readings of these patterns: a directory from csimage"
            " patterns; a file with a matrix, a stack or a list of indices;"
            f" or one of {', '.join(ORDERS)}.",
        ),
    ] = None
    size: Annotated[str | None, Option(metavar="WxH", description="Readings: the image size.")] = (
        None
    )
    pairs: Annotated[bool, Option("--pairs", description="Readings: + and - alternate.")] = False
    dark: Annotated[float | None, Option(description="Readings: the value with no light.")] = None
    ratio: Annotated[
        float | None, Option(description="Readings: use only this many per pixel.")
    ] = None
    variable: _VariableOption = None
    patterns_variable: Annotated[
        str | None,
        Option(metavar="NAME", description="Readings: the array that holds the patterns."),
    ] = None
    columns: Annotated[
        list[str] | None,
        Option("--column", description="Readings: a column name, or a number from 1. Repeatable."),
    ] = None
    decimal: Annotated[
        str | None, Option(metavar=".|,", description="Readings: the decimal mark.")
    ] = None
    skip_rows: Annotated[
        int | None,
        Option(description=options.append_default("Readings: leading lines to skip.", 0)),
    ] = None
    column_major: Annotated[
        bool,
        Option("--column-major", description="Readings: patterns are column-major, as in MATLAB."),
    ] = False
    flip: Annotated[
        str | None, Option(metavar="|".join(FLIPS), description="Readings: flip the image.")
    ] = None
    seed: Annotated[
        int | None,
        Option(
            description=options.append_default("Readings: the seed of a variable-density order.", 0)
        ),
    ] = None
    is_complex: Annotated[
        bool,
        Option("--complex", description="Readings: complex patterns measured a complex image."),
    ] = False
    steps: Annotated[
        int | None,
        Option(description="Readings: --patterns lists frequencies, shown at 3 or 4 phases."),
    ] = None
    no_repair: Annotated[
        bool,
        Option(
            "--no-repair", description="Readings: do not correct outliers, drift or sync errors."
        ),
    ] = False
    diagnostics: Annotated[
        bool,
        Option("--diagnostics", description="Readings: also plot them, with the detected faults."),
    ] = False
    watch: Annotated[
        bool, Option("--watch", description="Readings: update the image while the file grows.")
    ] = False


type InputOptions = CameraOptions | KspaceOptions | InpaintingOptions


def select_input_options(
    camera: CameraOptions, kspace: KspaceOptions, inpainting: InpaintingOptions
) -> InputOptions | None:
    """Return the group for the selected kind of input, or None for a measurement file.

    Raises
    ------
    InputError
        If several kinds are selected, or if an option does not apply to the selected kind.
    """
    groups_by_selector: dict[str, InputOptions] = {
        "--patterns": camera,
        "--kspace": kspace,
        "--missing": inpainting,
        "--known": inpainting,
    }
    provided_flags = [
        flag for group in (camera, kspace, inpainting) for flag in list_provided_flags(group)
    ]
    selectors = [selector for selector in groups_by_selector if selector in provided_flags]
    if len(selectors) > 1:
        raise InputError(f"{selectors[0]} and {selectors[1]} do not go together; pass only one")

    selected_group = groups_by_selector[selectors[0]] if selectors else None
    applicable_flags = [] if selected_group is None else list_flags(selected_group)
    for flag in provided_flags:
        if flag not in applicable_flags:
            required_selectors = " or ".join(
                selector
                for selector, group in groups_by_selector.items()
                if flag in list_flags(group)
            )
            raise InputError(f"{flag} requires {required_selectors}; add that, or omit {flag}")
    return selected_group
