"""D-AMP: approximate message passing with a user-supplied denoiser."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_tv_chambolle

from cs_image import InputError, Measurements, measure, reconstruct, recover, sample
from cs_image.solvers.pnp.amp import denoise_with_divergence
from support.state_evolution import compute_max_deviation_db, predict_mses

PHOTO = sample("camera")[64:328, 128:392].reshape(66, 4, 66, 4).mean(axis=(1, 3))


def denoise_tv(image, sigma):
    return denoise_tv_chambolle(image, weight=sigma, eps=0, max_num_iter=15)


@pytest.mark.slow
def test_mse_follows_state_evolution():
    reference = PHOTO[:64, :64] - PHOTO.mean()
    A = np.random.default_rng(0).standard_normal((1200, reference.size), np.float32)
    measurements = Measurements.from_operator(A, A @ reference.ravel(), reference.shape, noise=0)
    mses = []

    def record_mse(progress):
        mses.append(np.mean((progress.picture() - reference) ** 2))

    recover(measurements, "amp", prior=denoise_tv, max_iter=8, callback=record_mse)
    ratio = 1200 / reference.size
    expected = predict_mses(reference, denoise_tv, ratio=ratio, noise_std=0, iteration_count=8)
    assert compute_max_deviation_db(np.array(mses), expected) < 0.8


def test_divergence_estimate_matches_trace_of_linear_denoiser():
    def blur_image(image, sigma):
        return gaussian_filter(image, 0.7, mode="wrap")

    impulse = np.eye(1, 128**2).reshape(128, 128)
    trace = 128**2 * blur_image(impulse, 0)[0, 0]
    rng = np.random.default_rng(0)
    noisy = rng.random((128, 128), np.float32)
    _, divergence = denoise_with_divergence(blur_image, noisy, 0.1, rng)
    assert divergence == pytest.approx(trace, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["uniform", "block", "multilevel"])
def test_denoiser_outperforms_soft_threshold(operator):
    amp = reconstruct(PHOTO, 0.3, "amp", operator=operator)
    denoising_amp = reconstruct(PHOTO, 0.3, "amp", operator=operator, prior=denoise_tv)
    assert amp.status == "converged"
    assert denoising_amp.status == "converged"
    assert denoising_amp.psnr_db > amp.psnr_db + 1.5
    assert amp.psnr_db > reconstruct(PHOTO, 0.3, "fista", operator=operator).psnr_db - 0.5


@pytest.mark.parametrize("prior", [None, denoise_tv])
def test_undamped_iteration_diverges_on_default_operator(prior):
    result = reconstruct(PHOTO, 0.1, "amp", prior=prior, damping=False)
    assert result.status == "diverged"
    assert np.isfinite(result.image).all()
    assert result.estimated_psnr_db is None


@pytest.mark.parametrize(
    "prior",
    [lambda image, sigma: image * np.nan, lambda image, sigma: 0 * image + 0.5],
    ids=["nan", "constant"],
)
def test_degenerate_denoiser_does_not_converge(prior):
    result = reconstruct(PHOTO, solver="amp", operator="uniform", prior=prior)
    assert result.status in ("diverged", "stalled")
    assert np.isfinite(result.image).all()


@pytest.mark.slow
def test_denoiser_receives_planes_in_image_units():
    image = sample("chelsea")[100:164:2, 150:214:2] - 0.5
    unscaled = reconstruct(image, 0.4, "amp", operator="uniform", prior=denoise_tv)
    scaled = reconstruct(1e12 * image, 0.4, "amp", operator="uniform", prior=denoise_tv)
    assert unscaled.rsnr_db > 10
    assert scaled.rsnr_db == pytest.approx(unscaled.rsnr_db, abs=0.05)


@pytest.mark.slow
def test_command_line_loads_denoiser_from_module(csimage, monkeypatch, tmp_path):
    np.save("photo.npy", PHOTO)
    source = "from skimage.restoration import denoise_tv_chambolle\n" + inspect.getsource(
        denoise_tv
    )
    Path("amp_denoisers.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    command = "reconstruct photo.npy --json --solver amp --operator uniform --set"
    (record,) = csimage(*command.split(), "prior=amp_denoisers:denoise_tv").records
    expected = reconstruct(PHOTO, solver="amp", operator="uniform", prior=denoise_tv)
    assert record["psnr_db"] == pytest.approx(expected.psnr_db)
    assert expected.estimated_psnr_db == pytest.approx(expected.psnr_db, abs=2)
    csimage(*command.split(), "prior=bm3d").assert_input_error("prior is 'bm3d'", "file.py:name")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "fista", "prior": denoise_tv}, "prior requires solver=None or solver='amp'"),
        ({"solver": "amp", "prior": 3}, "prior must be a function"),
        ({"solver": "amp", "prior": denoise_tv, "alpha": 1}, "amp with a prior has no option"),
        ({"solver": "amp", "prior": denoise_tv, "damping": "no"}, "true or false"),
        ({"solver": "amp", "alpha": 0}, "above 0"),
    ],
)
def test_invalid_option_error_names_cause(options, message):
    with pytest.raises(InputError, match=message):
        recover(measure(PHOTO), **options)
