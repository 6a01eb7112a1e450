"""Faulty camera readings, Fourier patterns and live updates. DATA contains set11/."""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
from common import (
    format_max_target,
    format_min_target,
    load_images,
    measure_best_time,
    print_table,
    run_sections,
    time_call,
)
from PIL import Image

import cs_image
from cs_image.teaching import photodiode

DETECTOR_GAIN = 3.7
DARK_LEVEL = 90
OVERLOAD_VALUE = 9.9e37  # What SCPI instruments report for a reading that is out of range.
FAULTY_FRACTION = 0.005

IMAGE_SIZES = {
    "pairs": (32, 64, 128),
    "singles": (32, 64, 128),
    "masks": (32,),
    "3-step": (64,),
    "4-step": (64,),
}
PATTERN_OPTIONS = {
    "pairs": {"pairs": True},
    "singles": {"pairs": False},
    "3-step": {"pairs": True, "basis": "fourier", "steps": 3},
    "4-step": {"pairs": True, "basis": "fourier", "steps": 4},
}
SEED_OFFSETS_BY_NOISE = {0.001: 0, 0.005: 100}
# Targets for the mean loss of PSNR in dB: by fault, and by pattern type for isolated bad readings.
MAX_LOSS_BY_FAULT = {"clean": 0.05, "drift": 0.5}
MAX_OUTLIER_LOSS_BY_PATTERN_TYPE = {"pairs": 0.3, "singles": 1}
# Differences between reconstructions above this PSNR do not count as a loss.
MAX_PSNR_DB = 60


def load_resized_set11(data_directory, size):
    images = []
    for image in load_images(data_directory / "set11"):
        crop_size = min(image.shape[:2])
        square = np.atleast_3d(image).mean(axis=2)[:crop_size, :crop_size]
        resized = Image.fromarray(square).resize((size, size), Image.Resampling.BOX)
        images.append(np.asarray(resized, float))
    return images


