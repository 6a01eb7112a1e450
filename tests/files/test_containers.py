"""Readings, patterns and cubes in MAT and HDF5 files."""

import h5py
import numpy as np
import pytest
from scipy import io, sparse

from cs_image import InputError
from cs_image.files.pictures import read_picture
from cs_image.files.readings import read_patterns, read_readings

RNG = np.random.default_rng(0)
VALUES = RNG.standard_normal(12)
CUBE = RNG.random((24, 20, 5))
MATRIX = RNG.integers(0, 2, (12, 16)).astype(float)


def save_mat_v73(path, variables):
    """Write MATLAB's layout: reversed axes, complex numbers as records, sparse as groups."""

    def to_stored_layout(array):
        parts = [array.real.T, array.imag.T]
        return np.rec.fromarrays(parts, names="real,imag") if np.iscomplexobj(array) else array.T

    with h5py.File(path, "w", userblock_size=512) as file:
        file["#refs#/a"] = np.ones((3, 3))
        file["title"] = np.frombuffer(b"run 3", np.uint8).astype(np.uint16)
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
        for name, array in variables.items():
            if sparse.issparse(array):
                file[f"{name}/data"] = to_stored_layout(array.data)
                file[f"{name}/ir"] = array.indices.astype(np.uint64)
                file[f"{name}/jc"] = array.indptr.astype(np.uint64)
                file[name].attrs["MATLAB_sparse"] = np.uint64(array.shape[0])
            else:
                file[name] = to_stored_layout(np.atleast_2d(array))
            file[name].attrs["MATLAB_class"] = np.bytes_("double")


@pytest.fixture(params=[io.savemat, save_mat_v73], ids=["v5", "v7.3"])
def save_mat(request, tmp_path):
    def save_variables(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return save_variables


@pytest.mark.parametrize("factor", [1, 1 + 2j])
@pytest.mark.parametrize("array_type", [np.asarray, sparse.csc_array])
def test_readings_and_patterns_are_selected_from_one_file(save_mat, array_type, factor):
    path = save_mat(y=VALUES * factor, A=array_type(MATRIX * factor), gain=np.ones(1))
    assert (read_readings(path, contains_patterns=True).values[:, 0] == VALUES * factor).all()
    assert (read_patterns(path) == MATRIX * factor).all()


def test_complex_variable_counts_as_candidate(save_mat):
    with pytest.raises(InputError, match=r"--variable from: t \(1, 12\), y \(1, 12\)"):
        read_readings(save_mat(t=VALUES, y=VALUES * 1j))


def test_cube_is_read_as_image_or_pattern_stack(save_mat):
    path = save_mat(cube=CUBE, wavelengths=np.arange(5.0))
    assert (read_picture(path).pixels == CUBE.astype(np.float32)).all()
    assert (read_patterns(path)[3] == CUBE[..., 3]).all()
    with pytest.raises(InputError, match=r"several.*cube \(24, 20, 5\), mask \(12, 16\)"):
        read_picture(save_mat(cube=CUBE, mask=MATRIX))


def test_hdf5_groups_are_searched(tmp_path):
    with h5py.File(path := tmp_path / "a.H5", "w") as file:
        file["run/diode"], file["run/cube"], file["note"] = VALUES * 1j, CUBE, "text"
    assert (read_readings(path, variable="/run/diode").values[:, 0] == VALUES * 1j).all()
    assert (read_patterns(path) == CUBE).all()
    assert read_picture(path).pixels.shape == CUBE.shape


def test_size_is_checked_before_loading(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("huge", (10**6, 10**6), "f4", chunks=(64, 64))
    for read, cause in ((read_picture, "megapixels"), (read_patterns, "GB of memory")):
        with pytest.raises(InputError, match=cause):
            read(path)


def test_hdf5_references_to_other_files_are_not_followed(tmp_path):
    with h5py.File(other_path := tmp_path / "other.h5", "w") as file:
        file["y"] = VALUES
    layout = h5py.VirtualLayout((12,), float)
    layout[:] = h5py.VirtualSource(other_path, "y", (12,))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["link"], file["soft"] = h5py.ExternalLink(other_path, "y"), h5py.SoftLink("/link")
        file.create_dataset("raw", (12,), "u1", external=[(other_path, 0, 12)])
        file.create_virtual_dataset("virtual", layout)
    for name in ("link", "soft", "raw", "virtual"):
        with pytest.raises(InputError, match=r"stored in other files|choose with"):
            read_readings(path, variable=name)
