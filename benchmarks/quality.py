"""Reconstruction quality against its targets. DATA contains set11/, kodak/ and blocks/."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import skimage.data
from common import (
    STANDARD_RATIOS,
    compute_psnr,
    create_synthetic_images,
    format_max_target,
    format_min_target,
    load_camera_256,
    load_images,
    load_set11_256,
    print_table,
    run_sections,
)
from scipy.io import loadmat
from skimage.transform import downscale_local_mean

import cs_image
from cs_image.catalog import SEEDED, SOLVERS
from cs_image.denoisers.meridian import LocalMeridian
from cs_image.estimation.holdout import SubbandHoldout
from cs_image.solvers.pnp.schedule import SigmaScheduler

# Images of scikit-image that were not used to tune any constant.
UNSEEN_IMAGE_NAMES = [
    "brick",
    "cell",
    "coins",
    "gravel",
    "moon",
    "page",
    "immunohistochemistry",
    "rocket",
]
# The noise levels that the oracle tries, as multiples of the true standard deviation.
ORACLE_NOISE_SCALES = (0, 0.5, 0.7, 1, 1.4, 2)


def compute_mean_psnr(images, **options):
    return np.mean([cs_image.reconstruct(image, **options).psnr_db for image in images])


def load_downscaled_set11(data_directory, size):
    return [downscale_local_mean(image, 256 // size) for image in load_set11_256(data_directory)]


def benchmark_lowrank(data_directory):
    set11 = load_images(data_directory / "set11")
    target_psnrs_by_effort = {
        "fast": {0.25: 35.3},
        "normal": {0.01: 21.62, 0.04: 27.38, 0.1: 32.14, 0.25: 37.13, 0.5: 42.27},
    }
    rows = []
    for effort, target_psnrs in target_psnrs_by_effort.items():
        psnrs = {
            ratio: compute_mean_psnr(set11, ratio=ratio, effort=effort) for ratio in STANDARD_RATIOS
        }
        targets = [format_min_target(psnrs[ratio], psnr) for ratio, psnr in target_psnrs.items()]
        rows.append((effort, *psnrs.values(), ", ".join(targets)))
    print_table(["Set11, effort", *map(str, STANDARD_RATIOS), "Targets"], rows)


def benchmark_color(data_directory):
    kodak = load_images(data_directory / "kodak")
    ycc_psnr = compute_mean_psnr(kodak)
    rows = [
        ("ycc", ycc_psnr, format_min_target(ycc_psnr, 41.4)),
        ("rgb", compute_mean_psnr(kodak, color="rgb"), ""),
    ]
    print_table(["Kodak at 0.25, colour", "PSNR", "Target"], rows)


def benchmark_mbcs(data_directory):
    set11 = load_images(data_directory / "set11")
    default_psnr = compute_mean_psnr(set11, solver="mbcs")
    uniform_psnr = compute_mean_psnr(set11, solver="mbcs", operator="uniform")
    fista_psnr = compute_mean_psnr(set11, solver="fista", operator="uniform")
    gain = uniform_psnr - fista_psnr
    rows = [
        ("mbcs", default_psnr, format_min_target(default_psnr, 33.5)),
        ("mbcs, uniform", uniform_psnr, ""),
        ("fista, uniform", fista_psnr, ""),
        ("their difference", gain, format_min_target(gain, 4.1)),
    ]
    for operator in ("multilevel", "uniform"):
        results = (
            cs_image.reconstruct(image, solver="mbcs", operator=operator, wavelet="haar", keep=0.05)
            for image in set11
        )
        min_rsnr = min(result.rsnr_db for result in results)
        name = f"5% of Haar kept, {operator}: worst R-SNR"
        rows.append((name, min_rsnr, format_min_target(min_rsnr, 60)))
    print_table(["Set11 at 0.25", "dB", "Target"], rows)


def benchmark_mbcs_ablation(data_directory):
    """Add the differences between `mbcs-paper` and `mbcs` one at a time."""
    evaluate = partial(compute_mean_psnr, load_set11_256(data_directory), operator="uniform")
    rows = [("as printed (`mbcs-paper`)", evaluate(solver="mbcs-paper"))]
    # keep=1 leaves the image unchanged, but selects the denoiser for sparse images.
    rows.append(("+ λ falls, and a stays above the noise", evaluate(solver="mbcs", keep=1)))
    without_cycle_spinning = partial(LocalMeridian, use_cycle_spinning=False)
    with patch("cs_image.solvers.pnp.methods.LocalMeridian", without_cycle_spinning):
        rows.append(("+ a and δ from 3×3 neighbours", evaluate(solver="mbcs")))
    rows.append(("+ a new shift at every pass (`mbcs`)", evaluate(solver="mbcs")))
    print_table(["MBCS", "PSNR"], rows)


def benchmark_solvers(data_directory):
    image = load_camera_256()
    rows = []
    for solver in SOLVERS:
        try:
            cs_image.reconstruct(image, solver=solver, max_iter=2)  # Also compiles the kernels.
        except cs_image.InputError:
            rows.append((solver, "refuses this size", "", "", ""))
            continue
        result = cs_image.reconstruct(image, solver=solver)
        uniform_psnr = cs_image.reconstruct(image, solver=solver, operator="uniform").psnr_db
        rows.append((solver, result.psnr_db, f"{result.seconds:.3f}", result.status, uniform_psnr))
    print_table(["Solver", "PSNR", "Seconds", "Status", "PSNR with uniform"], rows)


def benchmark_operators(data_directory):
    images = load_set11_256(data_directory)
    rows = []
    for operator in SEEDED:
        if operator == "gaussian":  # Its dense matrix is too large for these images.
            continue
        psnr = compute_mean_psnr(images, operator=operator)
        target = format_min_target(psnr, 37.2) if operator == "hadamard" else ""
        rows.append((operator, psnr, target))
    for order in ("zig-zag", "cake-cutting"):
        psnr = compute_mean_psnr(images, operator="hadamard", order=order)
        rows.append((f"hadamard, {order}", psnr, ""))
    print_table(["Nine 256² pictures at 0.25", "PSNR", "Target"], rows)


def benchmark_noise(data_directory):
    images = load_set11_256(data_directory)
    # The solver, the noise in 8-bit levels, and the target PSNR.
    cases = [("lowrank", 0, None), ("lowrank", 5, 35.1), ("lowrank", 15, 31.0)]
    cases += [(solver, sigma, None) for solver in ("mbcs", "tv", "fista") for sigma in (5, 15)]
    rows = []
    for solver, sigma, target_psnr in cases:
        evaluate = partial(compute_mean_psnr, images, solver=solver, noise=sigma / 255)
        known_psnr = evaluate()
        unknown_psnr = evaluate(known_noise=False)
        targets = []
        if target_psnr is not None:
            targets.append(format_min_target(known_psnr, target_psnr))
            targets.append(format_max_target(known_psnr - unknown_psnr, 0.5, " dB apart"))
        rows.append((solver, sigma, known_psnr, unknown_psnr, ", ".join(targets)))
    print_table(["Solver", "σ of 255", "Known", "Unknown", "Targets"], rows)


def recover_without_holdout(measurements):
    """Recover with the σ schedule of a normal run, but with all rows from the first iteration."""
    original_update = SigmaScheduler.update
    original_init = SubbandHoldout.__init__
    recorded_errors = []

    def record_update(scheduler, error):
        recorded_errors.append(error)
        original_update(scheduler, error)

    def replay_update(scheduler, _):
        original_update(scheduler, recorded_errors.pop(0))

    def init_with_all_rows(holdout, op):
        original_init(holdout, op)
        if holdout.row_mask is not None:
            holdout.row_mask = np.ones_like(holdout.row_mask)

    # Solve the planes sequentially, so that both runs make their updates in the same order.
    with patch("cs_image.solvers.base._MAX_CONCURRENT_SIZE", 0):
        with patch.object(SigmaScheduler, "update", record_update):
            cs_image.recover(measurements)
        with (
            patch.object(SigmaScheduler, "update", replay_update),
            patch.object(SubbandHoldout, "__init__", init_with_all_rows),
        ):
            return cs_image.recover(replace(measurements)).image


def benchmark_psnr_estimate(data_directory):
    images = load_images(data_directory / "set11") + load_images(data_directory / "kodak")
    rows = []
    for ratio in (0.1, 0.25, 0.5):
        estimate_errors = []
        holdout_losses = []
        for seed, image in enumerate(images):
            measurements = cs_image.measure(image, ratio, seed=seed)
            result = cs_image.recover(measurements)
            psnr = compute_psnr(result.image, image)
            estimate_errors.append((result.estimated_psnr_db or np.inf) - psnr)
            holdout_losses.append(compute_psnr(recover_without_holdout(measurements), image) - psnr)
        accurate_percent = 100 * np.mean(np.abs(estimate_errors) <= 1)
        mean_loss = np.mean(holdout_losses)
        targets = [
            format_min_target(accurate_percent, 90, "%"),
            format_max_target(mean_loss, 0.05, " dB"),
        ]
        cells = (f"{accurate_percent:.0f}%", np.median(estimate_errors), f"{mean_loss:.3f}")
        rows.append((ratio, *cells, ", ".join(targets)))
    print_table(["Ratio", "Within 1 dB", "Median miss", "Cost, dB", "Targets"], rows)


def benchmark_synthetic_images(data_directory):
    rows = []
    for name, image in create_synthetic_images().items():
        result = cs_image.reconstruct(image)
        uniform_rsnr = cs_image.reconstruct(image, operator="uniform").rsnr_db
        scores = (result.rsnr_db, result.psnr_db, result.estimated_psnr_db or "none")
        rows.append((name, *scores, result.iterations, uniform_rsnr))
    print_table(["Scene", "R-SNR", "PSNR", "Estimated", "Steps", "R-SNR with uniform"], rows)


def benchmark_unseen_images(data_directory):
    solvers = ("fista", "tv", "mbcs", "lowrank")
    rows = []
    for name in UNSEEN_IMAGE_NAMES:
        image = getattr(skimage.data, name)()
        psnrs = [cs_image.reconstruct(image, solver=solver).psnr_db for solver in solvers]
        rows.append((name, *psnrs))
    print_table(["At 0.25", *solvers], rows)


def benchmark_block_sampling(data_directory):
    """Run the standard block-based protocol, with the published matrices."""
    set11 = load_images(data_directory / "set11")
    paths = [data_directory / f"blocks/phi_0_{percent}_1089.mat" for percent in (10, 25)]
    matrices = [loadmat(path)["phi"] for path in paths]
    # The options, and the target PSNR for each matrix.
    cases = {
        "mbcs": ({"solver": "mbcs"}, ()),
        "lowrank": ({}, (29.0, 34.3)),
        "lowrank, with the noise unstated": ({"known_noise": False}, (29.0, 34.3)),
        "lowrank, high": ({"effort": "high"}, (29.42, 34.75)),
    }
    rows = []
    for name, (options, target_psnrs) in cases.items():
        psnrs = [
            compute_mean_psnr(set11, operator="block", matrix=matrix, **options)
            for matrix in matrices
        ]
        targets = map(format_min_target, psnrs, target_psnrs, strict=False)
        rows.append((name, *psnrs, ", ".join(targets)))
    print_table(["Set11, 33×33 blocks", "0.10", "0.25", "Targets"], rows)


def score_dense_matrix(A, images):
    """Return the mean PSNR and the mean seconds of recovering `images` from their products."""
    runs = []
    for image in images:
        measurements = cs_image.Measurements.from_operator(A, A @ image.ravel(), image.shape)
        result = cs_image.recover(measurements)
        runs.append((compute_psnr(result.image, image), result.seconds))
    return np.mean(runs, axis=0)


def benchmark_dense_matrices(data_directory):
    images = load_downscaled_set11(data_directory, 64)
    uniform_psnr = compute_mean_psnr(images, operator="uniform")
    rng = np.random.default_rng(0)
    matrices = {
        "Gaussian": rng.standard_normal((1024, 4096)),
        "0 and 1": rng.integers(0, 2, (1024, 4096)),
    }
    rows = [("`uniform`", "", uniform_psnr, "", "", "")]
    for name, matrix in matrices.items():
        psnrs = {}
        seconds = {}
        for scale in (1e-6, 1, 1e6):
            psnrs[scale], seconds[scale] = score_dense_matrix(scale * matrix, images)
        target = format_max_target(uniform_psnr - min(psnrs.values()), 1, " dB lower")
        rows.append((name, *psnrs.values(), seconds[1], target))
    print_table(["64², 1024 rows", "× 10⁻⁶", "× 1", "× 10⁶", "Seconds", "Target"], rows)


def compute_noise_estimation_loss(image, op, add_noise):
    """Return the PSNR with the best stated noise level minus the PSNR with none stated."""
    clean = op.forward(image)
    y = add_noise(clean)

    def score_recovery(noise_std):
        measurements = cs_image.Measurements.from_operator(op, y, noise=noise_std)
        return compute_psnr(cs_image.recover(measurements).image, image)

    candidates = {scale * np.std(y - clean) for scale in ORACLE_NOISE_SCALES}
    return max(map(score_recovery, candidates)) - score_recovery(None)


def benchmark_noise_estimation(data_directory):
    images = load_downscaled_set11(data_directory, 128)
    rng = np.random.default_rng(0)
    operators = {
        "Gaussian blocks": cs_image.Patterns(rng.standard_normal((256, 32, 32)), (128, 128)),
        "0/1 blocks": cs_image.Patterns(rng.integers(0, 2, (64, 16, 16)), (128, 128)),
    }

    def add_gaussian_noise(noise_std, y):
        return y + rng.normal(0, noise_std, y.size)

    def add_shot_noise(photon_count, y):
        return rng.poisson(y * photon_count / y.mean()) * y.mean() / photon_count

    # A row of the Gaussian operator has a norm of about 32.
    cases = [
        ("Gaussian blocks", "none", partial(add_gaussian_noise, 0)),
        ("Gaussian blocks", "Gaussian, 5/255 a pixel", partial(add_gaussian_noise, 32 * 5 / 255)),
        ("Gaussian blocks", "Gaussian, 15/255 a pixel", partial(add_gaussian_noise, 32 * 15 / 255)),
        ("0/1 blocks", "none", partial(add_gaussian_noise, 0)),
        ("0/1 blocks", "10⁵ photons a reading", partial(add_shot_noise, 1e5)),
        ("0/1 blocks", "10⁴ photons a reading", partial(add_shot_noise, 1e4)),
    ]
    rows = []
    for operator_name, noise_name, add_noise in cases:
        op = operators[operator_name]
        loss = np.mean([compute_noise_estimation_loss(image, op, add_noise) for image in images])
        max_loss = 0.1 if noise_name == "none" else 0.3
        rows.append((operator_name, noise_name, loss, format_max_target(loss, max_loss)))
    print_table(["128² at 0.25", "Noise", "Cost, dB", "Target"], rows)


SECTIONS = {
    "lowrank": benchmark_lowrank,
    "colour": benchmark_color,
    "mbcs": benchmark_mbcs,
    "departures": benchmark_mbcs_ablation,
    "solvers": benchmark_solvers,
    "operators": benchmark_operators,
    "noise": benchmark_noise,
    "estimate": benchmark_psnr_estimate,
    "scenes": benchmark_synthetic_images,
    "unseen": benchmark_unseen_images,
    "blocks": benchmark_block_sampling,
    "matrices": benchmark_dense_matrices,
    "unstated": benchmark_noise_estimation,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS, needs_data=True)
