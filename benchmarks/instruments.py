"""Inpainting, MRI, multichannel images and the error map.

DATA contains set11/, kodak/, mri/ and cube/.
"""

from functools import partial
from itertools import product

import numpy as np
from common import (
    compute_psnr,
    format_max_target,
    format_min_target,
    load_images,
    load_set11_256,
    measure_best_time,
    print_table,
    run_sections,
    time_call,
)
from PIL import Image, ImageDraw
from scipy.interpolate import make_interp_spline
from scipy.io import loadmat
from scipy.stats import spearmanr
from skimage.restoration import inpaint_biharmonic

import cs_image
from cs_image._util import parallel

HOLE_SIZE = 16
HOLDOUT_FRACTION = 0.1
CALIBRATION_RADIUS = 13  # The center of k-space, which is never held out.
SIGPY_WEIGHTS = (1e-3, 2e-3, 3e-3, 5e-3, 1e-2)
ERROR_BLOCK_SIZE = 8


def create_stroke_mask(shape, rng):
    """Draw random curved strokes until they cover 18% of the pixels."""
    canvas = Image.new("L", shape[::-1])
    while np.mean(np.asarray(canvas) > 0) < 0.18:
        angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.25, 30))
        segments = 4 * np.column_stack([np.cos(angles), np.sin(angles)])
        points = rng.random(2) * shape[::-1] + np.cumsum(segments, axis=0)
        width = int(rng.integers(3, 7))
        ImageDraw.Draw(canvas).line(points.ravel().tolist(), fill=255, width=width, joint="curve")
    return np.asarray(canvas) > 0


def create_hole_mask(shape, rng):
    """Draw random squares until they cover 9% of the pixels."""
    mask = np.zeros(shape, bool)
    while mask.mean() < 0.09:
        top, left = rng.integers(0, np.subtract(shape, HOLE_SIZE))
        mask[top : top + HOLE_SIZE, left : left + HOLE_SIZE] = True
    return mask


def create_random_mask(shape, rng):
    return rng.random(shape) < 0.8


def benchmark_inpainting(data_directory):
    images = load_set11_256(data_directory)
    # The mask, and the target gain over biharmonic inpainting in dB.
    cases = {
        "Curved strokes, 18%": (create_stroke_mask, 2.0),
        "16×16 holes, 9%": (create_hole_mask, 0.5),
        "80% at random": (create_random_mask, 1.9),
    }
    rows = []
    for name, (create_mask, min_gain) in cases.items():
        runs = []
        for seed, image in enumerate(images):
            mask = create_mask(image.shape, np.random.default_rng(seed))
            masked = image * ~mask
            result = cs_image.recover_pixels(masked, mask)
            baseline_psnr = compute_psnr(inpaint_biharmonic(masked, mask), image)
            runs.append([baseline_psnr, compute_psnr(result.image, image), result.seconds])
        baseline_psnr, psnr, seconds = np.mean(runs, axis=0)
        target = format_min_target(psnr - baseline_psnr, min_gain, " dB more")
        rows.append((name, baseline_psnr, psnr, seconds, target))
    print_table(["Missing", "Biharmonic", "csimage", "Seconds", "Target"], rows)


def benchmark_single_coil_mri(data_directory):
    slices = load_images(data_directory / "mri/brain")
    target_psnrs_by_percent = {10: 34.63, 20: 38.70}
    rows = []
    for percent, target_psnr in target_psnrs_by_percent.items():
        mask = loadmat(data_directory / f"mri/mask_{percent}.mat")["mask_matrix"]
        psnrs = []
        seconds = []
        for image in slices:
            result = cs_image.recover_kspace(np.fft.fft2(image, norm="ortho") * mask)
            psnrs.append(compute_psnr(np.abs(result.image), image))
            seconds.append(result.seconds)
        psnr = np.mean(psnrs)
        target = format_min_target(psnr, target_psnr)
        rows.append((f"{percent}%", f"{psnr:.3f}", np.mean(seconds), target))
    print_table(["Radial mask", "PSNR", "Seconds", "Target"], rows)


