"""Many channels that share one operator, as in a spectrometer."""

import numpy as np
import pytest
from scipy.io import savemat

import cs_image
from cs_image import Measurements, read_image, recover, sample
from support.cubes import (
    PORTRAIT,
    compute_psnr,
    create_cube,
    measure_line_profile,
    recover_separately,
)

PATTERNS = cs_image.PatternSet.plan((48, 48), ratio=0.3)
FRAMES = np.reshape(list(PATTERNS.frames()), (-1, 48 * 48))


@pytest.mark.parametrize("noise", [0, 3])
def test_subspace_reduces_noise_and_keeps_narrow_line(noise):
    cube = create_cube(300, line_height=0.3)
    readings = FRAMES @ cube.reshape(-1, 300)
    readings += np.random.default_rng(0).normal(0, noise, readings.shape)
    result = cs_image.recover_readings(readings, PATTERNS)
    single_channel = cs_image.recover_readings(readings[:, 200], PATTERNS).image
    joint_psnr = compute_psnr(cube[..., 200], result.image[..., 200])
    assert joint_psnr - compute_psnr(cube[..., 200], single_channel) > (1.5 if noise else -0.3)
    assert result.status == "converged"
    assert result.noise == pytest.approx(noise, rel=0.05, abs=0.01)
    assert np.allclose(measure_line_profile(result.image), [0, 0.3, 0], atol=0.06)


@pytest.mark.slow
def test_many_uncorrelated_channels_are_not_treated_as_noise():
    tiles = sample("camera")[:480, :480].reshape(5, 96, 5, 96)[:, ::3, :, ::3]
    cube = np.dstack([*tiles.swapaxes(1, 2).reshape(25, 32, 32), sample("text")[:32, :32]])
    op = cs_image.operator("hadamard", (32, 32), 0.4)
    measurements = Measurements.from_operator(op, op.linear() @ cube.reshape(-1, 26))
    separate_psnr = compute_psnr(cube, recover_separately(measurements))
    assert compute_psnr(cube, recover(measurements).image) > separate_psnr - 0.5


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["header", "units", "first column", "mat"])
def test_recover_command_preserves_wavelengths(csimage, layout):
    PATTERNS.save("patterns")
    cube = create_cube(30)
    readings = FRAMES @ cube.reshape(-1, 30)
    wavelengths = np.linspace(400.5, 690.5, 30)
    path = "run.mat" if layout == "mat" else "run.csv"
    if layout == "mat":
        savemat(path, {"spectra": readings, "lambda": wavelengths})
    elif layout == "units":
        header = ",".join(["frame", *(f"{wavelength} nm" for wavelength in wavelengths)])
        rows = np.c_[np.arange(len(readings)), readings]
        np.savetxt(path, rows, delimiter=",", header=header, comments="")
    else:
        table = np.vstack([wavelengths, readings])
        np.savetxt(path, table if layout == "header" else table.T, delimiter=",")

    (record,) = csimage("recover", path, "--patterns", "patterns", "--json").records
    assert compute_psnr(cube, read_image(record["reconstruction"])) > 27
    saved_wavelengths = np.loadtxt(record["wavelengths"], delimiter=",", skiprows=1)[:, 1]
    assert np.array_equal(saved_wavelengths, wavelengths)
    assert read_image(record["preview"]).shape == (48, 48, 3)


def test_increasing_spectra_are_not_read_as_index_column():
    cube = PORTRAIT[..., :1] * np.linspace(1, 2, 30)
    readings = FRAMES @ cube.reshape(-1, 30)
    assert cs_image.recover_readings(readings.T, PATTERNS, effort="fast").image.shape == cube.shape
