"""`csimage recover --kspace`, with the file formats of MRI software."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from cs_image import read_image, recover_kspace, score
from support.mri import FULL_KSPACE, KSPACE, LINE_MASK, MAGNITUDE, MAPS, SHAPE


def write_bart_files(stem, array):
    Path(f"{stem}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} 1\n# Creator")
    array.astype("<c8").T.tofile(f"{stem}.cfl")


@pytest.mark.slow
def test_all_file_formats_yield_the_same_image(csimage):
    expected = recover_kspace(KSPACE, effort="fast").image
    coils_last = np.moveaxis(KSPACE, 0, 2)
    np.save("complex.npy", KSPACE)
    np.save("torch.npy", np.stack([KSPACE.real, KSPACE.imag], axis=-1))
    savemat("matlab.mat", {"kspace": coils_last, "mask": LINE_MASK, "fov": [220, 190]})
    with h5py.File("fastmri.h5", "w") as file:
        file["kspace"] = np.array([0 * KSPACE, KSPACE, 0 * KSPACE])
        file["mask"] = LINE_MASK
        file["reconstruction_rss"] = np.ones((3, 32, 32))
    write_bart_files("xy", coils_last[:, :, None])
    write_bart_files("yz", coils_last[None])

    for name in ("complex.npy", "torch.npy", "matlab.mat", "fastmri.h5", "xy.cfl", "yz.cfl"):
        (record,) = csimage("recover", name, "--kspace", "--effort", "fast", "--json").records
        np.testing.assert_array_equal(np.load(record["reconstruction"]), expected, err_msg=name)
        assert read_image(record["preview"]).shape == SHAPE
        assert record["coils"] == 6

    csimage("recover", "fastmri.h5", "--kspace", "--slice", 3).assert_input_error("no slice 3")
    Path("xy.cfl").write_bytes(bytes(80))
    csimage("recover", "xy.cfl", "--kspace").assert_input_error("do not fit its header")


def test_command_reads_mask_and_maps_and_writes_magnitude(csimage):
    np.save("kspace.npy", FULL_KSPACE)
    np.save("mask.npy", LINE_MASK)
    np.save("maps.npy", MAPS)
    np.save("reference.npy", MAGNITUDE)
    inputs = ("kspace.npy", "--kspace", "--mask", "mask.npy", "--maps", "maps.npy")
    (record,) = csimage(
        "recover", *inputs, "--reference", "reference.npy", "-o", "out.png", "--json"
    ).records
    assert record["psnr_db"] > 35
    assert record["ratio"] == LINE_MASK.mean()
    assert score(MAGNITUDE / MAGNITUDE.max(), read_image("out.png")).psnr_db > 30
