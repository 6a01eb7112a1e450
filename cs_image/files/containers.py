"""Select one array in an NPY, NPZ, MAT or HDF5 file, and check its size before loading it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from cs_image._util.arrays import Array
from cs_image._util.limits import check_memory
from cs_image.errors import InputError

if TYPE_CHECKING:
    import h5py
    from scipy.sparse import csc_array

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
ARRAY_SUFFIXES = (".npy", ".npz", ".mat", *HDF5_SUFFIXES)
_WAVELENGTH_NAMES = ("wavelengths", "wavelength", "wl", "lambda", "wavenumbers", "wavenumber")
_MAT_HEADER_BYTES = 128
_MAX_CAUSE_LENGTH = 120  # Characters of a library's error message that are quoted.

type Shape = tuple[int, ...]
type ShapePredicate = Callable[[Shape], bool]
type Index = int | tuple[()]
"""An index along the first axis, or ``()`` for the whole array."""


class Variable(NamedTuple):
    """An array in a container file, which is not read until `load` is called."""

    name: str
    shape: Shape
    load: Callable[[Index], Array]


def read_array(
    path: Path,
    variable_name: str | None,
    *,
    selection_hint: str,
    is_candidate: ShapePredicate | None = None,
    check_shape: Callable[[Shape], None] | None = None,
) -> Array:
    """Load the array that `open_variable` selects, after passing its shape to `check_shape`."""
    with open_variable(
        path, variable_name, selection_hint=selection_hint, is_candidate=is_candidate
    ) as variable:
        if check_shape is not None:
            check_shape(variable.shape)
        return variable.load(())


@contextmanager
def open_variable(
    path: Path,
    variable_name: str | None,
    *,
    selection_hint: str,
    is_candidate: ShapePredicate | None = None,
    default_names: Sequence[str] = (),
) -> Iterator[Variable]:
    """Open a container file and select one of its arrays. Scalars are ignored.

    Parameters
    ----------
    path : Path
        The container file.
    variable_name : str or None
        The array to select. If None, select the first match of `default_names`, else the only
        array, else the only one whose shape satisfies `is_candidate`.
    selection_hint : str
        The start of the error message if the selection is ambiguous; the arrays are appended.
    is_candidate : callable, optional
        Whether an array of a given shape is eligible.
    default_names : sequence of str, optional
        Conventional lower-case names, in order of preference.

    Yields
    ------
    Variable
        Its `load` checks the available memory first.
    """
    with ExitStack() as stack:
        variables = {
            variable.name: variable
            for variable in _list_variables(path, stack)
            if math.prod(variable.shape) > 1
        }
        if not variables:
            raise InputError("it contains no numeric array; save one, outside any struct or cell")
        if variable_name:
            names = [variable_name.lstrip("/")]
        else:
            names = _find_default_names(list(variables), default_names)
        if len(names) > 1 and is_candidate is not None:
            names = [name for name in names if is_candidate(variables[name].shape)]
        if len(names) != 1 or names[0] not in variables:
            listing = ", ".join(f"{name} {variable.shape}" for name, variable in variables.items())
            raise InputError(f"{selection_hint}: {listing}")
        selected = variables[names[0]]
        yield selected._replace(load=partial(_load_within_memory, selected))


def read_wavelengths(path: Path, channel_count: int) -> Array | None:
    """Return the array of `channel_count` elements that has a wavelength name, if there is one."""
    with ExitStack() as stack:
        for name, shape, load in _list_variables(path, stack):
            if name.lower() in _WAVELENGTH_NAMES and math.prod(shape) == channel_count:
                return load(()).real.ravel().astype(float)
    return None


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Re-raise any error from the block as a one-line `InputError` that names `path`."""
    try:
        yield
    except MemoryError:
        raise InputError(f"cannot read {path}: its declared size exceeds the memory") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the name") from None
    except Exception as error:  # Each format's library has its own exception types.
        cause = str(error).partition("\n")[0][:_MAX_CAUSE_LENGTH]
        raise InputError(
            f"cannot read {path}: it is damaged or contains no plain numeric data ({cause});"
            " save it again"
        ) from None


def _find_default_names(names: list[str], default_names: Sequence[str]) -> list[str]:
    """Return the first match of `default_names`, or else all names but those of wavelengths."""
    for default_name in default_names:
        for name in names:
            if name.lower() == default_name:
                return [name]
    return [name for name in names if name.lower() not in _WAVELENGTH_NAMES] or names


def _load_within_memory(variable: Variable, index: Index) -> Array:
    element_count = math.prod(variable.shape if index == () else variable.shape[1:])
    check_memory(8 * element_count, f"its array of shape {variable.shape}", "save a smaller one")
    return variable.load(index)


