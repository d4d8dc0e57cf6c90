"""Which of a problem's modes are measured, and the curvature that its real gradient shows along each."""

from collections.abc import Iterable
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
    modes = [Mode(bench, *_measured(problem, point, spectrum, value), np.ones(1)) for value in curvatures.tolist()]
    # Flat directions stay where they start, unless weight decay pulls on them.
    flat = [Mode(bench, 0.0, 0.0, np.ones(1))] * bool(spectrum.flat and bench.behaviour.leaks)
    return flat + modes, label


def flattest_direction(problem: Problem, point: Array) -> Array:
    """The unit eigenvector of the least curvature, for a problem that knows its eigenvectors."""
    basis = problem.eigenbasis(point)
    assert basis is not None
    return basis[1](np.eye(len(point)))[:, 0] if len(basis[0]) else np.eye(len(point))[0]


def _measured(problem: Problem, point: Array, spectrum: Spectrum, curvature: complex) -> tuple[Any, float]:
    """The curvature as the gradient shows it, and its error as a share."""
    if not curvature:
        return 0.0, 0.0
    if spectrum.vectors is None:
        return curvature if curvature.imag else curvature.real, problem.precision
    vector = spectrum.vectors[:, np.abs(spectrum.curvatures - curvature).argmin()]
    if problem.quadratic:
        # Any step is exact here, and a long one leaves the least round-off.
        reach = 2.0 ** np.ceil(np.log2(max(np.abs(point).max(), 1))) * vector
        slopes = [vector @ (problem.gradient(point + n * reach) - problem.gradient(point - n * reach)) for n in (1, 3)]
        shown, other = (slope / (2 * n * (reach @ vector)) for n, slope in zip((1, 3), slopes, strict=True))
        error = abs(shown - other) + EPSILON * abs(shown)
    else:
        slope = slope_along(problem.gradient, point, vector, problem.round_off)
        shown, error = vector @ slope.value, np.abs(vector) @ slope.errors
    return float(shown), float(error / max(abs(shown), abs(curvature)))
