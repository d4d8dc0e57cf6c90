"""The step response and the frequency response: predicted curves, with measured points on them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.lab.drawing import Axis, Box, Mark
from ctrl_momentum.lab.pole_view import CURVATURES
from ctrl_momentum.lab.study import Study
from ctrl_momentum.lab.view import View

_STEPS, _EVERY = 100, 4
_STEP = Box(Axis("step", 0, _STEPS, ticks=(0, 50, 100)), Axis("iterate", -0.6, 2.6))
_FREQUENCY = Axis("frequency (rad/step)", 0.003, 3.5, logarithmic=True)
_GAIN = Box(_FREQUENCY, Axis("gain (dB)", -45, 65, ticks=(-40, 0, 40)))
_PHASE = Box(_FREQUENCY, Axis("phase (degrees)", -280, -50, ticks=(-270, -180, -90)))
_NYQUIST = Box(Axis("real part", -2, 1.1), Axis("imaginary part", -1.95, 1.15))
_CIRCLE = np.exp(np.linspace(0, 2j * math.pi, 60))
_NYQUIST_GUIDES = [_NYQUIST.line(_CIRCLE.real, _CIRCLE.imag, "guide"), _NYQUIST.crosses(-1, 0, "target")]
# A measured response is followed until it has settled, which takes too long with a pole nearer to the circle.
_LEAST_GAP = 0.002
_MEASURED = ("dots measured", "measured")


def _titled(study: Study, title: str) -> str:
    return title + ", full batch" * ("batch_size" in study.options)


def step(study: Study) -> View:
    view = View(_titled(study, "Step response"), _STEP, [_STEP.level(1)])
    for name, loop in reversed(study.loops.items()):
        iterates = loop.step_response(_STEPS).x.real
        view.marks.append(_STEP.series(iterates if loop.stable else iterates[: _STEP.y.until_gone(iterates)], name))
        view.key.append((name, CURVATURES[name] if len(study.loops) > 1 else "predicted"))

    def measured() -> list[Mark]:
        if study.measured is None or not len(curvatures := study.measured.curvatures):
            return []
        modes = (study.measured.at(curvature) for curvature in np.unique(curvatures[[0, -1]]))
        jumps = (mode.step_response[: _STEPS + 1 : _EVERY].real for mode in modes if abs(1 - mode.rate) > _LEAST_GAP)
        return [_STEP.dots(_EVERY * np.arange(len(jump)), jump, "measured") for jump in jumps]

    view.late = measured
    view.key.append(_MEASURED)
    return view


def _frequency_view(study: Study, title: str, box: Box, placed: Callable[[Any, Any], tuple[Any, Any]]) -> View:
    """`placed` turns frequencies and the open loop's values there into x and y."""

    def measured() -> list[Mark]:
        points = study.measured.frequency_points if study.measured else None
        return [box.dots(*placed(*points), "measured")] if points else []

    view = View(_titled(study, title), box, late=measured, key=[_MEASURED])
    if response := study.response:
        view.marks.append(box.line(*placed(response.frequency, response.response), "run"))
    elif study.loops:
        view.note = "This takes one gradient call a step, and a real curvature."
    else:
        view.note = "The rule has no linear model."
    return view


def _decibels(frequency: Any, values: Any) -> tuple[Any, Any]:
    return frequency, 20 * np.log10(np.abs(values))


def gain(study: Study) -> View:
    view = _frequency_view(study, "Bode gain, greatest curvature", _GAIN, _decibels)
    view.backdrop.append(_GAIN.level(0))
    if response := study.response:
        at = response.phase_crossover
        view.marks.append(_GAIN.line([at, at], [np.interp(at, response.frequency, response.decibels), 0], "gain bar"))
        view.key.append(("gain bar", "gain margin"))
    return view


def phase(study: Study) -> View:
    response = study.response

    def degrees(frequency: Any, values: Any) -> tuple[Any, Any]:
        # A few points cannot be unwrapped by themselves, so each takes the turn nearest to the curve's.
        near = np.interp(frequency, response.frequency, response.degrees) if response else -180
        angles = np.angle(values, deg=True)
        return frequency, angles + 360 * np.round((near - angles) / 360)

    view = _frequency_view(study, "Bode phase, greatest curvature", _PHASE, degrees)
    view.backdrop.append(_PHASE.level(-180))
    if response:
        at = response.margins.crossover
        view.marks.append(_PHASE.line([at, at], [response.margins.phase - 180, -180], "phase bar"))
        view.key.append(("phase bar", "phase margin"))
    return view


def nyquist(study: Study) -> View:
    view = _frequency_view(study, "Nyquist, greatest curvature", _NYQUIST, lambda _, values: (values.real, values.imag))
    view.shape = "square"
    view.backdrop = _NYQUIST_GUIDES
    if response := study.response:
        for name, at in (("gain", response.phase_crossover), ("phase", response.margins.crossover)):
            point = np.interp(at, response.frequency, response.response)
            view.marks.append(_NYQUIST.dots(point.real, point.imag, name))
            view.key.append((f"dots {name}", f"{name} margin"))
    return view
