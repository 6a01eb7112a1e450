"""The stored format: fixtures of earlier releases, round trips, and invalid files."""

import hashlib
import io
import json
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from cs_image import (
    InputError,
    Measurements,
    measure,
    read_image,
    reconstruct,
    recover,
    sample,
    score,
    write_picture,
)
from cs_image.catalog import SEEDED
from support import reference

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL_RGB = sample("chelsea")[80:116, 150:190]
LARGE_RGB = sample("chelsea")[80:155, 150:250]
GRAY = sample("camera")[100:132, 200:232]
SIGNED = (sample("camera")[::8, ::8] * 4000 - 1000).astype(np.int16)
UINT8 = np.rint(255 * gaussian_filter(GRAY, 3)).astype(np.uint8)
V1_BYTES = (FIXTURES / "v1-multilevel.npz").read_bytes()
V3_BYTES = (FIXTURES / "v3-adaptive-32.npz").read_bytes()

# Files written by a release. They are never regenerated: every later release must recover them.
VERSION_1_CASES = {
    **{name: (SMALL_RGB, 0.4, {"operator": name, "seed": 7}) for name in SEEDED if name != "block"},
    "multilevel-tiles": (sample("camera")[200:240], 0.1, {"seed": 7}),
    "hadamard-cake-cutting": (GRAY, 0.5, {"operator": "hadamard", "order": "cake-cutting"}),
    "sparse": (GRAY, 0.5, {"wavelet": "haar", "keep": 0.1}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", VERSION_1_CASES)
def test_version_1_fixtures_are_recovered(name):
    image, ratio, options = VERSION_1_CASES[name]
    stored = Measurements.load(FIXTURES / f"v1-{name}.npz")
    np.testing.assert_allclose(measure(image, ratio, **options).values, stored.values, atol=1e-4)
    assert score(image, recover(stored).image).psnr_db > 24


def test_version_2_fixture_keeps_rounding_and_peak():
    stored = Measurements.load(FIXTURES / "v2-signed-rounded.npz")
    measured = measure(SIGNED, 0.75, seed=7, bits=8)
    np.testing.assert_allclose(measured.values, stored.values, rtol=0.05, atol=10)
    assert stored.spec.rounding == pytest.approx(measured.spec.rounding, rel=0.01)
    result = recover(stored)
    assert result.peak == 4095
    assert result.estimated_psnr_db == pytest.approx(score(SIGNED, result.image).psnr_db, abs=3)


def test_version_3_fixture_matches_reference_operator():
    with np.load(FIXTURES / "v3-adaptive.npz") as file:
        spec, choice_stream, values = (
            json.loads(file["spec"].item()),
            file["choices"],
            file["values"],
        )
    planes = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]]) @ LARGE_RGB.mT
    streams = np.split(choice_stream, np.cumsum(spec["choice_bytes"])[:-1])
    expected = [
        reference.measure_adaptive(planes[:, k], spec["block"], streams[k], spec["tiers"][k], 7 + k)
        for k in range(3)
    ]
    np.testing.assert_allclose(values, np.concatenate(expected), atol=1e-4)
    stored = Measurements.load(FIXTURES / "v3-adaptive.npz")
    np.testing.assert_allclose(stored.apply_operators(LARGE_RGB), values, atol=1e-4)
    assert stored.probes.size and stored.count == round(0.2 * LARGE_RGB.size)
    assert score(LARGE_RGB, recover(stored).image).psnr_db > 30


@pytest.mark.parametrize("block, ratio", [(32, 0.04), (64, 0.005)])
def test_version_3_fixtures_with_larger_blocks_match_reference_operator(block, ratio):
    stored = Measurements.load(FIXTURES / f"v3-adaptive-{block}.npz")
    (op,) = stored.operators
    strip = sample("camera")[150:300]
    expected = reference.measure_adaptive(
        strip, block, op.assignment.to_bytes(), op.assignment.counts, 7
    )
    np.testing.assert_allclose(stored.values, expected, atol=1e-4)
    np.testing.assert_allclose(stored.apply_operators(strip), expected, atol=1e-4)
    assert stored.ratio == pytest.approx(ratio, rel=0.01)


def test_version_5_fixture_matches_reference_operator_and_is_quantized():
    stored = Measurements.load(FIXTURES / "v5-quantized.npz")
    expected = reference.measure_multilevel(UINT8 / 255, stored.count, 7)
    np.testing.assert_allclose(stored.values, expected, atol=1e-4)
    assert stored.spec.quantization_step == 1 / 255
    assert score(UINT8, recover(stored).image).psnr_db > 50


