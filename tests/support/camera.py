"""A single-pixel camera, simulated in plain NumPy without the package's operators."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs_image import PatternSet, recover_readings, sample, score

GAIN = 37.0
DARK = 900.0
PHOTO = sample("camera").reshape(64, 8, 64, 8).mean(axis=(1, 3)).astype(float)
CROP = PHOTO[4:36, 16:48]
HADAMARD_MATRIX = scipy.linalg.hadamard(1024)
RANDOM_MASKS = np.random.default_rng(0).integers(0, 2, (400, 32, 32))

PLAN_OPTIONS = {
    "pairs": {},
    "singles": {"pairs": False},
    "3 steps": {"basis": "fourier", "steps": 3},
    "4 steps": {"basis": "fourier"},
}
PLANNED_KINDS = list(PLAN_OPTIONS)
ALL_KINDS = [*PLANNED_KINDS, "masks"]


class SimulatedAcquisition(NamedTuple):
    patterns: PatternSet | np.ndarray
    readings: np.ndarray
    reference: np.ndarray


def simulate_readings(frames, image, gain=GAIN, dark=DARK, noise_std=0.3):
    """Return one reading per frame and channel. `noise_std` is in units of light."""
    pixels = image.reshape(-1, *image.shape[2:])
    light = np.tensordot(frames.reshape(len(frames), -1), pixels, 1)
    return gain * (light + np.random.default_rng(0).normal(0, noise_std, light.shape)) + dark


def simulate_acquisition(kind, reference=PHOTO, noise_std=0.05, order=None):
    """Simulate one of `ALL_KINDS` without faults. The kind "masks" always measures `CROP`."""
    if kind == "masks":
        readings = simulate_readings(RANDOM_MASKS, CROP, noise_std=noise_std / 3)
        return SimulatedAcquisition(RANDOM_MASKS, readings, CROP)
    patterns = PatternSet.plan(reference.shape[:2], order=order, **PLAN_OPTIONS[kind])
    readings = simulate_readings(np.array(list(patterns.frames())), reference, noise_std=noise_std)
    return SimulatedAcquisition(patterns, readings, reference)


@cache
def get_clean_acquisition(kind):
    acquisition = simulate_acquisition(kind)
    acquisition.readings.flags.writeable = False
    return acquisition


@cache
def get_clean_result(kind):
    patterns, readings, _ = get_clean_acquisition(kind)
    return recover_readings(readings, patterns)


def copy_clean_readings(kind):
    return get_clean_acquisition(kind).readings.copy()


def recover_faulty_readings(kind, readings, *, max_loss_db):
    """Recover, and assert that the PSNR is within `max_loss_db` of that without the faults."""
    patterns, _, reference = get_clean_acquisition(kind)
    result = recover_readings(readings, patterns)
    clean_psnr = compute_psnr(get_clean_result(kind), reference)
    assert compute_psnr(result, reference) > clean_psnr - max_loss_db
    return result


def compute_psnr(result, reference):
    return score(reference, result.image / GAIN, peak=1).psnr_db


def compute_correlation(image, reference):
    assert image.shape == reference.shape
    return np.corrcoef(image.ravel(), reference.ravel())[0, 1]
