"""Time and memory as the image size grows, and the time of every command and function."""

import json
import math
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import skimage.data
from common import measure_best_time, print_table, run_sections, time_call
from PIL import Image

import cs_image
from cs_image.catalog import OPERATORS

# A child process inherits its parent's peak RSS, so the command's parent must be a small process.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak_kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak_kibibytes, file=sys.stderr)
"""

# {run} is a directory name that differs between the first run and the second.
COMMAND_LINES = [
    "--help",
    "reconstruct small.png --solver mbcs",
    "reconstruct small.png",
    "reconstruct small.png --animate",
    "reconstruct small.png --effort high",
    "reconstruct small.png --operator adaptive",
    "reconstruct small.png --operator block",
    "reconstruct cube.npy",
    "reconstruct large.jpg --solver mbcs",
    "measure small.png -o small.npz --force",
    "recover small.npz",
    "recover small.npz --error-map map.png",
    "measure large.jpg -o large.npz --force",
    "recover large.npz --solver mbcs",
    "recover small.png --missing mask.png",
    "recover scan.npy --kspace",
    "recover readings.csv --patterns patterns",
    "fit small.png",
    "fit large.jpg",
    "compare small.png --fresh",
    "patterns --size 64x64 -o {run}/patterns",
    "reproduce ista-spikes",
]


class CommandProfile(NamedTuple):
    seconds: float
    peak_gigabytes: float
    stdout: bytes


def profile_command(directory, command_line, *, jit_cache_directory=None):
    """Run one csimage command in `directory`."""
    environment = os.environ.copy()
    if jit_cache_directory is not None:
        environment["NUMBA_CACHE_DIR"] = str(jit_cache_directory)
    launcher = [sys.executable, "-c", LAUNCHER_SCRIPT]
    command = [*launcher, sys.executable, "-m", "cs_image", *command_line.split()]
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, check=True
    )
    seconds, peak_kibibytes = map(float, process.stderr.split()[-2:])
    return CommandProfile(seconds, peak_kibibytes * 1024 / 1e9, process.stdout)


def create_photo(height, width):
    """Return a color mosaic of photographs, since an upscaled one would have no fine detail."""
    left, right, _ = skimage.data.stereo_motorcycle()
    sources = [skimage.data.immunohistochemistry(), skimage.data.rocket(), left, right[::-1]]
    tiles = [source[:400, :500] for source in sources]
    mosaic = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    repeats = (height // mosaic.shape[0] + 2, width // mosaic.shape[1] + 2, 1)
    return np.tile(mosaic, repeats)[150 : 150 + height, 250 : 250 + width]


def create_gray_photo(size):
    return create_photo(size, size)[..., 1]


def create_scratch_mask(size):
    rows, columns = np.indices((size, size))
    return (rows + 2 * columns) % 170 < 9


def create_kspace(size, coil_count):
    """Return multi-coil k-space of a photo: a random 30% of the lines, and the central ones."""
    rows, columns = np.indices((size, size)) / size - 0.5
    coil_angles = 2 * np.pi * np.arange(coil_count)[:, None, None] / coil_count
    offsets_toward_coil = np.cos(coil_angles) * rows + np.sin(coil_angles) * columns
    coil_images = create_gray_photo(size) * np.exp((1.5 + 2j) * offsets_toward_coil)
    axes = (1, 2)
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(coil_images, axes), norm="ortho"), axes)
    is_random_line = np.random.default_rng(0).random(size) < 0.3
    is_central_line = np.abs(rows[:, 0]) < 12 / size
    return kspace * (is_random_line | is_central_line)[:, None]


def create_spectral_cube(size, channel_count):
    wavelengths = np.linspace(0, 1, channel_count)
    rgb_centers = np.array([[0.8], [0.5], [0.2]])
    spectra = np.exp(-(((wavelengths - rgb_centers) / 0.25) ** 2))
    spectra /= spectra.sum(axis=0)
    return (create_photo(size, size) / 255 @ spectra).astype(np.float32)


def create_faulty_readings(size):
    """Return readings with drift, ten outliers and one dropped reading, and their patterns."""
    patterns = cs_image.PatternSet.plan((size, size))
    image = create_gray_photo(size) / 255
    readings = np.array([np.vdot(frame, image) for frame in patterns.frames()])
    readings *= np.linspace(1, 1.03, readings.size)
    readings[50 :: readings.size // 10] *= 1.2
    return np.delete(readings, readings.size // 2), patterns


def benchmark_image_shapes(shapes):
    """Compare the time per pixel at each (height, width) with that at 512×512."""
    base_shape = (512, 512)
    rows = []
    with TemporaryDirectory() as directory:
        for solver in ("mbcs", "lowrank"):
            measurements = cs_image.measure(create_photo(*base_shape))
            base_seconds, _ = measure_best_time(partial(cs_image.recover, measurements, solver))
            base_seconds_per_pixel = base_seconds / math.prod(base_shape)
            rows.append((solver, "512×512", base_seconds, "1.00", "", ""))
            for height, width in shapes:
                photo = Image.fromarray(create_photo(height, width))
                photo.save(Path(directory, "a.png"), compress_level=1)
                profile = profile_command(directory, f"reconstruct a.png --solver {solver} --json")
                solve_seconds = json.loads(profile.stdout)["seconds"]
                relative_time = solve_seconds / (height * width) / base_seconds_per_pixel
                cells = (solve_seconds, relative_time, profile.seconds, profile.peak_gigabytes)
                rows.append((solver, f"{width}×{height}", *cells))
    header = ["Solver", "Colour picture", "Solve, s", "Per pixel, over 512²", "Command, s"]
    print_table([*header, "Peak GB"], rows)


def write_command_inputs(directory):
    Image.fromarray(create_photo(512, 512)).save(directory / "small.png")
    Image.fromarray(create_photo(3000, 4000)).save(directory / "large.jpg", quality=92)
    Image.fromarray(create_scratch_mask(512)).save(directory / "mask.png")
    np.save(directory / "scan.npy", create_kspace(256, coil_count=8))
    np.save(directory / "cube.npy", create_spectral_cube(128, channel_count=31))
    readings, patterns = create_faulty_readings(64)
    np.savetxt(directory / "readings.csv", readings)
    patterns.save(directory / "patterns", stack=True)


def benchmark_commands():
    """Time each command with an empty JIT cache, and again with the cache that it filled."""
    rows = []
    with TemporaryDirectory() as directory:
        write_command_inputs(Path(directory))
        for index, command_line in enumerate(COMMAND_LINES):
            cache_directory = Path(directory, f"cache{index}")
            profile = partial(profile_command, directory, jit_cache_directory=cache_directory)
            cold_seconds = profile(command_line.format(run="cold")).seconds
            warm_seconds = profile(command_line.format(run="warm")).seconds
            label, _, _ = command_line.partition(" -o ")
            rows.append((f"`{label}`", cold_seconds, warm_seconds))
    print_table(["Command", "First run, s", "Later, s"], rows)


def time_functions(image, repeat_count):
    """Return the seconds that each public function takes on `image`, by name."""
    result = cs_image.reconstruct(image, solver="tv")
    with TemporaryDirectory() as directory:
        png_path = Path(directory, "a.png")
        npz_path = Path(directory, "a.npz")
        calls = {
            "write_picture, PNG": partial(cs_image.write_picture, png_path, result.image),
            "read_image, PNG": partial(cs_image.read_image, png_path),
            **{
                f"measure, {operator}": partial(cs_image.measure, image, operator=operator)
                for operator in OPERATORS
                if operator != "gaussian"
            },
            "Measurements.save": partial(result.measurements.save, npz_path, force=True),
            "Measurements.load": partial(cs_image.Measurements.load, npz_path),
            "recover, tv": partial(cs_image.recover, result.measurements, "tv"),
            "recover, fista": partial(cs_image.recover, result.measurements, "fista"),
            "score, with SSIM": partial(cs_image.score, result.original, result.image),
            "side-by-side picture": result.side_by_side,
            "fit": partial(cs_image.fit, image),
        }
        return {name: measure_best_time(call, repeat_count)[0] for name, call in calls.items()}


def benchmark_functions():
    small = time_functions(create_photo(512, 512), repeat_count=3)
    large = time_functions(create_photo(3000, 4000), repeat_count=1)
    rows = [(name, f"{1e3 * small[name]:,.0f}", f"{1e3 * large[name]:,.0f}") for name in small]
    print_table(["Function", "512² colour, ms", "12 MP colour, ms"], rows)


# Each of the following creates the input for a task, and returns the call to time.


def prepare_dense_matrix(size):
    matrix = np.random.default_rng(0).integers(0, 2, (size**2 // 4, size**2), np.uint8)
    y = matrix @ create_gray_photo(size).ravel().astype(np.float32)
    return lambda: cs_image.recover(cs_image.Measurements.from_operator(matrix, y, (size, size)))


def prepare_reconstruction(size, **options):
    return partial(cs_image.reconstruct, create_photo(size, size), **options)


def prepare_inpainting(size):
    return partial(cs_image.recover_pixels, create_photo(size, size), create_scratch_mask(size))


def prepare_mri(size):
    return partial(cs_image.recover_kspace, create_kspace(size, coil_count=8))


def prepare_spectral_cube(size):
    return partial(cs_image.reconstruct, create_spectral_cube(size, channel_count=31))


def prepare_faulty_readings(size):
    readings, patterns = create_faulty_readings(size)
    return partial(cs_image.recover_readings, readings, patterns)


def prepare_error_map(size):
    return cs_image.recover(cs_image.measure(create_photo(size, size)), "mbcs").error_map


# The function that prepares each task, and its small and its large size.
TASKS = {
    "A dense matrix of 0 and 1, grey": (prepare_dense_matrix, 32, 128),
    "Blocks, colour": (partial(prepare_reconstruction, operator="block"), 200, 1000),
    "Scratches, colour": (prepare_inpainting, 200, 1000),
    "MRI with 8 coils": (prepare_mri, 128, 512),
    "31 bands": (prepare_spectral_cube, 64, 512),
    "Faulty readings": (prepare_faulty_readings, 32, 256),
    "Adaptive, colour": (partial(prepare_reconstruction, operator="adaptive"), 200, 1000),
    "High effort, colour": (partial(prepare_reconstruction, effort="high"), 200, 1000),
    "An error map, colour": (prepare_error_map, 200, 1000),
    "The default, colour": (prepare_reconstruction, 200, 1000),
}


def benchmark_tasks():
    rows = []
    for name, (prepare_task, small_size, large_size) in TASKS.items():
        small_seconds = min(time_call(prepare_task(small_size))[0] for _ in range(4))
        large_seconds, _ = time_call(prepare_task(large_size))
        rows.append((name, f"{small_size}²", small_seconds, f"{large_size}²", large_seconds))
    print_table(["Task", "Small", "Seconds", "Large", "Seconds"], rows)


SECTIONS = {
    "large": partial(benchmark_image_shapes, [(3000, 4000), (3001, 4001)]),
    "huge": partial(benchmark_image_shapes, [(6000, 8000)]),
    "commands": benchmark_commands,
    "functions": benchmark_functions,
    "tasks": benchmark_tasks,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS)
