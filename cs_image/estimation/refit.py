"""The error estimate for a solver that holds out no measurements itself."""

from collections.abc import Callable

from cs_image._util.arrays import Array, compute_rms
from cs_image.estimation.calibration import select_holdout
from cs_image.operators.base import PictureOperator


def estimate_error_by_refit(
    op: PictureOperator, y: Array, noise_std: float, solve: Callable[[Array], Array]
) -> float | None:
    """Estimate a solver's squared error by solving again without a few measurements.

    Parameters
    ----------
    op : PictureOperator
        An operator with unit-norm rows.
    y : ndarray
        Its measurements.
    noise_std : float
        The standard deviation of their noise.
    solve : callable
        Takes a boolean row mask, and returns the solver's image from those rows alone.

    Returns
    -------
    float or None
        The estimate of ‖x − x_true‖², or None if it is not reliable.
    """
    holdout = select_holdout(op)
    if holdout.row_mask is None:
        return None
    residual = y - op.forward(solve(holdout.row_mask))
    null_space_error = holdout.estimate_squared_error(residual, noise_std)
    if not null_space_error:
        return null_space_error
    # A regularized solver also leaves an error in the measured directions.
    row_space_mse = max(compute_rms(residual[holdout.row_mask]) ** 2 - noise_std**2, 0)
    return null_space_error + row_space_mse * residual.size
