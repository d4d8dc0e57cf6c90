"""Tell a Hessian from the Jacobian of a game's field, which is not symmetric and is never made so."""

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.problems.spectrum import EPSILON, Product, Spectrum, ascending

#: A Hessian that was computed in single precision is symmetric to this share of its entries.
ASYMMETRY = 1e-6
#: A game's eigenvalues have no extremes to look for, so all are needed. This many take some ten seconds.
MAX_GAME_UNKNOWNS = 2000
# An estimate of an error may be several times too small.
_SAFETY = 10


def is_symmetric(matrix: Array, precision: float, errors: Array | None = None) -> bool:
    """Whether the asymmetry is within the entries' `errors`, and a `precision` that is relative to the largest."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    allowed = ASYMMETRY * np.outer(sizes, sizes) + _SAFETY * precision * np.abs(matrix).max()
    if errors is not None:
        allowed += _SAFETY * (errors + errors.T)
    return not (np.abs(matrix - matrix.T) > allowed).any()


def acts_symmetric(product: Product, size: int, precision: float) -> bool:
    """As `is_symmetric`, from two products with random vectors."""
    u, v = np.random.default_rng(0).standard_normal((2, size))
    of_u, of_v = product(u), product(v)
    return not abs(v @ of_u - u @ of_v) > _SAFETY * max(ASYMMETRY, _SAFETY * precision) * np.linalg.norm(of_u)


def require_small_game(size: int, cure: str = "simulate() still runs it") -> None:
    if size > MAX_GAME_UNKNOWNS:
        raise InputError(
            f"the gradient's Jacobian is not symmetric, so every eigenvalue is needed, and {size:,} unknowns are over "
            f"the limit of {MAX_GAME_UNKNOWNS:,} for that; {cure}"
        )


def jacobian_spectrum(jacobian: Array, errors: Array | None = None) -> Spectrum:
    """Every eigenvalue. A real or imaginary part within the errors is 0, so that a pure rotation stays one."""
    values = np.linalg.eigvals(jacobian)
    doubt = 16 * len(jacobian) * EPSILON * np.abs(jacobian).max() + (0 if errors is None else np.linalg.norm(errors))
    real, imaginary = (np.where(np.abs(part) > doubt, part, 0.0) for part in (values.real, values.imag))
    values = real + 1j * imaginary
    curved = values[values != 0]
    flat = len(values) - len(curved)
    if flat and (still := len(values) - int(np.linalg.matrix_rank(jacobian, tol=doubt))) < flat:
        # An eigenvalue 0 with no eigenvector of its own is no flat direction: a run slides along it for ever.
        curved, flat = np.r_[curved, 0], still
    return Spectrum(ascending(curved), flat=flat, jacobian=jacobian)
