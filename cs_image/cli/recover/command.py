"""The ``csimage recover`` command, which dispatches to the handler for its kind of input."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cs_image.cli.config import SolverOptions
from cs_image.cli.console import Record
from cs_image.cli.option_groups import expand_option_groups
from cs_image.cli.options import parse_number_or_auto
from cs_image.cli.records import print_record
from cs_image.cli.recover.options import (
    CameraOptions,
    CommonOptions,
    InpaintingOptions,
    InputOptions,
    KspaceOptions,
    select_input_options,
)

if TYPE_CHECKING:
    from cs_image.cli.recover.job import RecoveryJob

commands = typer.Typer()


@commands.command()
@expand_option_groups()
def recover(
    input_path: Annotated[
        Path,
        typer.Argument(metavar="FILE", description="Measurements, readings, an image or k-space."),
    ],
    solver_options: SolverOptions,
    common_options: CommonOptions,
    inpainting_options: InpaintingOptions,
    kspace_options: KspaceOptions,
    camera_options: CameraOptions,
) -> None:
    """Recover an image from measurements, camera readings, known pixels or k-space."""
    from cs_image.cli.recover.job import RecoveryJob
    from cs_image.files.pictures import read_picture

    input_options = select_input_options(camera_options, kspace_options, inpainting_options)
    solver_config = solver_options.to_config()
    if common_options.noise is not None:
        noise = parse_number_or_auto("noise", common_options.noise)
        solver_config = replace(solver_config, noise=noise)
    reference = None
    if common_options.reference is not None:
        reference = read_picture(common_options.reference, srgb=True, axes=common_options.axes)

    job = RecoveryJob(
        input_path=input_path,
        options=common_options,
        solver_config=solver_config,
        reference=reference,
    )
    record = _run_handler(job, input_options)
    print_record({"input": input_path, **record}, as_json=common_options.as_json)


def _run_handler(job: RecoveryJob, input_options: InputOptions | None) -> Record:
    """Import and run the handler for `input_options`, so that only its instrument is loaded."""
    match input_options:
        case CameraOptions(watch=True):
            from cs_image.cli.recover.watch import watch_readings

            return watch_readings(job, input_options)
        case CameraOptions():
            from cs_image.cli.recover.camera import recover_from_readings

            return recover_from_readings(job, input_options)
        case KspaceOptions():
            from cs_image.cli.recover.kspace import recover_from_kspace

            return recover_from_kspace(job, input_options)
        case InpaintingOptions():
            from cs_image.cli.recover.inpainting import recover_from_pixels

            return recover_from_pixels(job, input_options)
        case None:
            from cs_image.cli.recover.measurement_file import recover_from_measurement_file

            return recover_from_measurement_file(job)
