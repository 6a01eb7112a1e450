"""A simulated multi-coil MRI scan."""

import numpy as np

from cs_image import sample

SHAPE = (65, 56)
Y, X = np.mgrid[-1:1:65j, -1:1:56j]
PHOTO = sample("camera")[60:320:4, 150:374:4]
MAGNITUDE = (0.2 + 0.8 * PHOTO) * (np.hypot(X / 0.8, Y / 0.85) < 1)
COMPLEX_IMAGE = MAGNITUDE * np.exp(1j * (2 * X + Y * Y))
LINE_MASK = (np.arange(56) % 3 == 0) | (abs(np.arange(56) - 28) <= 7)
RANDOM_MASK = (np.random.default_rng(0).random(SHAPE) < 0.35) | (np.hypot(X, Y) < 0.3)


def build_coil_maps(coil_count):
    """Return the sensitivities of wires on a circle around the field of view."""
    positions = 1.4 * np.exp(2j * np.pi * np.arange(coil_count) / coil_count)
    return 1 / (X + 1j * Y - positions[:, None, None])


def compute_centered_fft(image):
    spectrum = np.fft.fft2(np.fft.ifftshift(image, (-2, -1)), norm="ortho")
    return np.fft.fftshift(spectrum, (-2, -1))


def generate_complex_noise(shape, noise_std):
    return noise_std * (np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j])


def compute_snr_db(image, reference):
    return 20 * np.log10(np.linalg.norm(reference) / np.linalg.norm(image - reference))


MAPS = build_coil_maps(6) / np.linalg.norm(build_coil_maps(6), axis=0)
FULL_KSPACE = compute_centered_fft(MAPS * COMPLEX_IMAGE)
KSPACE = (FULL_KSPACE * LINE_MASK).astype(np.complex64)
