"""Images and matrices for the tests of external operators."""

import numpy as np

from cs_image import Measurements, sample


def load_downsampled(name, size):
    """Return the top left 512×512 pixels of a sample image, averaged down to `size` × `size`."""
    image = sample(name)[:512, :512].astype(float)
    factor = 512 // size
    return image.reshape(size, factor, size, factor, -1).mean(axis=(1, 3)).squeeze()


IMAGE_32 = load_downsampled("camera", 32)
IMAGE_64 = load_downsampled("camera", 64)
IMAGE_128 = load_downsampled("camera", 128)
COMPLEX_IMAGE = IMAGE_32 * np.exp(1j * np.add.outer(np.arange(32), np.arange(32)) / 20)

GAUSSIAN_MATRIX = np.random.default_rng(0).standard_normal((400, 1024))
BINARY_MATRIX = np.random.default_rng(0).integers(0, 2, (400, 1024))
COMPLEX_MATRIX = GAUSSIAN_MATRIX + 1j * GAUSSIAN_MATRIX[::-1, ::-1]


def create_measurements(A, image=IMAGE_32, noise=0, **options):
    """Return the noiseless measurements of `image` by `A`, with `noise` as the declared level."""
    return Measurements.from_operator(A, A @ image.ravel(), image.shape, noise=noise, **options)