def simulate_camera(pattern_type, image, seed, pixel_noise_std):
    """Return patterns and their readings.

    `pixel_noise_std` is the noise that a complete set of pattern pairs would leave in each pixel.
    """
    noise_std = pixel_noise_std * len(image) / np.sqrt(2)
    if pattern_type == "masks":
        rng = np.random.default_rng(seed)
        patterns = rng.integers(0, 2, (image.size // 4, *image.shape), np.uint8)
        signal = np.tensordot(patterns, image, 2) + rng.normal(0, noise_std / 2, len(patterns))
    else:
        patterns = cs_image.PatternSet.plan(image.shape, seed=seed, **PATTERN_OPTIONS[pattern_type])
        signal = photodiode(image, patterns, noise_std, seed)
    return patterns, DETECTOR_GAIN * signal + DARK_LEVEL


def sample_faulty_indices(readings, rng):
    count = max(round(FAULTY_FRACTION * readings.size), 1)
    return rng.choice(readings.size, count, replace=False)


def inject_outliers(readings, rng):
    """Add ±2% to ±100% of the median to some readings. A fifth become zero or overloaded."""
    indices = sample_faulty_indices(readings, rng)
    magnitudes = np.median(readings) * 50 ** -rng.random(indices.size)
    shifted = readings[indices] + magnitudes * rng.choice([-1, 1], indices.size)
    outlier_types = rng.choice(3, indices.size, p=[0.8, 0.1, 0.1])
    readings[indices] = np.choose(outlier_types, [shifted, 0, OVERLOAD_VALUE])
    return readings


def inject_nans(readings, rng):
    readings[sample_faulty_indices(readings, rng)] = np.nan
    return readings


def inject_drift(readings, rng):
    """Vary the gain by 0.5% to 5%: linearly, exponentially, parabolically or sinusoidally."""
    t = np.linspace(0, 1, readings.size)
    curves = [t, 1 - np.exp(-5 * t), 4 * t * (1 - t), np.sin(8 * t) / 2]
    curve = curves[rng.integers(len(curves))]
    amplitude = rng.choice([0.005, 0.02, 0.05, 0.05]) * rng.choice([-1, 1])
    return DARK_LEVEL + (readings - DARK_LEVEL) * (1 + amplitude * curve)


def clip_readings(readings, rng):
    median = np.median(readings)
    saturation_level = median + (readings.max() - median) * rng.uniform(0.15, 0.8)
    return np.minimum(readings, saturation_level)


def drop_reading(readings, rng):
    return np.delete(readings, rng.integers(readings.size))


def duplicate_reading(readings, rng):
    index = rng.integers(readings.size)
    return np.insert(readings, index, readings[index])


FAULTS = {
    "spikes": inject_outliers,
    "missing": inject_nans,
    "drift": inject_drift,
    "clipped": clip_readings,
    "lost": drop_reading,
    "repeated": duplicate_reading,
}


def score_readings(readings, patterns, reference, *, repair=True):
    """Return the PSNR, and the estimated PSNR minus it. Either is NaN if it is unavailable.

    The gain and the offset are fitted to `reference`, as with --reference.
    """
    try:
        result = cs_image.recover_readings(readings, patterns, repair=repair)
        result = result.fit_to_reference(reference)
    except cs_image.InputError:
        return np.nan, np.nan
    psnr = cs_image.score(reference, result.image).psnr_db
    return psnr, (result.estimated_psnr_db or np.nan) - psnr


def run_fault_trials(data_directory, pattern_type):
    """Return the PSNR losses by fault, and the errors of the PSNR estimate over all runs."""
    losses = defaultdict(list)
    estimate_errors = []
    for size, noise_std in product(IMAGE_SIZES[pattern_type], SEED_OFFSETS_BY_NOISE):
        images = load_resized_set11(data_directory, size)
        for seed, image in enumerate(images, start=SEED_OFFSETS_BY_NOISE[noise_std]):
            patterns, readings = simulate_camera(pattern_type, image, seed, noise_std)
            clean_psnr, estimate_error = score_readings(readings, patterns, image)
            estimate_errors.append(estimate_error)
            unrepaired_psnr, _ = score_readings(readings, patterns, image, repair=False)
            losses["clean"].append(unrepaired_psnr - clean_psnr)
            for fault_name, inject_fault in FAULTS.items():
                faulty = inject_fault(readings.copy(), np.random.default_rng([seed, size]))
                psnr, estimate_error = score_readings(faulty, patterns, image)
                losses[fault_name].append(clean_psnr - psnr)
                estimate_errors.append(estimate_error)
    return losses, np.array(estimate_errors)


def summarize_losses(pattern_type, fault_name, losses):
    if fault_name in ("spikes", "missing"):
        max_loss = MAX_OUTLIER_LOSS_BY_PATTERN_TYPE.get(pattern_type)
    else:
        max_loss = MAX_LOSS_BY_FAULT.get(fault_name)
    mean_loss = np.nanmean(losses)
    rejected_count = int(np.isnan(losses).sum())
    target = format_max_target(mean_loss, max_loss) if max_loss else ""
    return len(losses), mean_loss, np.nanmax(losses), rejected_count, target


def summarize_estimate_errors(errors):
    is_available = ~np.isnan(errors)
    available = errors[is_available]
    accurate_percent = 100 * np.mean(np.abs(available) <= 1.5)
    targets = [
        format_min_target(accurate_percent, 90, "%"),
        format_max_target(available.max(), 3, " dB"),
    ]
    return (
        f"{is_available.mean():.0%}",
        f"{accurate_percent:.0f}%",
        np.median(available),
        available.max(),
        ", ".join(targets),
    )


def benchmark_faults(data_directory):
    loss_rows = []
    estimate_rows = []
    for pattern_type in IMAGE_SIZES:
        losses_by_fault, estimate_errors = run_fault_trials(data_directory, pattern_type)
        for fault_name, losses in losses_by_fault.items():
            cells = summarize_losses(pattern_type, fault_name, losses)
            loss_rows.append((pattern_type, fault_name, *cells))
        if not np.isnan(estimate_errors).all():
            estimate_rows.append((pattern_type, *summarize_estimate_errors(estimate_errors)))
    print_table(["Readings", "Fault", "Runs", "Mean loss", "Worst", "Refused", "Target"], loss_rows)
    header = ["Estimate", "Given", "Within 1.5 dB", "Median", "Most too high", "Targets"]
    print_table(header, estimate_rows)


def create_structured_images(size):
    """Return sparse and periodic images, whose valid readings resemble outliers."""
    rng = np.random.default_rng(0)
    y, x = np.indices((size, size))
    photo = np.asarray(Image.fromarray(cs_image.sample("camera")).resize((size, size)))
    return {
        "one star": 1.0 * ((y == 5) & (x == 9)),
        "a corner star": 1.0 * ((y < 2) & (x < 2)),
        "stars": rng.random(x.shape) * (rng.random(x.shape) < 0.01),
        "a disc": 1.0 * (np.hypot(y - size / 2, x - size / 2) < size / 5),
        "checkerboard": (y // 4 + x // 4) % 2.0,
        "faint checkerboard": 0.4 + 0.2 * ((y // 8 + x // 8) % 2),
        "lit checkerboard": (y // 4 + x // 4) % 2.0 * (0.4 + 0.6 * x / size),
        "bars of 8": x // 4 % 2.0,
        "bars of 6": 0.1 + 0.8 * (x // 3 % 2),
        "slanted waves": 0.5 + 0.4 * np.cos((3 * x + 2 * y) / 5),
        "dots": 1.0 * ((y % 8 == 3) & (x % 8 == 3)),
        "bricks": 0.2 + 0.6 * ((y % 8 > 0) & ((x + y // 8 * 8) % 16 > 0)),
        "a chart": np.where(y < size / 2, x // 2 % 2, 0.3 + 0.5 * (x > y)),
        "a fence": photo * (x % 8 > 1),
    }


def benchmark_structured_images(data_directory):
    """Report the largest loss of PSNR that the repairs cause on fault-free readings."""
    losses = defaultdict(lambda: defaultdict(list))
    for pattern_type, size, noise_std in product(("pairs", "singles"), (32, 64), (0, 0.002)):
        for name, image in create_structured_images(size).items():
            patterns, readings = simulate_camera(pattern_type, image, 0, noise_std)
            repaired_psnr, _ = score_readings(readings, patterns, image)
            unrepaired_psnr, _ = score_readings(readings, patterns, image, repair=False)
            loss = min(unrepaired_psnr, MAX_PSNR_DB) - min(repaired_psnr, MAX_PSNR_DB)
            losses[name][pattern_type].append(loss)
    rows = [(name, max(loss["pairs"]), max(loss["singles"])) for name, loss in losses.items()]
    print_table(["Most lost to the defences", "pairs", "singles"], rows)


def compute_mean_psnr(images, references):
    pairs = zip(images, references, strict=True)
    scores = [cs_image.score(reference, np.clip(image, 0, 1)) for image, reference in pairs]
    return np.mean([score.psnr_db for score in scores])


def benchmark_fourier_patterns(data_directory):
    size = 128
    references = load_resized_set11(data_directory, size)
    radii = np.hypot.outer(np.fft.fftfreq(size), np.fft.fftfreq(size))
    low_pass_mask = radii <= np.quantile(radii, 0.25)
    low_passed = [np.fft.ifft2(np.fft.fft2(image) * low_pass_mask).real for image in references]
    linear_psnr = compute_mean_psnr(low_passed, references)

    cases = {
        "4 steps, grey": {},
        "3 steps, grey": {"steps": 3},
        "3 steps, dithered at zoom 4": {"steps": 3, "dither": True},
    }
    rows = [("inverse FFT of the lowest frequencies", linear_psnr, "")]
    for name, options in cases.items():
        patterns = cs_image.PatternSet.plan((size, size), basis="fourier", **options)
        frames = (
            frame.reshape(size, patterns.zoom, size, -1).mean(axis=(1, 3))
            for frame in patterns.frames()
        )
        readings_by_image = np.array([np.tensordot(references, frame, 2) for frame in frames]).T
        results = [cs_image.recover_readings(readings, patterns) for readings in readings_by_image]
        psnr = compute_mean_psnr([result.image for result in results], references)
        rows.append((name, psnr, format_min_target(psnr - linear_psnr, 4, " dB above")))
    print_table(["128² at 0.25", "PSNR", "Target"], rows)


def time_live_updates(readings, patterns, with_estimate):
    """Return the seconds of a solve from scratch, and of an update in the run's second half."""

    def run_recovery(recover, new_readings):
        result = recover(new_readings)
        if with_estimate and result is not None:
            return result.estimated_psnr_db  # It is computed on first access.
        return None

    recover_all = partial(cs_image.recover_readings, patterns=patterns)
    cold_seconds, _ = measure_best_time(partial(run_recovery, recover_all, readings))
    live_run = cs_image.LiveRun(patterns)
    update_seconds = []
    for chunk in np.split(readings, 32):
        seconds, _ = time_call(partial(run_recovery, live_run.add, chunk))
        update_seconds.append(seconds)
    return cold_seconds, np.median(update_seconds[16:])


def benchmark_live_updates(data_directory):
    image = load_resized_set11(data_directory, 64)[0]
    rows = []
    cases = product(("pairs", "singles"), ("variable-density", "progressive"), (False, True))
    for pattern_type, order, with_estimate in cases:
        options = PATTERN_OPTIONS[pattern_type]
        patterns = cs_image.PatternSet.plan(image.shape, order=order, **options)
        readings = photodiode(image, patterns, noise=0.1)
        cold_seconds, update_seconds = time_live_updates(readings, patterns, with_estimate)
        name = f"{pattern_type}, {order}"
        if with_estimate:
            name += ", with estimate"
        fraction = update_seconds / cold_seconds
        target = format_max_target(fraction, 0.33)
        rows.append((name, 1e3 * cold_seconds, 1e3 * update_seconds, fraction, target))
    print_table(["64²", "Cold, ms", "Update, ms", "Share", "Target"], rows)


SECTIONS = {
    "faults": benchmark_faults,
    "patterned": benchmark_structured_images,
    "fourier": benchmark_fourier_patterns,
    "live": benchmark_live_updates,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS, needs_data=True)
