"""The sparse solvers on the wavelet coefficients of images."""

import numpy as np
import pytest

from cs_image import reconstruct, sample
from support.sparse import EXACT_RECOVERY_SOLVERS

PHOTO = sample("camera")[64:320:4, 128:384:4]
# On an image, mbcs is a plug-and-play solver.
WAVELET_SOLVERS = [name for name in EXACT_RECOVERY_SOLVERS if name != "mbcs"]


@pytest.mark.slow
@pytest.mark.parametrize("solver", WAVELET_SOLVERS)
def test_solver_converges_on_photograph(solver):
    result = reconstruct(PHOTO, ratio=0.4, operator="uniform", solver=solver)
    assert result.status == "converged"
    assert result.psnr_db > 18


@pytest.mark.parametrize("solver", WAVELET_SOLVERS)
@pytest.mark.parametrize("operator", ["uniform", "multilevel"])
def test_solver_recovers_sparsified_image(solver, operator):
    result = reconstruct(PHOTO, 0.4, solver, operator=operator, wavelet="haar", keep=0.05)
    assert result.rsnr_db > 60


@pytest.mark.slow
@pytest.mark.parametrize("solver", [*WAVELET_SOLVERS, "mbcs-paper"])
def test_solver_handles_full_sampling_and_degenerate_images(solver):
    fully_sampled = reconstruct(PHOTO[:29, :31], ratio=1.0, solver=solver)
    assert np.allclose(fully_sampled.image, PHOTO[:29, :31], atol=1e-5)
    for image in (PHOTO[:1, :1], PHOTO[:1, :17], np.zeros((8, 8)), np.full((40, 40), 0.5)):
        result = reconstruct(image, ratio=0.25, solver=solver)
        assert result.status != "diverged"
        assert result.image.shape == image.shape
        assert np.isfinite(result.image).all()


@pytest.mark.slow
@pytest.mark.parametrize("solver", [*WAVELET_SOLVERS, "mbcs-paper"])
def test_result_is_invariant_to_image_scale(solver):
    rsnrs = [reconstruct(scale * PHOTO, solver=solver).rsnr_db for scale in (1e-3, 1, 65535)]
    assert np.ptp(rsnrs) < 0.1