@pytest.mark.parametrize(
    "options",
    [{}, {"operator": "adaptive"}, {"operator": "block", "matrix": np.eye(16)[::2]}, {"bits": 8}],
)
def test_version_5_round_trips_with_contents_of_earlier_versions(tmp_path, options):
    measured = measure(UINT8, **options)
    measured.save(tmp_path / "m.npz")
    loaded = Measurements.load(tmp_path / "m.npz")
    assert loaded.spec == measured.spec and loaded.spec.is_quantized
    np.testing.assert_array_equal(loaded.apply_operators(GRAY), measured.apply_operators(GRAY))


@pytest.mark.slow
def test_saved_file_stops_at_bit_depth_only_for_integer_image(tmp_path):
    integers = np.rint(255 * gaussian_filter(sample("camera")[::4, ::4], 4)).astype(np.uint8)
    iteration_counts = []
    for image in (integers, integers / np.float32(255)):
        expected = reconstruct(image, 0.9)
        expected.measurements.save(tmp_path / "m.npz", force=True)
        result = recover(Measurements.load(tmp_path / "m.npz"))
        np.testing.assert_array_equal(result.image, expected.image)
        iteration_counts.append(result.iterations)
    assert iteration_counts[0] < iteration_counts[1]


def test_lowest_sufficient_version_is_written(tmp_path):
    def get_written_version(*arguments, **options):
        measure(*arguments, **options).save(tmp_path / "m.npz", force=True)
        with np.load(tmp_path / "m.npz") as file:
            return json.loads(file["spec"].item())["version"]

    assert [
        get_written_version(GRAY, noise=0.01),
        get_written_version(GRAY, bits=8),
        get_written_version(SIGNED),
        get_written_version(UINT8),
        get_written_version(UINT8, keep=0.1),
    ] == [1, 2, 2, 5, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"color": "rgb", "noise": 0.02},
        {"keep": 0.1},
        {"operator": "adaptive", "bits": 10},
        {"operator": "hadamard", "order": range(1440)},
    ],
)
def test_saved_file_recovers_same_image_as_reconstruct(tmp_path, options):
    measure(SMALL_RGB, 0.3, seed=np.int64(3), **options).save(tmp_path / "m")
    image = recover(Measurements.load(tmp_path / "m")).image
    np.testing.assert_array_equal(image, reconstruct(SMALL_RGB, 0.3, seed=3, **options).image)


@pytest.mark.slow
def test_recover_in_another_process_needs_no_original(csimage):
    write_picture("cat.png", sample("chelsea")[:200, :200], depth=16)
    (reconstructed,) = csimage("reconstruct", "cat.png", "--json").records
    csimage("measure", "cat.png", "-o", "m.npz")
    (scored,) = csimage("recover", "m.npz", "--reference", "cat.png", "--json").records
    assert scored["psnr_db"] == reconstructed["psnr_db"] and Path(scored["comparison"]).exists()
    Path("cat.png").unlink()
    (record,) = csimage("recover", "m.npz", "-o", "out.png", "--json", in_subprocess=True).records
    np.testing.assert_array_equal(
        read_image("out.png"), read_image(reconstructed["reconstruction"])
    )
    assert record["estimated_psnr_db"] == pytest.approx(reconstructed["psnr_db"], abs=1)


def test_small_file_reports_no_psnr_estimate(csimage):
    measure(GRAY[:10, :10]).save("m.npz")
    assert csimage("recover", "m.npz", "--json").records[0]["estimated_psnr_db"] is None
    assert "no estimate" in csimage("recover", "m.npz").stdout


@pytest.mark.slow
def test_estimate_has_caveat_only_if_noise_is_estimated(csimage):
    measure(sample("camera")[::2, ::2], known_noise=False).save("unknown.npz")
    measure(sample("camera")[::2, ::2]).save("known.npz")

    def has_caveat(*arguments):
        return "may be off" in csimage("recover", *arguments, "--solver", "tv").stdout

    assert has_caveat("unknown.npz") and has_caveat("known.npz", "--noise", "auto")
    assert not has_caveat("known.npz") and not has_caveat("unknown.npz", "--noise", "0")


def test_measure_replaces_file_only_with_force(csimage):
    write_picture("cat.png", SMALL_RGB)
    Path("m.npz").write_bytes(b"existing data")
    csimage("measure", "cat.png", "-o", "m.npz").assert_input_error("exists", "--force")
    csimage("measure", "cat.png", "-o", "cat.png", "--force").assert_input_error(
        "overwrite the input"
    )
    assert Path("m.npz").read_bytes() == b"existing data"
    assert csimage("measure", "cat.png", "-o", "m.npz", "--force").exit_code == 0
    assert Measurements.load("m.npz").spec.shape == SMALL_RGB.shape


