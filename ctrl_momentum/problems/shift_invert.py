"""The least curvature of a large matrix, by Lanczos's method on its inverse.

Products with the matrix resolve its eigenvalues only relative to the greatest, so they miss a crowded or tiny least
one. Products with the inverse resolve it relative to itself, at the price of a factorisation.
"""

import contextlib
import dataclasses
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from ctrl_momentum.problems.spectrum import EPSILON, SETTLED, Product, Spectrum

# Multiplications that a factorisation may take: some ten seconds of sparse work, or of dense work, which is faster.
_SPARSE_WORK, _DENSE_WORK = 1e11, 1.5e12
# A least curvature known to this share of itself needs no more work.
_GOOD_ENOUGH = 2e-3
# Past this many unknowns that work takes many seconds, and is done only if the curvature is not `SETTLED`.
_QUICK_UNKNOWNS = 100_000
# A pivot under this share of its diagonal entry is round-off, so the matrix is singular.
_LEAST_PIVOT = 1e-9
# Each flat direction hides the least curved one, so this many eigenvalues are asked for in turn.
_COUNTS = (4, 16, 64)


def with_exact_least(rough: Spectrum, matrix: Any) -> Spectrum:
    """`rough` with its least curvature converged, if it has not and the matrix can be factorised in good time."""
    wanted = _GOOD_ENOUGH if matrix.shape[0] <= _QUICK_UNKNOWNS else SETTLED
    converged = not rough.flat and rough.uncertainty[0] <= wanted * abs(rough.least)
    if converged or rough.greatest <= 0 or not _affordable(matrix):
        return rough
    # Flat directions are given a curvature of round-off, so that they can be inverted.
    floor = 1000 * EPSILON * rough.greatest
    shift, solve = 0.0, _positive_solver(matrix, 0.0, _LEAST_PIVOT)
    is_definite = solve is not None
    while solve is None and shift > -4 * max(rough.greatest, -rough.least):
        shift = min(4 * shift, 1.5 * rough.least, -1e3 * floor) if shift else -floor
        solve = _positive_solver(matrix, shift)
    if solve is None:
        return rough
    inverse = LinearOperator(matrix.shape, matvec=solve, dtype=float)
    start = np.random.default_rng(0).standard_normal(matrix.shape[0])
    with contextlib.suppress(ArpackNoConvergence):
        for count in (1,) if is_definite or shift < -floor else _COUNTS:
            sizes, vectors = eigsh(inverse, count, which="LA", v0=start, tol=_GOOD_ENOUGH / 2, maxiter=30)
            curvatures = 1 / sizes + shift
            curved = np.flatnonzero(is_definite | (np.abs(curvatures) > floor))
            if len(curved):
                at = curved[-1]
                residual = float(np.linalg.norm(solve(vectors[:, at]) - sizes[at] * vectors[:, at]))
                # The factorisation's round-off moves an eigenvalue in proportion to the diagonal along its vector.
                round_off = 4 * EPSILON * np.abs(matrix.diagonal()) @ vectors[:, at] ** 2
                return dataclasses.replace(
                    rough,
                    curvatures=np.array([curvatures[at], rough.greatest]),
                    flat=int(len(curved) < count),
                    uncertainty=(float(residual / sizes[at] ** 2 + round_off), rough.uncertainty[1]),
                )
    return rough


def _affordable(matrix: Any) -> bool:
    """Judged, for a sparse matrix, by its narrowest band. A good ordering does better still."""
    if isinstance(matrix, np.ndarray):
        return len(matrix) ** 3 / 3 <= _DENSE_WORK
    place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    entries, widths = matrix.tocoo(), np.zeros(matrix.shape[0])
    np.maximum.at(widths, entries.row, place[entries.row] - place[entries.col].astype(float))
    return bool(widths @ widths <= _SPARSE_WORK)


def _positive_solver(matrix: Any, shift: float, least_pivot: float = 0.0) -> Product | None:
    """What solves (matrix − shift)·x = b, or None if that is not positive definite: the pivots' signs tell."""
    diagonal = matrix.diagonal() - shift
    try:
        if isinstance(matrix, np.ndarray):
            shifted = np.array(matrix, order="F")
            np.fill_diagonal(shifted, diagonal)
            cholesky = scipy.linalg.cho_factor(shifted, overwrite_a=True)
            sound = (cholesky[0].diagonal() ** 2 > least_pivot * diagonal).all()
            return (lambda b: scipy.linalg.cho_solve(cholesky, b, check_finite=False)) if sound else None
        shifted = scipy.sparse.csc_array(matrix - shift * scipy.sparse.eye_array(len(diagonal)))
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    pivots = factors.U.diagonal()[factors.perm_c]
    sound = (factors.perm_r == factors.perm_c).all() and (pivots > least_pivot * np.abs(diagonal)).all()
    return factors.solve if sound else None
