"""``csimage recover`` for the k-space of an MRI scan."""

import numpy as np

from cs_image.cli.console import Record
from cs_image.cli.progress import show_progress
from cs_image.cli.recover.job import RecoveryJob
from cs_image.cli.recover.options import KspaceOptions
from cs_image.cli.saving import OutputImage
from cs_image.files.kspace import read_kspace, read_sampling_mask, read_sensitivity_maps
from cs_image.instruments.mri.recovery import run_kspace_recovery
from cs_image.instruments.mri.scan import as_coil_array
from cs_image.pipeline.results import Magnitude


def recover_from_kspace(job: RecoveryJob, options: KspaceOptions) -> Record:
    """Recover and save the complex image of one slice, and return its record."""
    slice_index = options.slice_index
    kspace, file_notes = read_kspace(job.input_path, options.variable, slice_index)
    mask = None if options.mask is None else read_sampling_mask(options.mask)
    maps = None if options.maps is None else read_sensitivity_maps(options.maps, slice_index)

    coil_count, height, width = as_coil_array("the k-space", kspace).shape
    destination = job.create_destination(
        ".npy",
        (height, width),
        other_inputs=[options.mask, options.maps],
        stem_suffix="" if slice_index is None else f"-slice-{slice_index}",
        needs_preview=True,
    )
    # Integer formats are allowed, because they store the magnitude.
    job.check_output(destination, (height, width), max_value=1.0)

    with show_progress(job.title) as callback:
        result = run_kspace_recovery(
            kspace, job.solver_config, callback, mask=mask, maps=maps, origin=options.origin
        )
    # A real reference is compared with the magnitude, while the file still gets the phase.
    scored_result = result
    if job.reference is not None and np.isrealobj(job.reference.pixels):
        scored_result = result.apply_transform(Magnitude())
    job.check_reference_scale(scored_result.image)

    output_image = OutputImage(pixels=result.image, depth=8, max_value=None)
    with show_progress(job.title):
        record = job.score_and_save(
            scored_result, output_image, destination, notes=[*file_notes, *result.notes]
        )
    return record | {
        "operator": "k-space",
        "coils": coil_count,
        "measurements": round(result.sampled * result.image.size) * coil_count,
        "ratio": result.sampled,
    }
