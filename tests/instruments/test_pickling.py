"""Every instrument's result survives pickling and a process pool, with its lazy methods intact."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from cs_image import LiveRun, recover_kspace, recover_pixels, recover_readings
from cs_image.instruments.camera.recovery import CameraRecovery
from cs_image.pipeline.results import Magnitude
from support import mri
from support.camera import CROP, PHOTO, simulate_acquisition, simulate_readings
from support.inpainting import GRAY_IMAGE, SCRATCHES

# Each `prepare_*` function returns a picklable callable that computes the result.


def prepare_pairs_with_faults():
    patterns, readings, _ = simulate_acquisition("pairs")
    readings[100] = 0
    return partial(
        recover_readings, np.delete(readings, 700), patterns, flip="vertical", effort="fast"
    )


def prepare_singles_with_drift():
    patterns, readings, _ = simulate_acquisition("singles")
    drift = np.linspace(1, 1.05, readings.size)
    return partial(recover_readings, readings * drift, patterns, effort="fast")


def prepare_live_update():
    patterns, readings, _ = simulate_acquisition("4 steps")
    live = LiveRun(patterns)
    live.add(readings[:1500])
    return partial(live.add, readings[1500:1800])


def prepare_live_update_with_masks():
    masks = np.random.default_rng(0).integers(0, 2, (800, 32, 32))
    readings = simulate_readings(masks, CROP, noise_std=0.02)
    live = LiveRun(masks, solver="tv")
    live.add(readings[:650])
    return partial(live.add, readings[650:700])


def prepare_inpainting():
    return partial(recover_pixels, GRAY_IMAGE, SCRATCHES, effort="fast")


def prepare_multi_coil_scan():
    return partial(recover_kspace, mri.KSPACE, effort="fast")


def prepare_hermitian_scan():
    kspace = mri.compute_centered_fft(mri.MAGNITUDE) * mri.RANDOM_MASK
    return partial(recover_kspace, kspace, effort="fast")


CASES = [
    prepare_pairs_with_faults,
    prepare_singles_with_drift,
    prepare_live_update,
    prepare_live_update_with_masks,
    prepare_inpainting,
    prepare_multi_coil_scan,
    prepare_hermitian_scan,
]


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        yield pool


def copy_by_pickling(value):
    return pickle.loads(pickle.dumps(value))


def render_figure(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def assert_results_equal(actual, expected):
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(actual.image, expected.image)
    assert actual.estimated_psnr_db == expected.estimated_psnr_db
    assert expected.error_map() is not None
    np.testing.assert_array_equal(actual.error_map(), expected.error_map())
    np.testing.assert_array_equal(actual.back_projection(), expected.back_projection())
    np.testing.assert_array_equal(
        actual.side_by_side(error_map=True), expected.side_by_side(error_map=True)
    )
    if isinstance(expected, CameraRecovery):
        assert expected.estimated_psnr_db is not None
        assert actual.notes == expected.notes
        np.testing.assert_array_equal(
            render_figure(actual.diagnostics()), render_figure(expected.diagnostics())
        )


@pytest.mark.slow
@pytest.mark.parametrize("prepare_case", CASES)
def test_result_is_unchanged_by_pickling_and_by_a_process_pool(prepare_case, process_pool):
    compute_result = prepare_case()
    pool_result = process_pool.submit(compute_result).result()
    expected = compute_result()
    unevaluated_copy = copy_by_pickling(expected)

    assert_results_equal(pool_result, expected)
    assert_results_equal(unevaluated_copy, expected)
    assert_results_equal(copy_by_pickling(expected), expected)  # Now with its cached estimates.


@pytest.mark.slow
def test_result_fitted_to_a_reference_survives_pickling():
    expected = prepare_pairs_with_faults()().fit_to_reference(PHOTO[::-1])
    assert_results_equal(copy_by_pickling(expected), expected)


@pytest.mark.slow
def test_magnitude_of_a_scan_survives_pickling():
    result = prepare_multi_coil_scan()()
    expected = result.apply_transform(Magnitude())
    np.testing.assert_array_equal(expected.back_projection(), np.abs(result.back_projection()))
    assert_results_equal(copy_by_pickling(expected), expected)


def test_camera_result_does_not_retain_the_callback():
    patterns, readings, _ = simulate_acquisition("pairs", CROP)
    result = recover_readings(readings, patterns, solver="tv", callback=lambda progress: False)
    np.testing.assert_array_equal(copy_by_pickling(result).image, result.image)
