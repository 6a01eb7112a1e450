"""The refiner's training examples. A seed and an index determine each one."""

import pickle
from typing import NamedTuple

import numpy as np
from images import sample_crop, synthesize_image
from scipy.ndimage import gaussian_filter

import cs_image
from cs_image.refiner import network

IMAGE_SIZE = 128

SYNTHETIC_PROBABILITY = 0.06
BLUR_PROBABILITY = 0.35
GRAIN_PROBABILITY = 0.3
MEASUREMENT_NOISE_PROBABILITY = 0.15
# In the order of network.OPERATORS. "uniform" needs a guide as its initial estimate.
GUIDED_OPERATOR_PROBABILITIES = [0.5, 0.3, 0.11, 0.09]
UNGUIDED_OPERATOR_PROBABILITIES = [0.6, 0.3, 0.1, 0]
# The minimum, mode and maximum of a triangular distribution.
LOG_RATIO_DISTRIBUTION = np.log([0.005, 0.2, 0.8])
MIN_UNIFORM_RATIO = 0.04


class Example(NamedTuple):
    reference: np.ndarray
    measurements: cs_image.Measurements
    guide: np.ndarray | None  # The reconstruction by lowrank.


def sample_image(photos, rng):
    """Return the more detailed of two crops, augmented with blur, gamma and grain."""
    crops = [sample_crop(photos, IMAGE_SIZE, rng) for _ in range(2)]
    image = max(crops, key=lambda crop: np.abs(np.diff(crop)).mean())
    if rng.random() < SYNTHETIC_PROBABILITY:
        image = synthesize_image(image, rng).clip(0, 1)
    if rng.random() < BLUR_PROBABILITY:
        image = gaussian_filter(image, sigma=0.35 * 4 ** (rng.random() ** 2))
    gamma = 2 ** rng.uniform(-0.5, 0.5)
    image = image**gamma
    if rng.random() < GRAIN_PROBABILITY:
        grain_std = rng.uniform(0, 2.5 / 255)
        image = image + grain_std * rng.standard_normal(image.shape)
    return image.clip(0, 1).astype(np.float32)


def generate_example(photos, seed, index, *, is_guided):
    rng = np.random.default_rng([seed, index, is_guided])
    probabilities = GUIDED_OPERATOR_PROBABILITIES if is_guided else UNGUIDED_OPERATOR_PROBABILITIES
    operator = str(rng.choice(network.OPERATORS, p=probabilities))
    ratio = np.exp(rng.triangular(*LOG_RATIO_DISTRIBUTION))
    if operator == "uniform":
        ratio = max(ratio, MIN_UNIFORM_RATIO)
    is_noisy = rng.random() < MEASUREMENT_NOISE_PROBABILITY
    noise_std = 25 ** rng.random() / 255  # Log-uniform from 1 to 25 levels of 8 bits.
    reference = sample_image(photos, rng)
    operator_seed, noise_seed = rng.integers(2**31, size=2).tolist()
    measurements = cs_image.measure(
        reference,
        ratio,
        operator=operator,
        seed=operator_seed,
        noise=noise_std if is_noisy else 0.0,
        noise_seed=noise_seed,
    )
    guide = cs_image.recover(measurements).image if is_guided else None
    return Example(reference, measurements, guide)


def load_guided_example(photos, seed, index, cache_directory):
    """Return a guided example from the cache, and generate it first if it is missing.

    Computing a guide takes longer than training on it.
    """
    path = cache_directory / f"{seed}-{index}.pickle"
    if not path.exists():
        # Write atomically, since a process that runs with --guides shares the cache.
        temporary_path = path.with_suffix(f".{np.random.default_rng().integers(2**63)}")
        example = generate_example(photos, seed, index, is_guided=True)
        temporary_path.write_bytes(pickle.dumps(example))
        temporary_path.replace(path)
    return pickle.loads(path.read_bytes())
