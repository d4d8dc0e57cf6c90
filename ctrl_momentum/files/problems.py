"""Problems from users' files: a table of data, or a Hessian."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.files.layout import looks_numeric
from ctrl_momentum.files.tables import Table, listed, read_table, reading
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.regression import LeastSquares, LogisticRegression, Regression

LOSSES = {"least-squares": LeastSquares, "logistic": LogisticRegression}
MAX_SPARSE_UNKNOWNS = 20_000_000
MAX_DENSE_UNKNOWNS = 16_000


def read_data(
    path: str | os.PathLike[str],
    target: str,
    loss: str | None = None,
    l2: float = 0.0,
    standardize: bool = False,
    intercept: bool = False,
    decimal: str | None = None,
) -> Regression:
    """A regression on a CSV, TSV or xlsx file. Its `notes` list every row and column that was left out.

    Parameters
    ----------
    target
        The column to predict. Every other column of numbers is a feature.
    loss
        "least-squares" or "logistic". By default, least squares for numbers and logistic for text labels.
    standardize
        Give each feature mean 0 and variance 1.
    decimal
        The decimal mark, for a file whose numbers leave it open.
    """
    if loss is not None:
        one_of("loss", loss, LOSSES)
    with reading(path) as file:
        table = read_table(file, decimal)
        notes, column = table.notes, table.find(target)
        y, loss = _target(table, column, loss)
        features = _features(table, column)
        names, X = list(features), np.array(list(features.values())).T
        X, y = _complete_rows(table, X, y, [*names, column])
        constant = X.max(axis=0) == X.min(axis=0)
        if constant.any():
            rule = "Left out, since it cannot be standardised" if standardize else "Kept"
            notes.append(f"{rule}: the constant column {listed(table.names[i] for i in np.compress(constant, names))}.")
        if standardize:
            if constant.all():
                raise InputError("every feature is constant, so none can be standardised")
            X, names = X[:, ~constant], list(np.compress(~constant, names))
            X -= X.mean(axis=0)
            X /= X.std(axis=0)
        if loss == "logistic" and len(labels := np.unique(y)) != 2:
            raise InputError(
                f"column {table.names[column]!r} has {len(labels)} distinct values ({listed(labels.tolist(), 4)}), "
                "but the logistic loss needs two"
            )
    problem = LOSSES[loss](np.column_stack([X, np.ones(len(X))]) if intercept else X, y, l2)
    problem.feature_names = (*(table.names[i] for i in names), *["intercept"] * intercept)
    problem.notes = tuple(notes)
    return problem


def _target(table: Table, column: int, loss: str | None) -> tuple[Array, str]:
    """The target with NaN where it is missing, and the loss that fits it."""
    numbers = table.numbers(column)
    if numbers is not None:
        return numbers, loss or "least-squares"
    codes, labels = table.words(column).str.casefold().factorize(sort=True)
    if loss == "least-squares" or len(labels) != 2:
        raise InputError(
            f"column {table.names[column]!r} holds text ({listed(labels, 4)}); least squares needs numbers, and "
            "the logistic loss exactly two labels"
        )
    table.notes.append(f"Used the logistic loss, with {labels[1]!r} as 1 and {labels[0]!r} as 0.")
    return np.where(codes < 0, np.nan, codes), "logistic"


def _features(table: Table, target: int) -> dict[int, Array]:
    features: dict[int, Array] = {}
    left_out: dict[str, list[str]] = {"index": [], "text": [], "empty": []}
    for i, name in enumerate(table.names):
        if i == target:
            continue
        if table.is_index(i):
            left_out["index"].append(name)
        elif (values := table.numbers(i)) is None:
            left_out["text"].append(name)
        elif np.isnan(values).all():
            left_out["empty"].append(name)
        else:
            features[i] = values
    table.notes.extend(f"Left out the {kind} column {listed(names, 20)}." for kind, names in left_out.items() if names)
    if not features:
        raise InputError(f"it has no column of numbers besides {table.names[target]!r} to use as a feature")
    return features


def _complete_rows(table: Table, X: Array, y: Array, columns: list[int]) -> tuple[Array, Array]:
    gaps = np.column_stack([np.isnan(X), np.isnan(y)])
    broken = gaps.any(axis=1)
    if not broken.any():
        return X, y
    worst = [columns[i] for i in np.argsort(-gaps.sum(axis=0), kind="stable") if gaps[:, i].any()]
    where = f"in {listed(table.names[i] for i in worst)} (line {listed(table.cells.index[broken])})"
    if 2 * broken.sum() > len(y):
        raise InputError(f"{broken.sum():,} of {len(y):,} rows have missing values, {where}; fill or remove them")
    table.notes.append(f"Left out {broken.sum():,} of {len(y):,} rows for missing values, {where}.")
    return X[~broken], y[~broken]


def read_hessian(path: str | os.PathLike[str], decimal: str | None = None) -> Quadratic:
    """The quadratic whose Hessian is in a .npy, Matrix Market, CSV, TSV or xlsx file.

    A single row or column is the diagonal.
    """
    with reading(path) as file:
        notes: list[str] = []
        if file.name.lower().endswith((".mtx", ".mtx.gz", ".mm")):
            matrix = _read_matrix_market(file)
        else:
            matrix, notes = read_array(file, decimal)
            count = matrix.shape[-1] if matrix.ndim == 2 else 0
            if matrix.shape == (count + 1, count) and count > 1 and (matrix[0] == np.arange(count)).all():
                matrix, notes = matrix[1:], [*notes, "Took the first row, which counts from 0, as the header."]
        is_vector = isinstance(matrix, np.ndarray) and matrix.ndim == 2 and 1 in matrix.shape
        problem = Quadratic(matrix.ravel() if is_vector else matrix)
    problem.notes = tuple(notes)
    return problem


def read_array(file: Path, decimal: str | None) -> tuple[Array, list[str]]:
    """The numbers in a .npy file or a table, and notes on what was passed over. Call it inside `reading`."""
    if file.suffix.lower() == ".npy":
        with file.open("rb") as stream:
            np.lib.format.read_magic(stream)
        # Mapping the file refuses pickled objects, and a header that claims more data than there is.
        array = np.load(file, mmap_mode="r", allow_pickle=False)
        if array.dtype.kind not in "fiu":
            raise InputError(f"it holds {array.dtype} values; save real numbers")
        return np.array(array), []
    table = read_table(file, decimal)
    texts = [name for name in table.names if not looks_numeric(name) and name != "(column 1)"]
    if (
        table.has_header
        and 0 < len(texts) < len(table.names) - (table.names[0] == "(column 1)")
        and not table.is_index(0)
    ):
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


def _read_matrix_market(file: Path) -> Any:
    import scipy.io

    rows, columns, entries, form, *_ = scipy.io.mminfo(file)
    limit = MAX_SPARSE_UNKNOWNS if form == "coordinate" or 1 in (rows, columns) else MAX_DENSE_UNKNOWNS
    if max(rows, columns) > limit or entries > MAX_DENSE_UNKNOWNS**2:
        raise InputError(f"it is {rows:,} by {columns:,} with {entries:,} entries; the limit is {limit:,} unknowns")
    return scipy.io.mmread(file, spmatrix=False)
