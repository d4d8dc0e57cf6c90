"""A regression or a classification from a user's file of data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, one_of
from ctrl_momentum.files.features import features_of, levels_of
from ctrl_momentum.files.libsvm import is_libsvm, read_libsvm
from ctrl_momentum.files.opening import ending, read_text, reading
from ctrl_momentum.files.summaries import without_totals
from ctrl_momentum.files.table import MOST_NAMED, Table, fold, listed, stretches
from ctrl_momentum.files.tables import BINARY_ENDINGS, read_table, table_in
from ctrl_momentum.problems.classification import MAX_CLASSES, LogisticRegression, SoftmaxRegression
from ctrl_momentum.problems.regression import LeastSquares, MeanSquaredError, Regression, dense

_KINDS: list[type[Regression]] = [LeastSquares, MeanSquaredError, LogisticRegression, SoftmaxRegression]
LOSSES = {kind.loss_name: kind for kind in _KINDS}
# Sparse data is made dense up to this many cells (160 MB), or if half of it is filled anyway: that is faster.
_MOST_DENSIFIED = 20_000_000
# A target with this few whole values may be class numbers, which is worth a note.
_FEW_VALUES = 20


@dataclass
class _Data:
    """`labels` is set where the target is text, and `y` then holds each row's place among them."""

    X: Any
    y: Array
    names: list[str]
    target: str
    labels: list[str] | None
    notes: list[str]


def read_data(
    path: str | os.PathLike[str],
    target: str | None = None,
    loss: str | None = None,
    l2: float = 0.0,
    standardize: bool = False,
    intercept: bool = False,
    decimal: str | None = None,
    drop: str | Sequence[str] = (),
    *,
    regression_loss: str = "least-squares",
) -> Regression:
    """A linear model of a CSV, TSV, xlsx, Parquet or LIBSVM file. Its `notes` name every row and column that was
    left out or encoded.

    Parameters
    ----------
    target
        The column to predict; a LIBSVM file needs none. Every other column of numbers, or of text with few levels,
        gives features.
    loss
        "least-squares" (half the mean squared error), "mse", "logistic" or "softmax". By default, logistic for a
        target with two values, softmax for text with more, and otherwise `regression_loss`.
    standardize
        Give each feature mean 0 and variance 1.
    decimal
        The decimal mark, for a file whose numbers leave it open.
    drop
        Columns to leave out. Commas may separate several names in one string.
    """
    one_of("regression_loss", regression_loss, ("least-squares", "mse"))
    if loss is not None:
        one_of("loss", loss, LOSSES)
    with reading(path) as file:
        data = _read(file, target, decimal, [drop] if isinstance(drop, str) else list(map(str, drop)))
        kind = _loss_for(data, loss, regression_loss)
        _treat_constants(data, standardize)
        if standardize:
            _standardise(data)
        problem = kind(_with_ones(data.X) if intercept else data.X, data.y, l2)
    problem.feature_names = (*data.names, *["intercept"] * intercept)
    problem.notes, problem.standardized, problem.intercept = tuple(data.notes), standardize, intercept
    return problem


def _read(file: Path, target: str | None, decimal: str | None, drop: list[str]) -> _Data:
    def is_target(name: str) -> bool:
        return target is not None and fold(name) == fold(str(target))

    if ending(file) in (*BINARY_ENDINGS, ".json"):
        table = read_table(file, decimal, is_target)
    elif is_libsvm(text := read_text(file)):
        return _from_libsvm(text, target, drop)
    else:
        table = table_in(text, decimal, is_target)
    if target is None:
        raise InputError(f"name the column to predict with --target; choose from {listed(table.names, 12)}")
    return _from_table(without_totals(table), table.find(target), drop)


def _each_name(drop: list[str], known: list[str]) -> list[str]:
    folded = set(map(fold, known))
    return [name.strip() for given in drop for name in ([given] if fold(given) in folded else given.split(",")) if name]


def _from_table(table: Table, target: int, drop: list[str]) -> _Data:
    dropped = {table.find(name) for name in _each_name(drop, table.names)}
    if target in dropped:
        raise InputError(f"{table.names[target]!r} is both the target and dropped; take it out of --drop")
    y, labels = table.numbers(target), None
    if y is None:
        places, labels = levels_of(table, target)
        y = np.where(places < 0, np.nan, places)
    names, sources, columns = zip(*features_of(table, target, dropped), strict=True)
    X, y = _complete_rows(table, np.array(columns).T, y, [*sources, target])
    return _Data(X, y, list(names), f"column {table.names[target]!r}", labels, table.notes)


