"""The one array in a NumPy or MATLAB file. Call these inside `reading`."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files.opening import MAX_BYTES
from ctrl_momentum.files.table import listed

MAX_SPARSE_UNKNOWNS = 20_000_000
# The names under which SciPy's `save_npz` stores a sparse matrix of any layout.
_SPARSE_PARTS = {"format", "shape", "data"}
_MATLAB_NUMBERS = ("double", "single", "sparse", "int", "uint")


def is_array_file(file: Path) -> bool:
    return file.suffix.lower() in _READERS


def read_array(file: Path) -> tuple[Any, list[str]]:
    """Real numbers as an array or a sparse matrix, and a note if the file holds more than that."""
    array, notes = _READERS[file.suffix.lower()](file)
    if array.dtype.kind not in "fiu":
        raise InputError(f"it holds {array.dtype} values; save real numbers")
    if isinstance(array, np.ndarray):
        return np.array(array), notes
    if max(array.shape) > MAX_SPARSE_UNKNOWNS:
        raise InputError(f"it has shape {array.shape}; the limit is {MAX_SPARSE_UNKNOWNS:,} unknowns")
    if hasattr(array, "check_format"):
        # SciPy trusts the stored indices, and would read outside the matrix.
        array.check_format(full_check=True)
    return array.tocsr(), notes


def read_dense_array(file: Path) -> tuple[Array, list[str]]:
    array, notes = read_array(file)
    if not isinstance(array, np.ndarray):
        raise InputError("it holds a sparse matrix; save a dense array, with a row for each step")
    return array, notes


def _read_npy(file: Path) -> tuple[Any, list[str]]:
    with file.open("rb") as stream:
        np.lib.format.read_magic(stream)
    # Mapping the file refuses pickled objects, and a header that claims more data than there is.
    return np.load(file, mmap_mode="r", allow_pickle=False), []


def _read_npz(file: Path) -> tuple[Any, list[str]]:
    from scipy.sparse import load_npz

    with zipfile.ZipFile(file) as archive:
        _require_room(sum(member.file_size for member in archive.infolist()))
    try:
        with np.load(file, allow_pickle=False) as archive:
            if set(archive) >= _SPARSE_PARTS:
                return load_npz(file), []
            arrays = {name: np.asarray(array) for name, array in archive.items()}
    except (KeyError, NotImplementedError, MemoryError) as error:
        raise InputError(f"it is no readable .npz file ({error}); save the array again") from None
    sizes = {name: array.size for name, array in arrays.items() if array.dtype.kind in "fiuc"}
    name, notes = _only_array(sizes, len(arrays))
    return arrays[name], notes


def _read_mat(file: Path) -> tuple[Any, list[str]]:
    from scipy.io import loadmat, matlab, whosmat

    try:
        variables = whosmat(file, appendmat=False)
        sizes = {
            name: np.prod(shape, dtype=float) for name, shape, kind in variables if kind.startswith(_MATLAB_NUMBERS)
        }
        name, notes = _only_array(sizes, len(variables))
        if (name, "sparse") not in ((other, kind) for other, _, kind in variables):
            _require_room(8 * sizes[name])
        array = loadmat(file, appendmat=False, variable_names=[name], spmatrix=False)[name]
    except InputError:
        raise
    except (matlab.MatReadError, NotImplementedError, ValueError, TypeError, IndexError):
        raise InputError("it is not in MATLAB's formats 4 to 7; write it with save(file, 'H', '-v7')") from None
    # MATLAB gives a vector two axes.
    return array.ravel() if isinstance(array, np.ndarray) and array.size == max(array.shape) else array, notes


def _require_room(size: float) -> None:
    if size > MAX_BYTES:
        raise InputError("it unpacks to over 2 GiB, which is the limit")


def _only_array(sizes: Mapping[str, float], variables: int) -> tuple[str, list[str]]:
    """Of the variables that hold numbers, the one that is more than a single number; and a note if there are others."""
    names = [name for name, size in sizes.items() if size > 1] or list(sizes)
    if len(names) != 1:
        held = f"the arrays {listed(names)}" if names else "no array of numbers, unless inside a struct or a cell"
        raise InputError(f"it holds {held}; save the one to read in a file of its own")
    return names[0], [f"Read the array {listed(names)} of {variables} variables."] * (variables > 1)


_READERS = {".npy": _read_npy, ".npz": _read_npz, ".mat": _read_mat}
