"""Time a recovery with the noise level unstated, against one with the true level stated.

Usage: python benchmarks/slow_paths/unstated_noise.py DATA [SOLVER]
"""

import sys
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

import cs_image

NOISE_STDS = (0, 10 / 255)
RATIO = 0.25


def measure_with_matrix(image, noise_std):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((round(RATIO * image.size), image.size)) / np.sqrt(image.size)
    y = matrix @ image.ravel() + rng.normal(0, noise_std, len(matrix))
    return cs_image.Measurements.from_operator(matrix, y, image.shape)


def measure_with_default_operator(image, noise_std):
    return cs_image.measure(image, RATIO, noise=noise_std, known_noise=False)


def time_recovery(image, create_measurements, solver, noise):
    """Return the seconds, the CPU seconds and the PSNR."""
    measurements = create_measurements()  # A reused operator would have cached factorizations.
    start_time, start_cpu_time = perf_counter(), process_time()
    result = cs_image.recover(measurements, solver, noise=noise)
    seconds, cpu_seconds = perf_counter() - start_time, process_time() - start_cpu_time
    return seconds, cpu_seconds, cs_image.score(image, result.image).psnr_db


def main():
    data_directory = Path(sys.argv[1])
    solver = sys.argv[2] if len(sys.argv) > 2 else "lowrank"
    color = cs_image.read_image(min((data_directory / "kodak").glob("*.png")))[:512, :512]
    gray = color.mean(axis=2)

    def downscale(image, size):
        factor = 512 // size
        return image.reshape(size, factor, size, factor, *image.shape[2:]).mean(axis=(1, 3))

    cases = [
        ("matrix, 32²", downscale(gray, 32), measure_with_matrix),
        ("matrix, 64²", downscale(gray, 64), measure_with_matrix),
        ("gray, 128²", downscale(gray, 128), measure_with_default_operator),
        ("gray, 512²", gray, measure_with_default_operator),
        ("color, 128²", downscale(color, 128), measure_with_default_operator),
        ("color, 512²", color, measure_with_default_operator),
    ]
    for measure in (measure_with_matrix, measure_with_default_operator):  # Loads the kernels.
        cs_image.recover(measure(downscale(gray, 32), 0.01), solver)
    for name, image, measure in cases:
        for noise_std in NOISE_STDS:
            create_measurements = partial(measure, image, noise_std)
            stated = time_recovery(image, create_measurements, solver, noise_std)
            unstated = time_recovery(image, create_measurements, solver, None)
            print(
                f"{name}, noise {255 * noise_std:.0f}/255:"
                f" stated {stated[0]:.2f} s, {stated[2]:.2f} dB;"
                f" unstated {unstated[0]:.2f} s, {unstated[2]:.2f} dB;"
                f" {unstated[0] / stated[0]:.1f}× the time, {unstated[1] / stated[1]:.1f}× the CPU",
                flush=True,
            )


if __name__ == "__main__":
    main()
