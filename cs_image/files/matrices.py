"""Read the sensing matrix of the block operator."""

from pathlib import Path

from cs_image._util.arrays import Array
from cs_image.errors import InputError
from cs_image.files.containers import ARRAY_SUFFIXES, open_variable, translate_read_errors
from cs_image.files.output import StrPath


def read_matrix(path: StrPath) -> Array:
    """Read an NPY file, or the variable ``phi`` or the only matrix of a MAT, NPZ or HDF5 file."""
    path = Path(path)
    with translate_read_errors(path):
        if path.suffix.lower() not in ARRAY_SUFFIXES:
            raise InputError(f"a matrix must be saved as one of {', '.join(ARRAY_SUFFIXES)}")
        with open_variable(
            path,
            None,
            selection_hint="it contains several arrays; name the matrix phi, or save it alone",
            is_candidate=lambda shape: len(shape) == 2,
            default_names=["phi"],
        ) as variable:
            return variable.load(())