def _complete_rows(table: Table, X: Array, y: Array, columns: list[int]) -> tuple[Array, Array]:
    gaps = np.column_stack([np.isnan(X), np.isnan(y)])
    broken = gaps.any(axis=1)
    if not broken.any():
        return X, y
    worst = [table.names[columns[i]] for i in np.argsort(-gaps.sum(axis=0), kind="stable") if gaps[:, i].any()]
    count, lines = f"{broken.sum():,} of {len(y):,} rows", table.cells.index[broken]
    if 2 * broken.sum() > len(y):
        raise InputError(
            f"{count} have missing values, in {listed(worst)} (line {stretches(lines, 6)}); fill them in, or leave "
            "the columns out with --drop"
        )
    table.notes.append(
        f"Left out {count} for missing values, in {listed(worst, MOST_NAMED)} (line {stretches(lines)})."
    )
    return X[~broken], y[~broken]


def _from_libsvm(text: str, target: str | None, drop: list[str]) -> _Data:
    X, y, names, notes = read_libsvm(text)
    if target is not None:
        notes.append(f"A LIBSVM file's target is the first number of each line, so {target!r} was not looked for.")
    if dropped := set(_each_name(drop, names)):
        if unknown := dropped - set(names):
            raise InputError(
                f"there is no feature {listed(sorted(unknown))}; they are numbered {names[0]} to {names[-1]}"
            )
        X = X[:, [name not in dropped for name in names]]
        names = [name for name in names if name not in dropped]
        notes.append(f"Left out, as asked: the feature {listed(sorted(dropped), MOST_NAMED)}.")
    if not X.nnz:
        raise InputError("every feature is zero")
    is_small = X.shape[0] * X.shape[1] <= max(_MOST_DENSIFIED, 2 * X.nnz)
    return _Data(dense(X) if is_small else X, y, names, "the target", None, notes)


def _loss_for(data: _Data, loss: str | None, regression_loss: str) -> type[Regression]:
    """The problem that `loss` names, or that suits the target. It is checked against the target, and noted."""
    values = np.unique(data.y)
    shown = values[:MAX_CLASSES].tolist()
    classes = [data.labels[int(v)] if data.labels else int(v) if v.is_integer() else v for v in shown]
    has = f"{data.target} has {len(values):,} distinct value{'s' * (len(values) > 1)} ({listed(classes[:5], 5)})"
    loss = loss or ("logistic" if len(values) == 2 else "softmax" if data.labels else regression_loss)
    if loss == "logistic":
        if len(values) != 2:
            raise InputError(f"{has}, but the logistic loss needs two; softmax takes more")
        coding = "" if classes == [0, 1] else f", with {classes[1]!r} as 1 and {classes[0]!r} as 0"
        data.notes.append(f"Used the logistic loss for the target's two values{coding}.")
    elif loss == "softmax":
        # Labels that hardly recur are names, or numbers that could not be read.
        if not 2 <= len(values) <= min(MAX_CLASSES, max(len(data.y) / 2, 3)):
            raise InputError(f"{has} in {len(data.y):,} rows, but softmax needs from 2 to {MAX_CLASSES:,} that recur")
        data.notes.append(f"Used softmax, with the {len(values)} classes {listed(classes, 20)}.")
    elif data.labels:
        raise InputError(f"{data.target} holds text ({listed(classes, 4)}); {loss} needs numbers")
    elif 2 < len(values) <= min(_FEW_VALUES, len(data.y) / 5) and not (values % 1).any():
        data.notes.append(f"Took the target's {len(values)} whole values as numbers; for classes, use --loss softmax.")
    return LOSSES[loss]


def _treat_constants(data: _Data, standardize: bool) -> None:
    constant = dense(data.X.max(axis=0)).ravel() == dense(data.X.min(axis=0)).ravel()
    if not constant.any():
        return
    rule = "Left out, since it cannot be standardised" if standardize else "Kept"
    names = [name for name, is_constant in zip(data.names, constant, strict=True) if is_constant]
    data.notes.append(f"{rule}: the constant column {listed(names, MOST_NAMED)}.")
    if standardize:
        if constant.all():
            raise InputError("every feature is constant, so none can be standardised")
        data.X = data.X[:, ~constant]
        data.names = [name for name, is_constant in zip(data.names, constant, strict=True) if not is_constant]


def _standardise(data: _Data) -> None:
    if isinstance(data.X, np.ndarray):
        data.X -= data.X.mean(axis=0)
        data.X /= data.X.std(axis=0)
        return
    data.X = data.X / np.sqrt((data.X * data.X).mean(axis=0) - data.X.mean(axis=0) ** 2)
    data.notes.append("Scaled each feature to variance 1, but left its mean, since centring would fill in the zeros.")


def _with_ones(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    if isinstance(X, np.ndarray):
        return np.hstack([X, ones])
    from scipy.sparse import hstack

    return hstack([X, ones])
