"""Inputs for a simulated MRI scan: a phantom, a sampling mask and coil sensitivity maps."""

import numpy as np
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

from cs_image._util.arrays import Array
from cs_image.errors import check_integer

# At this distance from the center, as a fraction of k-space, the sampling density is about a third.
_DENSITY_SCALE = 0.05
_DENSITY_EXPONENT = 1.5
_COIL_RADIUS = 1.5  # In units of half the field of view, so that the coils lie outside it.


def _create_complex_grid(size: int) -> Array:
    """Return each pixel's coordinates as column + 1j·row, both scaled to the range -1 to 1."""
    check_integer("size", size, 2)
    coordinates = np.linspace(-1, 1, size)
    return coordinates + 1j * coordinates[:, None]


def phantom(size: int = 160) -> Array:
    """Create the Shepp-Logan phantom with a smooth phase, such as every real scan has.

    Parameters
    ----------
    size : int, default 160
        The height and width, in pixels.

    Returns
    -------
    ndarray of shape (size, size)
        A complex image with magnitudes from 0 to 1.
    """
    grid = _create_complex_grid(size)
    magnitude = resize(shepp_logan_phantom(), (size, size), anti_aliasing=True)
    phase = grid.real + 1.5 * grid.imag**2
    return magnitude * np.exp(1j * phase)


def random_lines(size: int, count: int, seed: int = 0) -> Array:
    """Choose lines of k-space at random, with a density that decreases away from the center.

    Parameters
    ----------
    size : int
        The number of lines in k-space.
    count : int
        The number of lines to sample. A quarter of them form a fully sampled center.
    seed : int, default 0
        The seed of the random choice.

    Returns
    -------
    ndarray of bool, of shape (size,)
        True for the sampled lines.
    """
    check_integer("count", count, 1, size)
    distances = np.abs(np.arange(size) - size // 2)
    is_peripheral = distances > count / 8
    # Weighted sampling without replacement: take the smallest exponential variates, each divided
    # by its line's weight. The central lines get 0.
    inverse_weights = (1 + distances / (_DENSITY_SCALE * size)) ** _DENSITY_EXPONENT * is_peripheral
    keys = np.random.default_rng(seed).exponential(size=size) * inverse_weights
    return np.isin(np.arange(size), np.argsort(keys)[:count])


def coil_maps(size: int, count: int) -> Array:
    """Create the sensitivity maps of receiver coils that are evenly spaced on a ring.

    Parameters
    ----------
    size : int
        The height and width of each map, in pixels.
    count : int
        The number of coils.

    Returns
    -------
    ndarray of shape (count, size, size)
        Complex maps whose squared magnitudes sum to 1 at every pixel.
    """
    check_integer("count", count, 1)
    directions = np.exp(2j * np.pi * (np.arange(count) + 0.5) / count)[:, None, None]
    offsets = _create_complex_grid(size) - _COIL_RADIUS * directions
    # The magnitude falls as the squared distance from the coil, and the phase is the direction.
    maps = offsets / np.abs(offsets) ** 3
    return maps / np.linalg.norm(maps, axis=0)