def rewrite_archive(update_checksum=True, gain=1, source=V1_BYTES, **changes):
    """Return a valid file with changed fields or arrays, written as the specification says."""
    with np.load(io.BytesIO(source)) as file:
        names = [name for name in ("values", "probes", "choices") if name in file]
        arrays = {name: changes.pop(name, file[name]) for name in names}
        text = json.dumps(json.loads(file["spec"].item()) | changes).encode()
        arrays["values"] = arrays["values"] * np.float32(gain)
        digest = file["sha256"]
    if update_checksum:
        digest = np.bytes_(hashlib.sha256(b"".join([text, *arrays.values()])).hexdigest())
    buffer = io.BytesIO()
    np.savez_compressed(buffer, spec=np.bytes_(text), **arrays, sha256=digest)
    return buffer.getvalue()


def replace_choices(stream):
    choices = np.frombuffer(stream, np.uint8)
    return rewrite_archive(source=V3_BYTES, choices=choices, choice_bytes=[len(stream)])


def create_pickled_archive():
    buffer = io.BytesIO()
    np.savez(buffer, spec=np.array([{"a": 1}], object), values=np.zeros(3))
    return buffer.getvalue()


def create_oversized_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(V1_BYTES)) as source, zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("spec.npy", source.read("spec.npy"))
        with archive.open("values.npy", "w") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (10**9,)}
            np.lib.format.write_array_header_1_0(member, header)
    return buffer.getvalue()


def test_file_written_from_the_specification_is_recovered(tmp_path):
    (tmp_path / "m.npz").write_bytes(rewrite_archive(gain=0.5))
    assert score(SMALL_RGB / 2, recover(Measurements.load(tmp_path / "m.npz")).image).psnr_db > 30


INVALID_FILES = {
    "empty": (b"", "truncated"),
    "truncated": (V1_BYTES[:-40], "truncated"),
    "values": (rewrite_archive(update_checksum=False, gain=2), "altered"),
    "seed": (rewrite_archive(update_checksum=False, seed=8), "altered"),
    "newer": (rewrite_archive(version=6), "upgrade"),
    "pickle": (create_pickled_archive(), "not a measurement file"),
    "size": (rewrite_archive(shape=[10**6, 10**6, 3]), "limit"),
    "channels": (rewrite_archive(shape=[10**4, 10**4, 10**4]), "memory"),
    "counts": (rewrite_archive(counts=[10**9] * 3), "count"),
    "header": (create_oversized_archive(), "larger"),
    "nan": (rewrite_archive(gain=np.nan), "NaN"),
    "no choices": (rewrite_archive(operator="adaptive"), "choices"),
    "other choices": (replace_choices(zlib.compress(bytes(150 * 512))), "choices"),
    "oversized choices": (replace_choices(zlib.compress(bytes(10**8))), "choices"),
    "no stream": (replace_choices(b"choices"), "damaged"),
    "probes": (
        rewrite_archive(update_checksum=False, source=V3_BYTES, probes=np.ones(3, "<f4")),
        "altered",
    ),
    "block": (rewrite_archive(source=V3_BYTES, block=10**9), "block"),
    "operator": (rewrite_archive(operator="custom"), "unknown operator"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_raises_one_line_error_before_allocating(csimage, case):
    content, cause = INVALID_FILES[case]
    Path("m.npz").write_bytes(content)
    csimage("recover", "m.npz").assert_input_error("m.npz", cause)
    assert not Path("results").exists()
    tracemalloc.start()
    with pytest.raises(InputError):
        Measurements.load("m.npz")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10**7


@given(st.integers(0, len(V1_BYTES) - 1), st.integers(1, 255))
def test_changed_byte_is_rejected_or_harmless(tmp_path_factory, offset, xor_mask):
    path = tmp_path_factory.getbasetemp() / "changed.npz"
    path.write_bytes(
        V1_BYTES[:offset] + bytes([V1_BYTES[offset] ^ xor_mask]) + V1_BYTES[offset + 1 :]
    )
    original = Measurements.load(FIXTURES / "v1-multilevel.npz")
    try:
        loaded = Measurements.load(path)
    except InputError:
        return
    assert loaded.spec == original.spec and np.array_equal(loaded.values, original.values)


SCALARS = st.none() | st.booleans() | st.integers(-2, 50) | st.floats(-2, 2) | st.text(max_size=3)
FIELDS = """shape color counts operator seed order wavelet levels sparse noise black white depth
rounding peak quantized block tiers choice_bytes"""


@pytest.mark.slow
@given(st.sampled_from(FIELDS.split()), SCALARS | st.lists(SCALARS, max_size=3), st.booleans())
def test_arbitrary_field_value_is_rejected_or_recovers(tmp_path_factory, field, value, is_adaptive):
    path = tmp_path_factory.getbasetemp() / "field.npz"
    path.write_bytes(
        rewrite_archive(source=V3_BYTES if is_adaptive else V1_BYTES, **{field: value})
    )
    try:
        image = recover(Measurements.load(path), "tv", max_iter=2).image
    except InputError:
        return
    assert np.isfinite(image).all()
