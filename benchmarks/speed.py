"""Speed compared with other packages, on scikit-image's 512×512 camera image at ratio 0.25.

Needs the extra `benchmark`. Both times of every speedup come from the same run of this script.
"""

import subprocess
import sys
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import baselines
import numpy as np
import pywt
from baselines import CAMERA, RATIO
from common import (
    compute_psnr,
    format_max_target,
    format_min_target,
    measure_best_time,
    print_table,
    run_sections,
)

import cs_image
from cs_image.solvers.base import Problem, run
from cs_image.solvers.sparse.proximal import Fista
from cs_image.solvers.wavelet_domain import create_synthesis_operator

# Two reconstructions whose PSNR differs by less than this count as equally good.
PSNR_TOLERANCE_DB = 0.05
FISTA_ITERATION_COUNT = 100
WAVELET = "db8"
WAVELET_LEVELS = 4


class Timing(NamedTuple):
    seconds: float
    psnr_db: float


def score_image(image):
    return compute_psnr(np.reshape(image, CAMERA.shape), CAMERA)


def time_reconstruction(reconstruct, repeat_count=5):
    """Time a function that returns an image, and score the image."""
    seconds, image = measure_best_time(reconstruct, repeat_count)
    return Timing(seconds, score_image(image))


def time_csimage(operator="multilevel", **options):
    """Time `recover`, including the construction of the operator."""
    measurements = cs_image.measure(CAMERA, RATIO, operator=operator)

    def recover_image():
        without_operators = cs_image.Measurements(measurements.values, measurements.spec)
        return cs_image.recover(without_operators, **options).image

    return time_reconstruction(recover_image, repeat_count=10)


def time_with_oracle_stopping(run_baseline, settings, max_iter, target_psnr=np.inf):
    """Time a baseline with its fastest setting, stopped by an oracle that knows the reference.

    It stops at `target_psnr` or, if no setting reaches that, at the best PSNR of any setting.
    """

    def trace_psnr(setting):
        psnrs = []
        run_baseline(*setting, max_iter, lambda x: psnrs.append(score_image(x)))
        return np.array(psnrs)

    traces = {setting: trace_psnr(setting) for setting in settings}
    best_psnr = max(trace.max() for trace in traces.values())
    min_psnr = min(target_psnr, best_psnr) - PSNR_TOLERANCE_DB
    candidates = []
    for setting, trace in traces.items():
        if trace.max() >= min_psnr:
            iteration_count = int(np.argmax(trace >= min_psnr)) + 1
            candidates.append(partial(run_baseline, *setting, iteration_count))
    fastest = min(candidates, key=lambda candidate: measure_best_time(candidate, repeat_count=1)[0])
    return time_reconstruction(fastest)


@cache
def time_pylops_fista(dtype=np.float32):
    reconstruct = partial(baselines.run_pylops_fista, 8 / 255, FISTA_ITERATION_COUNT, dtype=dtype)
    return time_reconstruction(reconstruct, repeat_count=3)


def time_spgl1():
    """Time spgl1 with the fewest iterations that reach its best PSNR. It has no callback."""
    settings = product((0.002, 0.008), (40, 80, 160))  # The relative residual and the iterations.
    psnrs = {setting: score_image(baselines.run_spgl1_bpdn(*setting)) for setting in settings}
    min_psnr = max(psnrs.values()) - PSNR_TOLERANCE_DB
    candidates = [setting for setting, psnr in psnrs.items() if psnr > min_psnr]
    fastest = min(candidates, key=lambda setting: setting[1])
    return time_reconstruction(partial(baselines.run_spgl1_bpdn, *fastest), repeat_count=3)


def benchmark_equal_psnr():
    """Recover the same measurements to the same PSNR with each package."""
    measurements = cs_image.measure(CAMERA, RATIO)
    tv = time_reconstruction(lambda: cs_image.recover(measurements, "tv").image, repeat_count=20)
    step_sizes = np.array([0.5, 1, 2, 4]) / 255
    # The function, the grid of its hyperparameters, and its iteration limit.
    cases = {
        "PyProximal, primal-dual": (baselines.run_pyproximal_primal_dual, product(step_sizes), 60),
        "PyProximal, TV in ADMM": (baselines.run_pyproximal_admm, product((4, 8), step_sizes), 20),
        "deepinv, TV in FISTA": (
            baselines.run_deepinv_tv,
            product((1, 2, 4), (0.05, 0.2, 0.5), (0.002, 0.004, 0.008)),
            25,
        ),
    }
    rows = [("tv", tv.psnr_db, f"{tv.seconds:.3f}", "", "")]
    for name, (run_baseline, settings, max_iter) in cases.items():
        timing = time_with_oracle_stopping(run_baseline, settings, max_iter, tv.psnr_db)
        speedup = timing.seconds / tv.seconds
        target = format_min_target(speedup, 5, "×")
        rows.append((name, timing.psnr_db, f"{timing.seconds:.3f}", f"{speedup:.1f}×", target))
    print_table(["Method", "PSNR", "Seconds", "tv is faster by", "Target"], rows)


