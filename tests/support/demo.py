"""Helpers for the tests of the demo's runs and views."""

from cs_image.web.images import downscale_image, load_sample


def load_small_sample(name):
    """Load a sample at the demo's smallest size."""
    return downscale_image(load_sample(name), 64)


def run_to_completion(run):
    """Return the final frame of `run`."""
    *_, final_frame = run.iterate_frames()
    return final_frame
