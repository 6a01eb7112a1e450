"""Real single-pixel camera data. DATA contains single-pixel/. Images go to results/cameras/."""

from pathlib import Path

import numpy as np
from common import print_table, run_sections
from scipy.io import loadmat

import cs_image
from cs_image.operators.combinators import RowSubset

OUTPUT_DIRECTORY = Path("results/cameras")
SOLVERS = ("tv", "mbcs", "lowrank")
HOLDOUT_FRACTION = 0.1


def benchmark_car(data_directory):
    arrays = loadmat(data_directory / "single-pixel/car/Car_boat_roi_17_data.mat")
    readings = arrays["data"]
    patterns = arrays["vecs"]
    full = cs_image.recover_readings(readings, patterns)
    subsampled = [
        cs_image.recover_readings(readings, patterns, ratio=0.25, seed=seed) for seed in range(6)
    ]
    comparison = np.hstack([full.stretched(), subsampled[0].stretched()])
    cs_image.write_picture(OUTPUT_DIRECTORY / "car.png", comparison)
    # The linear inverse of all readings does not depend on any prior.
    reference = full.back_projection().ravel()

    def format_mean_correlation(images):
        correlations = [np.corrcoef(image.ravel(), reference)[0, 1] for image in images]
        return f"{np.mean(correlations):.3f}"

    rows = [
        ("lowrank", format_mean_correlation(result.image for result in subsampled)),
        ("linear", format_mean_correlation(result.back_projection() for result in subsampled)),
    ]
    print_table(["A quarter of the readings", "Correlation with the inverse of all"], rows)


def load_arizona_problem(directory, name):
    """Return the operator and the readings of the 8×8 blocks that contain the image.

    The image is rotated by 90 degrees.
    """
    grid_shape = (24, 36)
    block_size = 33
    pattern_count = 109
    block_rows = grid_shape[0] - loadmat(directory / "y_blk_ind.mat")["y_blk_ind"].ravel()
    block_columns = loadmat(directory / "x_blk_ind.mat")["x_blk_ind"].ravel() - 1
    block_readings = loadmat(directory / f"{name}_cs_meas_0_10.mat")["cs_meas_0_10"]
    readings = np.zeros((*grid_shape, pattern_count))
    readings[block_rows, block_columns] = block_readings
    matrix = loadmat(directory / "phi_0_10_1089.mat")["phi"]
    patterns = matrix.reshape(pattern_count, block_size, block_size).swapaxes(1, 2)
    op = cs_image.Patterns(patterns, (8 * block_size, 8 * block_size))
    return op, readings[9:17, 22:30].ravel()


def benchmark_arizona(data_directory):
    rows = []
    for name in ("cameraman", "house"):
        op, readings = load_arizona_problem(data_directory / "single-pixel/arizona", name)
        is_holdout = np.random.default_rng(0).random(op.count) < HOLDOUT_FRACTION
        measurements = cs_image.Measurements.from_operator(
            RowSubset(op, ~is_holdout), readings[~is_holdout]
        )
        images = [measurements.back_projection()]
        images += [cs_image.recover(measurements, solver).image for solver in SOLVERS]
        comparison = np.hstack([np.rot90(image) for image in images])
        cs_image.write_picture(OUTPUT_DIRECTORY / f"{name}.png", comparison, white=0.08)

        cells = []
        for image in images:
            residual = (op.forward(image) - readings)[is_holdout]
            cells.append(f"{np.linalg.norm(residual) / np.linalg.norm(readings[is_holdout]):.1%}")
        rows.append((name, *cells))
    print_table(["Residual on withheld readings", "linear", *SOLVERS], rows)


SECTIONS = {"car": benchmark_car, "arizona": benchmark_arizona}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS, needs_data=True)
