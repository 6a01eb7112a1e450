"""High effort compared with normal effort. DATA contains set11/, kodak/ and mri/."""

from itertools import product

import numpy as np
from common import (
    STANDARD_RATIOS,
    create_synthetic_images,
    format_max_target,
    format_min_target,
    load_images,
    load_set11_256,
    print_table,
    run_sections,
)

import cs_image

HEADER = [
    "Pictures",
    "Ratio",
    "Normal",
    "High",
    "Least gain",
    "Time",
    "Estimate's worst miss",
    "Targets",
]
MIN_IMAGE_GAIN_DB = -0.1
MAX_TIME_RATIO = 4


def compare_efforts(name, images, *, ratio=0.25, target_psnr=None, target_gain=None, **options):
    """Reconstruct `images` at both efforts, and return a table row."""
    cs_image.reconstruct(cs_image.sample("text"), effort="high")  # Warm up.
    normal = [cs_image.reconstruct(image, ratio, effort="normal", **options) for image in images]
    high = [cs_image.reconstruct(image, ratio, effort="high", **options) for image in images]
    normal_psnrs = np.array([result.psnr_db for result in normal])
    high_psnrs = np.array([result.psnr_db for result in high])
    gains = high_psnrs - normal_psnrs
    time_ratio = sum(result.seconds for result in high) / sum(result.seconds for result in normal)
    estimate_errors = [
        abs(result.estimated_psnr_db - result.psnr_db)
        for result in high
        if result.estimated_psnr_db is not None
    ]

    targets = [
        format_min_target(gains.min(), MIN_IMAGE_GAIN_DB),
        format_max_target(time_ratio, MAX_TIME_RATIO, "×"),
    ]
    if target_psnr is not None:
        targets.append(format_min_target(high_psnrs.mean(), target_psnr))
    if target_gain is not None:
        targets.append(format_min_target(gains.mean(), target_gain, " more"))
    return (
        name,
        ratio,
        normal_psnrs.mean(),
        high_psnrs.mean(),
        gains.min(),
        time_ratio,
        max(estimate_errors, default=np.nan),
        ", ".join(targets),
    )


def benchmark_set11(data_directory):
    images = load_images(data_directory / "set11")
    target_psnrs_by_operator = {
        "multilevel": (22.1, 28.1, 32.7, 37.55, 42.6),
        "adaptive": (22.3, 28.3, 32.95, 38.3, 43.4),
    }
    rows = [
        compare_efforts(operator, images, ratio=ratio, target_psnr=psnr, operator=operator)
        for operator, target_psnrs in target_psnrs_by_operator.items()
        for ratio, psnr in zip(STANDARD_RATIOS, target_psnrs, strict=True)
    ]
    print_table(HEADER, rows)


def benchmark_kodak(data_directory):
    images = load_images(data_directory / "kodak")
    rows = [
        compare_efforts(color, images, ratio=ratio, target_gain=0.35, color=color)
        for color, ratio in product(("gray", "ycc"), (0.1, 0.25))
    ]
    print_table(HEADER, rows)


def benchmark_operators_and_noise(data_directory):
    images = load_set11_256(data_directory)
    brain_slices = load_images(data_directory / "mri/brain")[::10]
    rows = [
        compare_efforts("hadamard", images, operator="hadamard"),
        compare_efforts("uniform", images, operator="uniform"),
        compare_efforts("noise of 5/255", images, noise=5 / 255),
        compare_efforts("noise of 15/255", images, noise=15 / 255),
        compare_efforts("brains, multilevel", brain_slices, operator="multilevel"),
        compare_efforts("brains, fourier", brain_slices, operator="fourier"),
    ]
    print_table(HEADER, rows)


def benchmark_synthetic_images(data_directory):
    rows = []
    for name, image in create_synthetic_images().items():
        normal_psnr = cs_image.reconstruct(image, effort="normal").psnr_db
        high_psnr = cs_image.reconstruct(image, effort="high").psnr_db
        target = format_min_target(high_psnr - normal_psnr, MIN_IMAGE_GAIN_DB)
        rows.append((name, normal_psnr, high_psnr, target))
    print_table(["Scene", "Normal", "High", "Target"], rows)


SECTIONS = {
    "set11": benchmark_set11,
    "kodak": benchmark_kodak,
    "others": benchmark_operators_and_noise,
    "scenes": benchmark_synthetic_images,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS, needs_data=True)
