"""The minimiser of a smooth function plus a nonsmooth term, to round-off.

Accelerated proximal steps come near enough to show which coordinates are held, and Newton's method does the rest.
"""

import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, NoMinimizerError
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.faces import AlongFace
from ctrl_momentum.problems.terms import Term

# The accelerated steps before each try of Newton's method. In all they would reach round-off at κ = 1e7.
_ROUNDS = 20 * 2 ** np.arange(13)
# The free directions are nearly the right ones when a round leaves this share of them.
_SETTLED_SHARE = 0.8
# Newton's method settles on a face within a few steps, or goes round among several.
_NEWTON_STEPS = 12
# A point is the minimiser if a step moves it by no more than this many roundings of the terms that make up the step.
_ROUNDINGS = 1e3
# Newton's method has gone astray once the residual, or the point, is this many times its first size.
_ASTRAY = 100
# A step is halved at most this often, which spans the range of a float.
_MOST_HALVINGS = 1000


def safe_lengths(smooth: Problem, term: Term, x: Array) -> Any:
    """About 1/curvature. Where each coordinate may have a step of its own, features of any scale converge alike."""
    if term.is_separable and len(x) <= smooth.dense_limit:
        hessian = np.abs(smooth.hessian(x))
        sizes = np.sqrt(np.diag(hessian))
        sizes[sizes == 0] = sizes.max() or 1.0
        return 1 / (sizes**2 * ((hessian / np.outer(sizes, sizes)).sum(axis=1).max() or 1.0))
    product, vector = smooth.hessian_product(x), np.random.default_rng(0).standard_normal(len(x))
    # A few powers come within a small factor of the greatest curvature, and a step that is too long gets halved.
    for _ in range(5):
        vector = product(vector / (np.linalg.norm(vector) or 1.0))
    return 1 / (float(np.linalg.norm(vector)) or 1.0)


def is_minimizer(smooth: Problem, term: Term, x: Array, lengths: Any) -> bool:
    # In these units every coordinate has about the same curvature.
    units = np.sqrt(lengths)
    size = np.abs(x / units).max() + np.abs(units * smooth.gradient(x)).max()
    return bool(
        np.abs(term.residual(x, smooth.gradient(x), lengths) / units).max()
        <= _ROUNDINGS * smooth.round_off * size
        < np.inf
    )


def composite_minimizer(smooth: Problem, term: Term, start: Array) -> Array:
    """The gradient is taken only inside a constraint, since a logarithm, say, may not exist outside it."""
    lengths = safe_lengths(smooth, term, term.inside(start))
    x, free = term.prox(start, lengths), len(start)
    with np.errstate(all="ignore"):
        for count in _ROUNDS.tolist():
            x, lengths = _accelerated(smooth, term, x, lengths, count)
            if not np.isfinite(x).all():
                break
            # Newton's method is dear on a face that is still much too large.
            before, free = free, term.face(x - lengths * smooth.gradient(x), lengths).dimension
            if free >= _SETTLED_SHARE * before and (polished := _newton(smooth, term, x, lengths)) is not None:
                return polished
    raise NoMinimizerError(f"{smooth} with {term} has no minimiser that can be reached: it may be unbounded below")


def _accelerated(smooth: Problem, term: Term, x: Array, lengths: Any, count: int) -> tuple[Array, Any]:
    """FISTA, with its momentum dropped whenever it points uphill, and its step halved whenever that is too long."""
    ahead, age = x, 0
    for _ in range(count):
        slope = smooth.gradient(ahead)
        for _ in range(_MOST_HALVINGS):
            landed = term.prox(ahead - lengths * slope, lengths)
            move = landed - ahead
            change = smooth.gradient(landed) - slope
            # A move that is lost in round-off says nothing of the curvature.
            is_lost = np.abs(move).max() <= _ROUNDINGS * smooth.round_off * np.abs(ahead).max()
            if is_lost or (lengths * change**2).sum() <= math.sqrt(2) * (move**2 / lengths).sum():
                break
            lengths = lengths / 2
        age = 0 if (move / lengths) @ (landed - x) < 0 else age + 1
        x, ahead = landed, term.inside(landed + age / (age + 3) * (landed - x))
    return x, lengths


def _newton(smooth: Problem, term: Term, x: Array, lengths: Any) -> Array | None:
    """Solve for a residual of 0, taking the held coordinates afresh at each step. None if that does not settle."""
    at_first, size = np.abs(term.residual(x, smooth.gradient(x), lengths)).max(), np.abs(x).max()
    for _ in range(_NEWTON_STEPS):
        face = term.face(x - lengths * smooth.gradient(x), lengths)
        step, was_there = term.residual(x, smooth.gradient(x), lengths), is_minimizer(smooth, term, x, lengths)
        if np.abs(step).max() > _ASTRAY * at_first and not was_there:
            return None
        if face.dimension:
            free_lengths = face.free_lengths(lengths)
            held = step - face.lifted(face.along(step))
            pull = face.along(step) / (free_lengths * face.kept) - face.along(smooth.hessian_product(x)(held))
            along = AlongFace(smooth, x, face, lengths)
            step = held + face.lifted(along.newton_step(np.zeros(face.dimension), pull))
        x = term.inside(x - step)
        # Far out, where a logistic loss is flat, round-off would hide any residual.
        if not np.abs(x).max() <= _ASTRAY * max(size, at_first):
            return None
        # A small residual can hide a long way to go along a flat direction, which this last step has covered.
        if was_there and is_minimizer(smooth, term, x, lengths):
            return x - term.residual(x, smooth.gradient(x), lengths)
    return None
