"""Adaptive sampling compared with the default operator. DATA contains set11/ and kodak/."""

import tracemalloc
from functools import partial

import numpy as np
from common import (
    create_synthetic_images,
    format_max_target,
    format_min_target,
    load_images,
    measure_best_time,
    print_table,
    run_sections,
)

import cs_image

# An image that multilevel recovers to this PSNR must reach it with adaptive too.
NEAR_EXACT_PSNR_DB = 50


def compute_psnrs(images, operator, **options):
    results = (cs_image.reconstruct(image, operator=operator, **options) for image in images)
    return np.array([result.psnr_db for result in results])


def benchmark_photographs(data_directory):
    set11 = load_images(data_directory / "set11")
    kodak = load_images(data_directory / "kodak")
    # The images, the options, and the target PSNR by ratio. None means the PSNR of multilevel.
    cases = {
        "Set11, lowrank": (set11, {}, {0.01: None, 0.04: 27.5, 0.1: 32.3, 0.25: 37.9, 0.5: 43.1}),
        "Set11, mbcs": (set11, {"solver": "mbcs"}, {0.1: 29.5, 0.25: 35.5}),
        "Set11, lowrank, noise of 5/255": (set11, {"noise": 5 / 255}, {0.1: None, 0.25: None}),
        "Kodak in colour, lowrank": (kodak, {}, {0.1: 36.1, 0.25: 42.7}),
    }
    rows = []
    for name, (images, options, target_psnrs) in cases.items():
        for ratio, target_psnr in target_psnrs.items():
            fixed = compute_psnrs(images, "multilevel", ratio=ratio, **options)
            adaptive = compute_psnrs(images, "adaptive", ratio=ratio, **options)
            min_gain = (adaptive - fixed).min()
            targets = [
                format_min_target(adaptive.mean(), target_psnr or round(fixed.mean(), 2)),
                format_min_target(min_gain, -1),
            ]
            rows.append((name, ratio, fixed.mean(), adaptive.mean(), min_gain, ", ".join(targets)))
    print_table(["Pictures", "Ratio", "multilevel", "adaptive", "Least gain", "Targets"], rows)


def benchmark_synthetic_images(data_directory):
    images = create_synthetic_images()
    fixed_psnrs = compute_psnrs(images.values(), "multilevel")
    adaptive_psnrs = compute_psnrs(images.values(), "adaptive")
    rows = []
    for name, fixed, adaptive in zip(images, fixed_psnrs, adaptive_psnrs, strict=True):
        has_target = fixed > NEAR_EXACT_PSNR_DB
        target = format_min_target(adaptive, NEAR_EXACT_PSNR_DB) if has_target else ""
        rows.append((name, fixed, adaptive, target))
    print_table(["Scene", "multilevel", "adaptive", "Target"], rows)


def tile_photo(photo, shape):
    """Repeat or crop a color photo to `shape`. For (H, W), use its green channel."""
    rows = np.arange(shape[0]) % photo.shape[0]
    columns = np.arange(shape[1]) % photo.shape[1]
    image = photo[np.ix_(rows, columns)]
    return image if len(shape) == 3 else image[..., 1]


def measure_peak_bytes(function):
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def benchmark_cost(data_directory):
    photo = load_images(data_directory / "kodak")[1]
    rows = []
    for shape in [(256, 256), (512, 512), (512, 512, 3), (1500, 2000, 3), (3000, 4000, 3)]:
        image = tile_photo(photo, shape)
        measure = partial(cs_image.measure, image, operator="adaptive")
        repeat_count = 3 if shape[0] < 1000 else 1
        measure_seconds, measurements = measure_best_time(measure, repeat_count)
        solve_seconds = cs_image.recover(measurements).seconds
        bytes_per_sample = measure_peak_bytes(measure) / image.size
        size = "×".join(map(str, shape))
        target = format_max_target(measure_seconds / solve_seconds, 1)
        rows.append((size, f"{measure_seconds:.3f}", solve_seconds, bytes_per_sample, target))
    print_table(["Size", "Measuring, s", "Solving, s", "Bytes a sample", "Target"], rows)


SECTIONS = {
    "photographs": benchmark_photographs,
    "scenes": benchmark_synthetic_images,
    "cost": benchmark_cost,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS, needs_data=True)
