"""Synthetic spectral cubes."""

import numpy as np

from cs_image import Measurements, recover, sample

PORTRAIT = sample("astronaut")[40:232:4, 130:322:4]


def create_cube(channel_count, line_height=0.0):
    """Return a cube of spectral rank 3, plus a square of `line_height` in one channel."""
    wavelengths = np.linspace(0, 1, channel_count)
    spectra = np.exp(-(((wavelengths - [[0.15], [0.5], [0.85]]) / 0.3) ** 2))
    cube = (PORTRAIT @ spectra / 2).astype(np.float32)
    cube[20:26, 30:36, channel_count // 3] += line_height
    return cube


def measure_line_profile(cube):
    """Return the height of that square in its channel and in the two neighbours."""
    channel_count = cube.shape[2]
    channel = channel_count // 3
    difference = cube - create_cube(channel_count)
    return np.mean(difference[21:25, 31:35, channel - 1 : channel + 2], axis=(0, 1))


def recover_separately(measurements):
    """Recover each channel without the others."""
    channels = [
        Measurements.from_plane(op, y, noise=0, min_value=0.0) for op, y in measurements.parts
    ]
    return np.dstack([recover(channel).image for channel in channels])


def compute_psnr(reference, image):
    return -10 * np.log10(np.mean((reference - image) ** 2))