def _list_variables(path: Path, stack: ExitStack) -> list[Variable]:
    """List the numeric arrays. They can be loaded until `stack` is closed."""
    file = stack.enter_context(path.open("rb"))
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return _list_numpy_variables(path, file)

    import h5py

    if suffix in HDF5_SUFFIXES or h5py.is_hdf5(path):  # MAT 7.3 is HDF5.
        return _list_hdf5_variables(stack.enter_context(h5py.File(file)))
    return _list_mat_variables(path, file)


def _list_numpy_variables(path: Path, file: BinaryIO) -> list[Variable]:
    check_memory(2 * path.stat().st_size, "it", "save a smaller array")
    loaded = np.load(file, allow_pickle=False)
    arrays = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    return [
        Variable(name, array.shape, array.__getitem__)
        for name, array in arrays.items()
        if array.dtype.kind in "buifc"
    ]


def _list_mat_variables(path: Path, file: BinaryIO) -> list[Variable]:
    from scipy.io import whosmat

    if b"\0" not in file.read(_MAT_HEADER_BYTES):
        raise InputError("it is text, not binary MAT; save it in Octave or MATLAB with save -v7")
    return [
        Variable(name, shape, partial(_load_mat_array, path, name, matlab_class))
        for name, shape, matlab_class in whosmat(path)
        if matlab_class in ("double", "single", "logical", "sparse") or "int" in matlab_class
    ]


def _load_mat_array(path: Path, name: str, matlab_class: str, index: Index) -> Array:
    from scipy import io, sparse

    array = io.loadmat(path, variable_names=[name], spmatrix=False)[name]
    if sparse.issparse(array):
        array = _to_dense(array.tocsc())
    array = array[index]
    if np.iscomplexobj(array) or matlab_class == "sparse":
        return array
    # MATLAB stores integer-valued doubles as integers. SciPy's mat_dtype option would restore
    # the class too, but it discards imaginary parts.
    return array.astype(bool if matlab_class == "logical" else matlab_class, copy=False)


def _list_hdf5_variables(file: h5py.File) -> list[Variable]:
    # Unlike indexing, visititems does not follow links to other files.
    nodes: dict[str, h5py.HLObject] = {}
    file.visititems(nodes.__setitem__)

    variables = []
    for name, node in nodes.items():
        matlab_class = _get_matlab_class(node)
        is_internal = name.startswith("#") or "MATLAB_sparse" in node.parent.attrs
        if is_internal or matlab_class == b"char" or "MATLAB_empty" in node.attrs:
            continue
        if "MATLAB_sparse" in node.attrs and f"{name}/data" in nodes:
            csc_datasets = [nodes[f"{name}/{member}"] for member in ("data", "ir", "jc")]
            column_count = len(csc_datasets[2]) - 1
            shape = (int(node.attrs["MATLAB_sparse"]), column_count)
            variables.append(Variable(name, shape, partial(_load_hdf5_sparse, csc_datasets, shape)))
        elif getattr(node, "shape", None) and node.dtype.kind in "buifcV":
            shape = node.shape[::-1] if matlab_class else node.shape
            variables.append(Variable(name, shape, partial(_load_hdf5_dataset, node)))
    return variables


def _get_matlab_class(node: h5py.HLObject) -> bytes:
    """Return the MATLAB class of an HDF5 node, or ``b""`` if MATLAB did not write it."""
    return np.bytes_(node.attrs.get("MATLAB_class", b""))


def _load_hdf5_dataset(dataset: h5py.Dataset, index: Index = ()) -> Array:
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{dataset.name} is stored in other files; save its data in this file")
    # MATLAB stores the axes in reverse order.
    matlab_class = _get_matlab_class(dataset)
    array = dataset[..., index] if matlab_class and index != () else dataset[index]
    if fields := array.dtype.names:
        if [field[0].lower() for field in fields] != ["r", "i"]:
            raise InputError(
                f"{dataset.name} is a compound dataset with the fields {fields};"
                " save one field as an array"
            )
        array = array[fields[0]] + 1j * array[fields[1]]
    if matlab_class == b"logical":
        array = array.astype(bool)
    return array.T if matlab_class else array


def _load_hdf5_sparse(csc_datasets: list[h5py.Dataset], shape: Shape, index: Index) -> Array:
    from scipy import sparse

    data, indices, indptr = (_load_hdf5_dataset(dataset).ravel() for dataset in csc_datasets)
    return _to_dense(sparse.csc_array((data, indices, indptr), shape))[index]


def _to_dense(matrix: csc_array) -> Array:
    matrix.check_format()  # A corrupt index would cause an out-of-bounds write.
    return matrix.toarray()
