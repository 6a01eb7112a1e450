"""``csimage recover`` for a measurement file."""

from typing import cast

from cs_image.cli.console import Record
from cs_image.cli.progress import show_progress
from cs_image.cli.recover.job import RecoveryJob
from cs_image.cli.saving import OutputImage
from cs_image.imaging.image_data import Depth, get_default_suffix
from cs_image.pipeline.measurements import Measurements
from cs_image.pipeline.recover import run_recovery


def recover_from_measurement_file(job: RecoveryJob) -> Record:
    """Recover and save the image, and return its record."""
    measurements = Measurements.load(job.input_path)
    spec = measurements.spec
    suffix = get_default_suffix(spec.shape, spec.depth if spec.max_value else "float")
    destination = job.create_destination(suffix, spec.shape)
    job.check_output(destination, spec.shape, spec.max_value)

    with show_progress(job.title) as callback:
        result = run_recovery(measurements, job.solver_config, callback)
    job.check_reference_scale(result.image)

    depth = cast(Depth, spec.depth)  # `Spec` has validated it.
    output_image = OutputImage(pixels=result.image, depth=depth, max_value=spec.max_value or 1)
    with show_progress(job.title):
        return job.score_and_save(result, output_image, destination)