def select_kspace_holdout(kspace):
    """Return a mask of random acquired samples outside the calibration region."""
    is_candidate = kspace[0] != 0
    calibration_region = tuple(
        slice(size // 2 - CALIBRATION_RADIUS, size // 2 + CALIBRATION_RADIUS)
        for size in is_candidate.shape
    )
    is_candidate[calibration_region] = False
    return is_candidate & (np.random.default_rng(0).random(is_candidate.shape) < HOLDOUT_FRACTION)


def benchmark_multicoil_mri(data_directory):
    import sigpy
    from sigpy.mri.app import EspiritCalib, L1WaveletRecon

    kspace = np.load(data_directory / "mri/cartesian_ksp.npy")
    is_holdout = select_kspace_holdout(kspace)
    input_kspace = kspace * ~is_holdout

    def compute_holdout_residual(coil_images):
        residual = (sigpy.fft(coil_images, axes=(1, 2)) - kspace)[:, is_holdout]
        return np.linalg.norm(residual) / np.linalg.norm(kspace[:, is_holdout])

    def run_csimage():
        result = cs_image.recover_kspace(input_kspace)
        return result.maps * result.image

    def run_sigpy(weight):
        maps = EspiritCalib(input_kspace, show_pbar=False).run()
        return maps * L1WaveletRecon(input_kspace, maps, weight, show_pbar=False).run()

    best_weight = min(SIGPY_WEIGHTS, key=lambda weight: compute_holdout_residual(run_sigpy(weight)))
    sigpy_seconds, sigpy_images = measure_best_time(partial(run_sigpy, best_weight), repeat_count=3)
    sigpy_residual = compute_holdout_residual(sigpy_images)
    seconds, coil_images = measure_best_time(run_csimage, repeat_count=3)
    residual = compute_holdout_residual(coil_images)
    targets = [
        format_max_target(residual, 0.26),
        format_min_target(sigpy_seconds / seconds, 2, "×"),
    ]
    rows = [
        (f"SigPy, weight {best_weight}", f"{sigpy_residual:.3f}", sigpy_seconds, ""),
        ("csimage", f"{residual:.3f}", seconds, ", ".join(targets)),
    ]
    print_table(["Eight coils", "Residual", "Seconds", "Targets"], rows)


def load_jasper_ridge(data_directory):
    spectra = loadmat(data_directory / "cube/jasperRidge2_R198.mat")["Y"].T
    return spectra.reshape(100, 100, 198) / 5000


def recover_channels_separately(measurements):
    """Recover each channel from its own measurements only, with the channels in parallel."""
    channels = [
        cs_image.Measurements.from_plane(op, y, noise=0, min_value=0.0)
        for op, y in measurements.parts
    ]
    results = parallel.map_parallel(cs_image.recover, channels)
    return np.dstack([result.image for result in results])


def benchmark_multichannel(data_directory):
    cube = load_jasper_ridge(data_directory)[..., 3::6]
    unrelated = np.dstack([image[::2, ::2] for image in load_set11_256(data_directory)])
    # The name, the image, the ratio and the target PSNR.
    cases = [
        ("33 bands", cube, 0.1, 37.9),
        ("33 bands", cube, 0.25, 43.1),
        ("9 unrelated", unrelated, 0.25, None),
    ]
    rows = []
    for name, image, ratio, target_psnr in cases:
        measurements = cs_image.measure(image, ratio, axes="hwc")
        separate_seconds, separate_image = measure_best_time(
            partial(recover_channels_separately, measurements), repeat_count=3
        )
        joint_seconds, joint_result = measure_best_time(
            partial(cs_image.recover, measurements), repeat_count=3
        )
        separate_psnr = compute_psnr(separate_image, image)
        joint_psnr = compute_psnr(joint_result.image, image)
        if target_psnr is None:
            targets = [format_max_target(separate_psnr - joint_psnr, 0.2, " dB lost")]
        else:
            targets = [
                format_min_target(joint_psnr, target_psnr),
                format_min_target(separate_seconds / joint_seconds, 2, "×"),
            ]
        cells = (separate_psnr, separate_seconds, joint_psnr, joint_seconds)
        rows.append((name, ratio, *cells, ", ".join(targets)))
    print_table(["Scene", "Ratio", "Apart", "Seconds", "Jointly", "Seconds", "Targets"], rows)


def benchmark_spectrometer(data_directory):
    """Recover Jasper Ridge, interpolated to 2,048 channels, from noisy single-pixel readings."""
    size = 64
    scored_channel = 700
    cube = load_jasper_ridge(data_directory)[:size, :size]
    spline = make_interp_spline(np.arange(cube.shape[2]), cube, k=1, axis=2)
    cube = spline(np.linspace(0, cube.shape[2] - 1, 2048))
    reference = cube[..., scored_channel]
    patterns = cs_image.PatternSet.plan((size, size), ratio=0.25)
    signal = np.reshape(list(patterns.frames()), (-1, size**2)) @ cube.reshape(size**2, -1)
    readings = signal + np.random.default_rng(0).normal(0, 1, signal.shape)

    def recover_image(channel_readings, with_estimate):
        result = cs_image.recover_readings(channel_readings, patterns)
        if with_estimate:
            _ = result.estimated_psnr_db  # It is computed on first access.
        return result.image

    rows = []
    for name, with_estimate in {"the picture": False, "with the estimate": True}.items():
        single_seconds, single_image = measure_best_time(
            partial(recover_image, readings[:, scored_channel], with_estimate), repeat_count=3
        )
        joint_seconds, joint_image = measure_best_time(
            partial(recover_image, readings, with_estimate), repeat_count=3
        )
        single_psnr = compute_psnr(single_image, reference)
        joint_psnr = compute_psnr(joint_image[..., scored_channel], reference)
        target = format_max_target(joint_seconds / single_seconds, 30, "×")
        rows.append((name, f"{single_seconds:.3f}", joint_seconds, single_psnr, joint_psnr, target))
    print_table(["64², 2,048 bands", "One, s", "All, s", "A band alone", "Jointly", "Target"], rows)


def compute_block_means(plane):
    """Return the means of the complete blocks of `plane`, as a vector."""
    size = ERROR_BLOCK_SIZE
    row_count = plane.shape[0] // size
    column_count = plane.shape[1] // size
    cropped = plane[: size * row_count, : size * column_count]
    return cropped.reshape(row_count, size, column_count, size).mean(axis=(1, 3)).ravel()


def benchmark_error_map(data_directory):
    rows = []
    for dataset, ratio in product(("set11", "kodak"), (0.1, 0.25)):
        correlations = []
        relative_times = []
        for image in load_images(data_directory / dataset):
            result = cs_image.reconstruct(image, ratio)
            seconds, error_map = time_call(result.error_map)
            squared_error = np.atleast_3d((result.image - image) ** 2).mean(axis=2)
            estimated = compute_block_means(error_map**2)
            actual = compute_block_means(squared_error)
            correlations.append(spearmanr(estimated, actual).statistic)
            relative_times.append(seconds / result.seconds)
        mean_correlation = np.mean(correlations)
        cells = (f"{mean_correlation:.3f}", np.min(correlations), np.mean(relative_times))
        rows.append((dataset, ratio, *cells, format_min_target(mean_correlation, 0.8)))
    header = ["Pictures", "Ratio", "Rank correlation", "Least", "Time over a solve's", "Target"]
    print_table(header, rows)


SECTIONS = {
    "masks": benchmark_inpainting,
    "brains": benchmark_single_coil_mri,
    "coils": benchmark_multicoil_mri,
    "bands": benchmark_multichannel,
    "spectrometer": benchmark_spectrometer,
    "error_map": benchmark_error_map,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS, needs_data=True)
