"""Shared by the benchmark scripts: timing, test images, Markdown tables and the command line."""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont
from scipy.sparse.linalg import aslinearoperator
from skimage.transform import downscale_local_mean

import cs_image
from cs_image.reports.table import TextTable

# The sampling ratios at which papers report results on Set11.
STANDARD_RATIOS = (0.01, 0.04, 0.1, 0.25, 0.5)


def time_call(function):
    """Return the seconds that one call takes, and its result."""
    start = perf_counter()
    result = function()
    return perf_counter() - start, result


def measure_best_time(function, repeat_count=5):
    """Return the minimum seconds over several calls after a warm-up call, and the last result."""
    function()
    best_seconds = np.inf
    for _ in range(repeat_count):
        seconds, result = time_call(function)
        best_seconds = min(best_seconds, seconds)
    return best_seconds, result


def compute_psnr(image, reference):
    """Return the PSNR in dB against a peak of 1, after clipping `image` to [0, 1]."""
    mse = np.mean((np.clip(image, 0, 1) - reference) ** 2)
    return 10 * np.log10(1 / mse)


def format_min_target(value, min_value, unit=""):
    """Format a lower bound, and whether `value` meets it."""
    return f"{min_value}{unit} ({'met' if value >= min_value else 'missed'})"


def format_max_target(value, max_value, unit=""):
    """Format an upper bound, and whether `value` meets it."""
    return f"at most {max_value}{unit} ({'met' if value <= max_value else 'missed'})"


def print_table(header, rows):
    """Print a Markdown table. Floats get two decimals."""

    def format_cell(cell):
        return f"{cell:.2f}" if isinstance(cell, float | np.floating) else str(cell)

    cells = [[format_cell(cell) for cell in row] for row in rows]
    print("\n" + TextTable("", header, cells).to_markdown(), flush=True)


def as_spgl1_operator(A):
    """Wrap `A` for spgl1, whose call of ``np.isreal(A)`` fails on a SciPy LinearOperator."""
    A = aslinearoperator(A)
    A.imag = np.float64(0)
    return A


def load_images(directory):
    return [cs_image.read_image(path) for path in sorted(directory.iterdir())]


def load_set11_256(data_directory):
    """Load the nine images of Set11 that are 256×256."""
    return [image for image in load_images(data_directory / "set11") if len(image) == 256]


def load_camera_256():
    return downscale_local_mean(cs_image.sample("camera"), 2)


def create_synthetic_images():
    """Return 256×256 images that are unlike photographs, and one photograph, by name."""
    shape = (256, 256)
    rng = np.random.default_rng(0)

    intensities = rng.uniform(0.2, 1, 600)
    stars = np.zeros(shape)
    stars.flat[rng.choice(stars.size, intensities.size, replace=False)] = intensities

    phantom = Image.fromarray(skimage.data.shepp_logan_phantom().astype(np.float32))

    sentence = "Sphinx of black quartz, judge my vow. 0123456789"
    text = "\n".join(sentence[offset:] for offset in range(14))
    page = Image.new("L", shape, 255)
    ImageDraw.Draw(page).text((4, 4), text, fill=0, font=ImageFont.load_default(14))

    line_art = Image.new("L", shape, 255)
    ImageDraw.Draw(line_art).line(rng.integers(0, 256, 30).tolist(), fill=0)

    checkerboard = np.indices(shape).sum(axis=0) % 2.0
    return {
        "600 stars": stars,
        "Shepp-Logan phantom": np.asarray(phantom.resize(shape, Image.Resampling.NEAREST)),
        "page of text": np.asarray(page),
        "line art": np.asarray(line_art),
        "camera": load_camera_256(),
        "camera, 10⁶ times dimmer": load_camera_256() * 1e-6,
        "checkerboard, black and white": checkerboard,
        "checkerboard, two greys": 0.25 + 0.4 * checkerboard,
    }


def run_sections(description, sections, *, needs_data=False):
    """Run the sections that the command line names, or all of them.

    `sections` maps names to functions. With `needs_data`, these get the data directory.
    """
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("data", type=Path, help="the directory of test data")
    parser.add_argument("sections", nargs="*", choices=sections, help="the default is all")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        print(f"\n## {name}")
        if needs_data:
            sections[name](arguments.data)
        else:
            sections[name]()
