"""The PSNR of colour photographs, and their solve time over that of the same image in grey."""

import argparse
from pathlib import Path

import numpy as np

import cs_image

RATIOS = 0.1, 0.25


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a directory of colour PNG files")
    paths = sorted(parser.parse_args().directory.glob("*.png"))
    images = [cs_image.read_image(path) for path in paths]
    cs_image.reconstruct(images[0][:64, :64])  # Loads the kernels.
    for ratio in RATIOS:
        psnr, color_seconds, gray_seconds = [], 0.0, 0.0
        for image in images:
            result = cs_image.reconstruct(image, ratio)
            psnr.append(result.psnr_db)
            color_seconds += result.seconds
            gray_seconds += cs_image.reconstruct(image, ratio, color="gray").seconds
        print(
            f"ratio {ratio}: mean PSNR {np.mean(psnr):.2f} dB {np.round(psnr, 2)},"
            f" colour {color_seconds:.1f} s, grey {gray_seconds:.1f} s,"
            f" {color_seconds / gray_seconds:.2f} times"
        )


if __name__ == "__main__":
    main()
