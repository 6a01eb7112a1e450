"""The adapter between a user's denoiser and a normalized problem."""

from dataclasses import dataclass

import numpy as np

from cs_image._util.arrays import Array
from cs_image.denoisers.base import DenoiseFunction
from cs_image.errors import InputError


def check_prior(prior: object) -> None:
    """Reject a `prior` that is not callable."""
    if not callable(prior):
        raise InputError(f"prior must be a function (image, sigma) -> image, got {prior!r}")


def check_denoiser_output(denoised: Array, expected_shape: tuple[int, ...]) -> None:
    """Reject a denoiser's output that is not a real array of the `expected_shape`."""
    if denoised.shape != expected_shape or denoised.dtype.kind not in "buif":
        raise InputError(
            f"the denoiser returned shape {denoised.shape} and dtype {denoised.dtype}; return real"
            f" numbers in the shape of its input, {expected_shape}"
        )


@dataclass(frozen=True)
class CustomDenoiser:
    """Calls `function` on a copy of the plane, multiplied by `scale` into the user's units."""

    function: DenoiseFunction
    scale: float

    def __call__(self, image: Array, sigma: float) -> Array:
        """Return the validated output of the function, in normalized units."""
        denoised = np.asarray(self.function(image * np.float32(self.scale), sigma * self.scale))
        check_denoiser_output(denoised, image.shape)
        return (denoised / self.scale).astype(np.float32, order="C")
