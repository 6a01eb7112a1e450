"""Time a default `reconstruct` with the hadamard operator, on and off powers of two."""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

import cs_image

IMAGE_NAME = "kodak/kodim23.png"
SHAPES = (512, 512), (513, 513), (576, 576), (400, 600), (1025, 1025)


def main() -> None:
    """Print the seconds and the PSNR for each of `SHAPES`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help=f"contains {IMAGE_NAME}")
    photograph = np.asarray(
        Image.open(parser.parse_args().data_directory / IMAGE_NAME).convert("L")
    )
    canvas = np.pad(photograph, (0, np.max(SHAPES)), mode="symmetric")
    cs_image.reconstruct(canvas[:70, :70], operator="hadamard")  # Compiles the kernels.

    for height, width in SHAPES:
        start_time = perf_counter()
        result = cs_image.reconstruct(canvas[:height, :width], operator="hadamard")
        seconds = perf_counter() - start_time
        print(f"{width} x {height}: {seconds:.2f} s, {result.psnr_db:.2f} dB", flush=True)


if __name__ == "__main__":
    main()
