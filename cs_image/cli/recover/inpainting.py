"""``csimage recover`` for an image with missing pixels."""

from dataclasses import replace
from pathlib import Path

from cs_image._util.arrays import Array
from cs_image.cli.console import Record
from cs_image.cli.progress import show_progress
from cs_image.cli.recover.job import RecoveryJob
from cs_image.cli.recover.options import InpaintingOptions
from cs_image.cli.saving import OutputImage
from cs_image.files.pictures import read_mask, read_picture
from cs_image.instruments.inpainting.recovery import run_inpainting


def recover_from_pixels(job: RecoveryJob, options: InpaintingOptions) -> Record:
    """Inpaint and save the image, and return its record."""
    # The reference is converted to sRGB, so an image that is scored against it must be too.
    image = read_picture(
        job.input_path, axes=job.options.axes, allow_nan=True, srgb=job.reference is not None
    )
    missing_mask = _read_optional_mask(options.missing)
    known_mask = _read_optional_mask(options.known)

    shape = image.pixels.shape
    destination = job.create_destination(
        image.suffix,
        shape,
        other_inputs=[options.missing, options.known],
        companions=["comparison"],
    )
    is_signed = (image.pixels < 0).any()
    job.check_output(destination, shape, None if is_signed else image.peak)

    if job.solver_config.noise is None:
        # Known pixels are exact unless --noise says otherwise.
        job = replace(job, solver_config=replace(job.solver_config, noise=0.0))
    with show_progress(job.title) as callback:
        result = run_inpainting(
            image, job.solver_config, callback, missing=missing_mask, known=known_mask
        )
    job.check_reference_scale(result.image)

    notes = list(image.notes)
    if result.measurements.ratio == 1:
        notes.append("no pixel was missing")
    output_image = OutputImage(
        pixels=result.image, depth=image.depth, max_value=image.peak, profile=image.profile
    )
    with show_progress(job.title):
        record = job.score_and_save(result, output_image, destination, notes=notes)
    return record | {"operator": "pixel"}


def _read_optional_mask(path: Path | None) -> Array | None:
    """Read a mask. The value "nan" names no file: it selects only the image's NaN pixels."""
    if path is None or str(path).lower() == "nan":
        return None
    return read_mask(path)
