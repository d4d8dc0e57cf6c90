"""A Hessian, or a game's Jacobian, from a user's file."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.files.arrays import MAX_SPARSE_UNKNOWNS, is_array_file, read_array
from ctrl_momentum.files.cells import looks_numeric
from ctrl_momentum.files.opening import ending, read_text, reading
from ctrl_momentum.files.tables import read_table
from ctrl_momentum.problems.game import Game
from ctrl_momentum.problems.quadratic import Quadratic

MAX_DENSE_UNKNOWNS = 16_000
_ENTRY = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
_ODD_LINE = re.compile(rf"^(?![ \t]*+(?:{_ENTRY}(?:[ \t]++|$)){{0,3}}$).+", re.M)


def read_hessian(path: str | os.PathLike[str], decimal: str | None = None) -> Quadratic:
    """The quadratic whose Hessian is in a .npy, .npz, .mat, Matrix Market, CSV, TSV, xlsx or Parquet file.

    A single row or column is the diagonal.
    """
    with reading(path) as file:
        matrix, notes = _read_matrix(file, decimal)
        is_vector = isinstance(matrix, np.ndarray) and matrix.ndim == 2 and 1 in matrix.shape
        problem = Quadratic(matrix.ravel() if is_vector else matrix)
    problem.notes = tuple(notes)
    return problem


def read_jacobian(path: str | os.PathLike[str], decimal: str | None = None) -> Game:
    """The game whose square Jacobian is in a file of any kind that `read_hessian` takes."""
    with reading(path) as file:
        matrix, notes = _read_matrix(file, decimal)
        problem = Game(matrix)
    problem.notes = tuple(notes)
    return problem


def _read_matrix(file: Path, decimal: str | None) -> tuple[Any, list[str]]:
    if ending(file) in (".mtx", ".mm"):
        return _read_matrix_market(read_text(file)), []
    if is_array_file(file):
        return read_array(file)
    matrix, notes = _read_cells(file, decimal)
    count = matrix.shape[1]
    if matrix.shape == (count + 1, count) and count > 1 and (matrix[0] == np.arange(count)).all():
        return matrix[1:], [*notes, "Took the first row, which counts from 0, as the header."]
    return matrix, notes


def _read_cells(file: Path, decimal: str | None) -> tuple[Array, list[str]]:
    """The numbers in a table, and notes on what was passed over."""
    table = read_table(file, decimal)
    texts = [name for name in table.names if not looks_numeric(name) and name != "(column 1)"]
    filled = len(table.names) - (table.names[0] == "(column 1)")
    if table.has_header and 0 < len(texts) < filled and not table.is_index(0):
        raise InputError(f"its first row holds both numbers and {texts[0][:40]!r}; make it all names or all numbers")
    if table.has_header and len(table.names) == 1:
        table.notes.append(f"Took {table.names[0][:40]!r} as the header.")
    labelled = len(table.names) > 1 and (table.is_index(0) or table.numbers(0) is None)
    columns = []
    for i in range(labelled, len(table.names)):
        values = table.numbers(i)
        if values is None or np.isnan(values).any():
            line = table.cells.index[0 if values is None else np.isnan(values).argmax()]
            raise InputError(f"line {line}, column {table.names[i]!r} holds no number; fill in every cell")
        columns.append(values)
    return np.array(columns).T, table.notes + ["Took the first column as the rows' labels."] * labelled


def _read_matrix_market(text: str) -> Any:
    import scipy.io

    content = _plain_entries(text).encode()
    rows, columns, entries, form, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    limit = MAX_SPARSE_UNKNOWNS if form == "coordinate" or 1 in (rows, columns) else MAX_DENSE_UNKNOWNS
    if max(rows, columns) > limit or entries > MAX_DENSE_UNKNOWNS**2:
        raise InputError(f"it is {rows:,} by {columns:,} with {entries:,} entries; the limit is {limit:,} unknowns")
    if field not in ("real", "double", "integer"):
        raise InputError(f"its entries are of the type {field!r}; they must be real numbers")
    matrix = scipy.io.mmread(io.BytesIO(content.replace(b" integer ", b" real ", 1)), spmatrix=False)
    if form == "coordinate" and symmetry == "symmetric":
        # SciPy appends the mirror images to the entries as written, and would add an entry to its own mirror image.
        row, column = (index[:entries].astype(np.int64) for index in matrix.coords)
        if np.isin((row * rows + column)[row < column], (column * rows + row)[row > column]).any():
            raise InputError("it is marked symmetric but lists both triangles; mark it general, or keep one")
    return matrix


def _plain_entries(text: str) -> str:
    """The text with Fortran's exponents as E. Any other odd entry is refused: SciPy would read its first digits."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    head = re.match(r"\s*((?:[ \t]*(?:%.*)?\n)*)", text)
    assert head is not None
    body = text[head.end() :].replace("D", "e").replace("d", "e")
    if odd := _ODD_LINE.search(body):
        line = text.count("\n", 0, head.end()) + body.count("\n", 0, odd.start()) + 1
        written = text[head.end() :][odd.start() : odd.end()]
        raise InputError(f"line {line} is not plain numbers, with a point as the decimal mark: {written[:40]!r}")
    return head[1] + body
