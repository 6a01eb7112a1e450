"""The images of sample_images/, loaded from scikit-image so that they need no checkout."""

from cs_image._util.arrays import Array, as_float_image
from cs_image.errors import check_choice

SAMPLES = ("camera", "astronaut", "chelsea", "coffee", "text")


def sample(name: str) -> Array:
    """Load a sample image.

    Parameters
    ----------
    name : {"camera", "astronaut", "chelsea", "coffee", "text"}
        The name of the image.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        The image as `read_image` returns it: float32 in [0, 1].

    Examples
    --------
    >>> sample("chelsea").shape
    (300, 451, 3)
    """
    check_choice("sample", name, SAMPLES)
    from skimage import data

    return as_float_image(getattr(data, name)())