def benchmark_native_operators():
    """Run each package with the operators that its users would choose."""
    timings = {
        "PyLops FISTA": time_pylops_fista(),
        "PyLops FISTA, float64": time_pylops_fista(np.float64),
        "spgl1": time_spgl1(),
        "SigPy, L1 wavelets": time_with_oracle_stopping(
            baselines.run_sigpy_l1_wavelet, settings=[(0.002,), (0.006,)], max_iter=50
        ),
        "tv": time_csimage(solver="tv"),
        "mbcs": time_csimage(solver="mbcs"),
        "lowrank, fast": time_csimage(effort="fast"),
        "lowrank": time_csimage(),
        "lowrank, high": time_csimage(effort="high"),
        "fista, uniform": time_csimage(solver="fista", operator="uniform"),
        "mbcs, uniform": time_csimage(solver="mbcs", operator="uniform"),
        "mbcs, fourier": time_csimage(solver="mbcs", operator="fourier"),
    }
    target_speedups = {"mbcs": 60, "lowrank": 16}
    rows = []
    for name, timing in timings.items():
        speedup = timings["PyLops FISTA"].seconds / timing.seconds
        target = ""
        if name in target_speedups:
            target = format_min_target(speedup, target_speedups[name], "×")
        elif name == "lowrank, high":
            time_ratio = timing.seconds / timings["lowrank"].seconds
            target = f"{time_ratio:.1f}× lowrank's time, {format_max_target(time_ratio, 4, '×')}"
        rows.append((name, timing.psnr_db, f"{timing.seconds:.3f}", f"{speedup:.1f}×", target))
    print_table(["Method", "PSNR", "Seconds", "Speed over PyLops", "Target"], rows)


def time_fista_iteration():
    measurements = cs_image.measure(CAMERA, RATIO, operator="uniform")
    wavelet = cs_image.Wavelet(WAVELET, CAMERA.shape, WAVELET_LEVELS)
    op = create_synthesis_operator(measurements.operators[0], wavelet)
    solver = Fista(weight=4 / 255, tol=0, max_iter=FISTA_ITERATION_COUNT, working_sets=False)
    seconds, (result,) = measure_best_time(
        lambda: run(solver, [Problem(op, measurements.values, is_sparse=False)])
    )
    return seconds / result.iterations


def benchmark_components():
    # The name, the seconds of the other package, and the seconds of csimage.
    pylops_seconds = time_pylops_fista().seconds / FISTA_ITERATION_COUNT
    timings = [("One FISTA iteration, PyLops", pylops_seconds, time_fista_iteration())]
    for size in (512, 2048):
        plane = np.random.default_rng(0).random((size, size), np.float32)
        pywt_forward_seconds, subbands = measure_best_time(
            partial(pywt.wavedec2, plane, WAVELET, mode="periodization", level=WAVELET_LEVELS)
        )
        pywt_inverse_seconds, _ = measure_best_time(
            partial(pywt.waverec2, subbands, WAVELET, mode="periodization")
        )
        wavelet = cs_image.Wavelet(WAVELET, plane.shape, WAVELET_LEVELS)
        forward_seconds, _ = measure_best_time(partial(wavelet.forward, plane), repeat_count=20)
        inverse_seconds, _ = measure_best_time(partial(wavelet.inverse, plane), repeat_count=20)
        timings.append((f"{WAVELET} at {size}², PyWavelets", pywt_forward_seconds, forward_seconds))
        timings.append((f"Its inverse at {size}²", pywt_inverse_seconds, inverse_seconds))

    rows = []
    for name, baseline_seconds, seconds in timings:
        speedup = baseline_seconds / seconds
        target = format_min_target(speedup, 10, "×")
        rows.append((name, 1e3 * baseline_seconds, 1e3 * seconds, f"{speedup:.1f}×", target))
    print_table(["Work, and the peer", "Peer, ms", "csimage, ms", "Speed", "Target"], rows)


def benchmark_command():
    image_path = Path(__file__).parents[1] / "sample_images/astronaut.png"
    with TemporaryDirectory() as output_directory:
        arguments = ["reconstruct", image_path, "--solver", "mbcs", "-o", output_directory]
        command = [sys.executable, "-m", "cs_image", *arguments]
        run_command = partial(subprocess.run, command, check=True, capture_output=True)
        seconds, _ = measure_best_time(run_command, repeat_count=3)
    baseline_seconds = time_pylops_fista().seconds
    target = format_min_target(baseline_seconds / seconds, 1, "×")
    row = ("reconstruct, mbcs, 512² colour", seconds, baseline_seconds, target)
    print_table(["Whole command", "Seconds", "PyLops' solve alone", "Target"], [row])


def benchmark_bm3d():
    import bm3d

    measurements = cs_image.measure(CAMERA, RATIO)

    def denoise_image(image, sigma):
        return bm3d.bm3d(image, sigma)

    baseline = time_reconstruction(
        lambda: cs_image.recover(measurements, prior=denoise_image).image, repeat_count=1
    )
    lowrank = time_csimage()
    speedup = baseline.seconds / lowrank.seconds
    summary = [
        f"{speedup:.0f}×",
        format_min_target(speedup, 50, "×"),
        format_min_target(lowrank.psnr_db - baseline.psnr_db, 0, " dB better"),
    ]
    rows = [
        ("bm3d", baseline.psnr_db, baseline.seconds, ""),
        ("lowrank", lowrank.psnr_db, lowrank.seconds, ", ".join(summary)),
    ]
    print_table(["Prior, in the same loop", "PSNR", "Seconds", "Speed and targets"], rows)


SECTIONS = {
    "equal": benchmark_equal_psnr,
    "recover": benchmark_native_operators,
    "parts": benchmark_components,
    "command": benchmark_command,
    "bm3d": benchmark_bm3d,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS)
