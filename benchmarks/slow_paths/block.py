"""Time a default `reconstruct` with the block operator, also beside a process that uses a core."""

import argparse
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

import cs_image

IMAGE_NAME = "kodak/kodim23.png"
CROP_SIZE = 512


def time_reconstruction(label: str, image: np.ndarray) -> None:
    """Print the seconds and the PSNR of one reconstruction of `image`."""
    start_time = perf_counter()
    result = cs_image.reconstruct(image, operator="block")
    print(f"{label}: {perf_counter() - start_time:.2f} s, {result.psnr_db:.2f} dB", flush=True)


def main() -> None:
    """Run the benchmark. Leave OPENBLAS_NUM_THREADS unset, as users do."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help=f"contains {IMAGE_NAME}")
    photograph = Image.open(parser.parse_args().data_directory / IMAGE_NAME)
    color = np.asarray(photograph.convert("RGB"))[:CROP_SIZE, :CROP_SIZE]
    gray = np.asarray(photograph.convert("L"))[:CROP_SIZE, :CROP_SIZE]
    cs_image.reconstruct(color[:70, :70], operator="block")  # Compiles the kernels.

    time_reconstruction("colour", color)
    time_reconstruction("grey", gray)
    small = color[200:328, 200:328]
    time_reconstruction("small colour", small)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            time_reconstruction("small colour, beside a busy process", small)
        finally:
            busy_process.kill()


if __name__ == "__main__":
    main()
