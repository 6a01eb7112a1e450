"""Time the inpainting of scratches, holes and dead pixels in a color photograph.

Usage: python benchmarks/slow_paths/missing_pixels.py DATA [CASE ...]

The default case is "scratches". The others are "holes", "dead" and "large", which has three
scratches in 12 megapixels.
"""

import sys
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

import cs_image


def create_photo(data_directory, height, width):
    """Return a mosaic of the Kodak photographs."""
    paths = sorted((data_directory / "kodak").glob("*.png"))
    tiles = [cs_image.read_image(path)[:500, :500] for path in paths]
    row_count, column_count = -(-height // 500), -(-width // 500)
    rows = [
        np.hstack(
            [tiles[(row * column_count + column) % len(tiles)] for column in range(column_count)]
        )
        for row in range(row_count)
    ]
    return np.vstack(rows)[:height, :width]


def create_mask(case):
    if case == "large":
        rows, columns = np.ogrid[:3000, :4000]
        return (rows + columns) % 2300 < 6
    rows, columns = np.ogrid[:1000, :1000]
    masks = {
        "scratches": (rows + 2 * columns) % 170 < 9,
        "holes": ((rows + 150) % 300 < 30) & ((columns + 150) % 300 < 30),
        "dead": np.random.default_rng(0).random((1000, 1000)) < 0.01,
    }
    return masks[case]


def main():
    data_directory, *cases = sys.argv[1:]
    warm_up_photo = create_photo(Path(data_directory), 100, 100)
    cs_image.recover_pixels(warm_up_photo, np.eye(100, dtype=bool))  # Loads the kernels.
    for case in cases or ["scratches"]:
        mask = create_mask(case)
        photo = create_photo(Path(data_directory), *mask.shape)
        damaged = photo * ~mask[..., None]
        start_time, start_cpu_time = perf_counter(), process_time()
        result = cs_image.recover_pixels(damaged, mask)
        seconds, cpu_seconds = perf_counter() - start_time, process_time() - start_cpu_time
        psnr_db = cs_image.score(photo, result.image).psnr_db
        print(f"{case}: {seconds:.2f} s, {cpu_seconds:.2f} s of CPU, {psnr_db:.2f} dB", flush=True)


if __name__ == "__main__":
    main()
