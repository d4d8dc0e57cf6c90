"""Which of a problem's modes are measured, and the curvature that its real gradient shows along each."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.bench import Bench
from ctrl_momentum.experiments.mode import Mode
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.differences import slope_along
from ctrl_momentum.problems.spectrum import EPSILON, Spectrum

#: A problem with more distinct curvatures than this is measured on so many of them, from end to end.
MOST_MODES = 64
# The gradient is asked about so many points at once, which share one pass over a problem's data.
_POINTS_AT_ONCE = 16
# A step that suits several directions serves one of them if it leaves an error under this share of its curvature.
_WELL_SERVED = 1e-7


def chosen_modes(
    bench: Bench, problem: Problem, point: Array, spectrum: Spectrum, governing: Iterable[complex]
) -> tuple[list[Mode], str]:
    """The modes to measure, from the flattest to the stiffest, and a label if they are not all of the problem's.

    They include the `governing` curvatures. Where an eigenvector is known, the real gradient gives its curvature.
    """
    if bench.jacobian is not None:
        direction = np.eye(len(point))[0] if problem.eigenbasis(point) is None else flattest_direction(problem, point)
        return [Mode(bench, 1.0, problem.precision, direction)], ""
    curvatures, label = spectrum.samples(MOST_MODES), ""
    if not spectrum.complete:
        curvatures = np.union1d(curvatures, [value for value in governing if value])
        label = f"on {len(curvatures)} modes over the range of curvature, since only its ends are known"
    elif len(curvatures) > MOST_MODES:
        first, last = curvatures[[0, -1]].tolist()
        spread = np.linspace(first, last, MOST_MODES // 2)
        if first.real > 0:
            spread = np.r_[spread, np.geomspace(first, last, MOST_MODES // 2)]
        nearest = {int(np.abs(curvatures - value).argmin()) for value in (*spread, *governing)}
        label = f"on {len(nearest)} governing modes of {len(curvatures):,}"
        curvatures = curvatures[sorted(nearest)]
    modes = [Mode(bench, *shown, np.ones(1)) for shown in _measured(problem, point, spectrum, curvatures)]
    # Flat directions stay where they start, unless weight decay pulls on them.
    flat = [Mode(bench, 0.0, 0.0, np.ones(1))] * bool(spectrum.flat and bench.behaviour.leaks)
    return flat + modes, label


def flattest_direction(problem: Problem, point: Array) -> Array:
    """The unit eigenvector of the least curvature, for a problem that knows its eigenvectors."""
    basis = problem.eigenbasis(point)
    assert basis is not None
    return basis[1](np.eye(len(point)))[:, 0] if len(basis[0]) else np.eye(len(point))[0]


def _measured(problem: Problem, point: Array, spectrum: Spectrum, curvatures: Array) -> Iterator[tuple[Any, float]]:
    """Each curvature as the gradient shows it, and its error as a share."""
    if spectrum.vectors is None:
        for curvature in curvatures.tolist():
            yield curvature if curvature.imag else curvature.real, problem.precision if curvature else 0.0
        return
    along = _exactly_along if problem.quadratic else _differenced_along
    size = _POINTS_AT_ONCE if problem.rowwise else 1
    for group in np.split(curvatures, range(size, len(curvatures), size)):
        vectors = spectrum.vectors.T[np.abs(spectrum.curvatures - group[:, None]).argmin(axis=1)]
        for curvature, shown, error in zip(group, *along(problem, point, vectors), strict=True):
            yield (float(shown), float(error / max(abs(shown), abs(curvature)))) if curvature else (0.0, 0.0)


def _exactly_along(problem: Problem, point: Array, vectors: Array) -> tuple[Array, Array]:
    """The curvature along each row, and its error. On a quadratic a long step leaves the least round-off."""

    def with_step(step: float) -> Array:
        change = problem.gradients(point + step * vectors) - problem.gradients(point - step * vectors)
        return (vectors * change).sum(axis=1) / (2 * step * (vectors**2).sum(axis=1))

    reach = 2.0 ** np.ceil(np.log2(max(np.abs(point).max(), 1)))
    shown = with_step(reach)
    return shown, np.abs(shown - with_step(3 * reach)) + EPSILON * np.abs(shown)


def _differenced_along(problem: Problem, point: Array, vectors: Array) -> tuple[Array, Array]:
    """The same on any other problem: with one step for all the rows, and then with its own for any that needs it."""
    slope = slope_along(problem.gradients, point, vectors, problem.round_off)
    shown, errors = (vectors * slope.value).sum(axis=1), (np.abs(vectors) * slope.errors).sum(axis=1)
    if len(vectors) > 1:
        for row in np.flatnonzero(~(errors < _WELL_SERVED * np.abs(shown))):
            shown[[row]], errors[[row]] = _differenced_along(problem, point, vectors[[row]])
    return shown, errors
