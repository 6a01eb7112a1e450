"""``csimage reconstruct`` and ``csimage measure``: the commands that start from an image."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cs_image.cli import options
from cs_image.cli.config import SensingOptions, SolverOptions
from cs_image.cli.console import Record, print_error
from cs_image.cli.option_groups import expand_option_groups
from cs_image.cli.progress import show_progress
from cs_image.cli.records import describe_measurements, describe_recovery, print_record
from cs_image.errors import InputError

if TYPE_CHECKING:
    from cs_image.cli.destination import Destination
    from cs_image.imaging.image_data import ImageData
    from cs_image.pipeline.config import SensingConfig
    from cs_image.pipeline.progress import Callback, Progress
    from cs_image.pipeline.reconstruct import Simulation
    from cs_image.pipeline.results import Reconstruction
    from cs_image.reports.animation import Animation
    from cs_image.solvers.config import SolverConfig

commands = typer.Typer()


@commands.command()
@expand_option_groups()
def reconstruct(
    image_paths: options.ImagePathsArgument,
    sensing_options: SensingOptions,
    solver_options: SolverOptions,
    axes: options.AxesOption = None,
    animate: Annotated[
        bool, typer.Option("--animate", description="Also save a GIF of the iterations.")
    ] = False,
    output_path: options.OutputPathOption = options.DEFAULT_OUTPUT_DIRECTORY,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Measure images, recover them, and score the results.

    Saves each reconstruction, and a side-by-side comparison with the original and the error.
    """
    from cs_image.cli.destination import Destination
    from cs_image.files.output import make_unique_stems
    from cs_image.files.pictures import read_picture
    from cs_image.files.provenance import Provenance
    from cs_image.solvers.factory import resolve_solver

    sensing_config = sensing_options.to_config()
    solver_config = solver_options.to_config()
    # Report an invalid solver option once, rather than for each image.
    resolve_solver(solver_config, is_sparse=sensing_config.is_sparsifying)
    _check_output_path(output_path, image_count=len(image_paths))

    has_failures = False
    for image_path, stem in zip(image_paths, make_unique_stems(image_paths), strict=True):
        try:
            image = read_picture(image_path, axes=axes)
            destination = Destination(
                output_path=output_path,
                stem=stem,
                suffix=image.suffix,
                companions=["comparison", "animation"] if animate else ["comparison"],
                provenance=Provenance.from_file(image_path, force=force, protected=image_paths),
            )
            record = _reconstruct_image(
                image, sensing_config, solver_config, destination, title=image_path.name
            )
        except InputError as error:
            # Continue with the remaining images.
            print_error(error)
            has_failures = True
        else:
            print_record({"input": image_path, **record}, as_json=as_json)
    if has_failures:
        raise typer.Exit(2)


def _check_output_path(output_path: Path, *, image_count: int) -> None:
    from cs_image.cli.destination import is_file_path
    from cs_image.files.output import check_output_directory

    if not is_file_path(output_path):
        check_output_directory(output_path)
    elif image_count > 1:
        raise InputError(
            f"--out {output_path} is one file, but there are {image_count} images; pass a directory"
        )
    else:
        check_output_directory(output_path.parent)


def _reconstruct_image(
    image: ImageData,
    sensing_config: SensingConfig,
    solver_config: SolverConfig,
    destination: Destination,
    *,
    title: str,
) -> Record:
    """Measure, recover and save one image, and return its record."""
    from cs_image.cli.saving import FileWriter, OutputImage, save_result
    from cs_image.files.pictures import check_format
    from cs_image.pipeline.reconstruct import Simulation

    reconstruction_path = destination.resolve_paths()["reconstruction"]
    with show_progress(title) as callback:
        simulation = Simulation.measure(image, sensing_config)
        spec = simulation.measurements.spec
        check_format(reconstruction_path, spec.shape, spec.max_value)

        companion_writers: dict[str, FileWriter] = {}
        if "animation" in destination.companions:
            result, animation = _record_animation(image, simulation, solver_config, callback)
            companion_writers["animation"] = animation.save
        else:
            result = simulation.reconstruct(solver_config, callback)

        output_image = OutputImage(
            pixels=result.image,
            depth=image.depth,
            max_value=spec.max_value or 1,
            profile=image.profile,
        )
        output_fields = save_result(
            result, output_image, destination, title=title, companion_writers=companion_writers
        )
    return {
        **describe_measurements(simulation.measurements),
        **describe_recovery(result),
        **result.to_dict(),
        "notes": image.notes,
        **output_fields,
    }


def _record_animation(
    image: ImageData, simulation: Simulation, solver_config: SolverConfig, callback: Callback
) -> tuple[Reconstruction, Animation]:
    """Run the solver, and record the back-projection, a sample of the iterates and the result."""
    from cs_image.reports.animation import Animation
    from cs_image.reports.display import compute_display_range

    min_value, max_value = compute_display_range(image.pixels, image.peak)
    animation = Animation(max_value, min_value=min_value)

    def record_iterate(progress: Progress) -> None:
        callback(progress)
        if animation.should_record(progress.iteration):
            animation.add_frame(progress.picture(), f"step {progress.iteration}")

    animation.add_frame(simulation.measurements.back_projection(), "linear back-projection")
    result = simulation.reconstruct(solver_config, record_iterate)
    animation.add_frame(result.image, f"step {result.iterations}: PSNR {result.psnr_db:.1f} dB")
    return result, animation


@commands.command()
@expand_option_groups()
def measure(
    image_path: Annotated[Path, typer.Argument(metavar="IMAGE", description="An image file.")],
    sensing_options: SensingOptions,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="M.npz",
            description=options.append_default("The measurement file.", "results/NAME.npz"),
        ),
    ] = None,
    axes: options.AxesOption = None,
    force: Annotated[
        bool, typer.Option("--force", description="Replace an existing file.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Measure an image, and save the measurements for csimage recover."""
    from cs_image.files.measurement_file import check_overwrite
    from cs_image.files.output import check_outputs
    from cs_image.files.pictures import read_picture
    from cs_image.files.provenance import Provenance
    from cs_image.pipeline.measure import simulate_measurements

    sensing_config = sensing_options.to_config()
    if output_path is None:
        output_path = options.DEFAULT_OUTPUT_DIRECTORY / f"{image_path.stem}.npz"
    check_outputs([output_path], [image_path])
    check_overwrite(output_path, force=force)

    # A measurement file stores no ICC profile, so the image is converted to sRGB.
    image = read_picture(image_path, srgb=True, axes=axes)
    with show_progress(image_path.name):
        measurements, _ = simulate_measurements(image, sensing_config)
    measurements.save(output_path, force=force)
    provenance = Provenance.from_file(image_path, force=force, protected=[image_path])
    provenance.record_outputs([output_path])

    record = {
        "input": image_path,
        **describe_measurements(measurements),
        "notes": image.notes,
        "file": output_path,
    }
    print_record(record, as_json=as_json)
