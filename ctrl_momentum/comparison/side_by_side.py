"""python-control's figures for the governing loops, beside those of experiments on the real optimizer."""

import cmath
import dataclasses
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.comparison.rows import Row, judged
from ctrl_momentum.experiments.api import Measured, measure_at
from ctrl_momentum.experiments.behaviour import behaviour_of
from ctrl_momentum.experiments.bench import NO_READING, Reading
from ctrl_momentum.linear.certainty import slowest_known_mode
from ctrl_momentum.linear.locus import PoleMap, pole_map
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.measures import FORMULAS, PYTHON_CONTROL
from ctrl_momentum.linear.worst import WeakestLoops, weakest_loops
from ctrl_momentum.methods.base import LATE_STEP, Method
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, readable, result

if TYPE_CHECKING:
    import pandas as pd

# A pole this small is gone in a step or two, and has no angle to speak of.
_LEAST_POLE = 1e-3
# Round-off splits even a fourfold real pole by less than this angle.
_SPLIT_ANGLE = 1e-2
# Overshoot is judged against itself or, if it is smaller, against the settling band, in percent.
_LEAST_OVERSHOOT = 2.0
# Curvatures from the Hessian and from the gradient that differ by this share explain a disagreement.
_OTHER_CURVATURE = 1e-4
# The momenta of a pole map, and every how many of them the real optimizer is run.
_MOMENTA, _MEASURED_EVERY = np.linspace(0, 0.99, 100), 11


@result
class SideBySide(Result):
    """The `rows` of a comparison's table. `plot` sets measured points on the predicted curves: `kind` is "poles",
    "bode" or "step".

    Attributes
    ----------
    of_run
        The rows that come from the run that was asked about. The rest are local, and come from `measured`.
    slowest, weakest
        The loops that govern the rate and each margin, where there is a model.
    """

    of_run: tuple[Row, ...]
    slowest: FeedbackLoop | None
    weakest: WeakestLoops | None
    measured: Measured | None
    scope: str = ""
    shown = ("agrees",)
    stored = ("rows",)

    @cached_property
    def rows(self) -> list[Row]:
        """A row for each figure that either side has."""
        local = (*self._pole_rows(), *self._margin_rows(), *self._step_rows())
        return [row for row in (*self.of_run, *local) if not (math.isnan(row.predicted) and math.isnan(row.measured))]

    @property
    def agrees(self) -> bool | None:
        """Whether every figure that has both sides agrees; None if none has."""
        verdicts = [row.agrees for row in self.rows if row.agrees is not None]
        return all(verdicts) if verdicts else None

    @cached_property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        columns = "figure", "predicted", "measured", "uncertainty", "agrees", "source"
        table = pd.DataFrame([[getattr(row, name) for name in columns] for row in self.rows], columns=columns)
        table["note"] = [". ".join(filter(None, (row.scope, row.note))) for row in self.rows]
        kinds = {"predicted": float, "measured": float, "uncertainty": float, "agrees": "boolean"}
        return table.astype(kinds).set_index("figure")

    def __repr__(self) -> str:
        return self.table.to_string()

    def _repr_html_(self) -> str:
        return self.table.to_html()

    def measured_at(self, curvature: complex) -> Measured | None:
        """The experiments on one mode, if the real rule has modes."""
        return self.measured.at(curvature) if self.measured and self.measured.is_linear else None

    def _reading(self, figure: str, loop: FeedbackLoop | None = None) -> Reading:
        """Of the whole problem, or of this loop's mode. A stand-in's figures are not set against a large jump's."""
        if self.measured is None or (self.weakest and not self.measured.is_linear):
            return NO_READING
        return (self.measured.at(loop.curvature) if loop else self.measured).reading(figure)

    def _row(
        self, figure: str, loop: FeedbackLoop | None, predicted: float, source: str, seen: Reading, scale: Any = None
    ) -> Row:
        agrees, note = judged(predicted, seen, scale)
        if math.isnan(seen.value):
            note = self._why_unmeasured
        elif agrees is False and loop:
            note += self._blame_on_curvature(loop.curvature)
        # What the experiments hold for matters only where they gave the figure.
        limits = self.measured.limits if self.measured and not math.isnan(seen.value) else ()
        scope = ", ".join(dict.fromkeys(filter(None, (*self.scope.split(", "), *limits))))
        return Row(figure, predicted, *seen, agrees, source, loop.curvature if loop else math.nan, scope, note)

    @property
    def _why_unmeasured(self) -> str:
        if self.measured is None:
            return "Not measured: there is no minimiser to measure at."
        return f"Not measured: {self.measured.refusal or 'the loop is too slow for a run to show it'}."

    def _blame_on_curvature(self, curvature: complex) -> str:
        mode = self.measured_at(curvature)
        if mode is None or not len(mode.curvatures):
            return ""
        if cmath.isclose(abs(mode.curvatures[0]), abs(curvature), rel_tol=_OTHER_CURVATURE):
            return ""
        return f" The gradient shows a curvature of {readable(mode.curvatures[0])}, not {readable(curvature)}."

    def _pole_rows(self) -> Iterator[Row]:
        loop = self.slowest
        if loop is None:
            if self.weakest is None and self.measured and self.measured.is_linear:
                yield self._row("pole_modulus", None, math.nan, "", self._reading("rate"))
            return
        modulus, source = predicted_rate(loop)
        yield self._row("pole_modulus", loop, modulus, source, self._reading("rate"), abs(1 - modulus))
        pole, mode, angle = loop.poles[0], self.measured_at(loop.curvature), NO_READING
        if not _LEAST_POLE < modulus < math.inf:
            return
        if mode:
            # Poles of one modulus come in either order, and a real rule does the same on two conjugates.
            nearest = np.minimum(np.abs(mode.poles - pole), np.abs(mode.poles - pole.conjugate())).argmin()
            angle = Reading(abs(cmath.phase(mode.poles[nearest])), float(mode.pole_uncertainty[nearest]) / modulus)
            # A double pole splits by round-off.
            angle = Reading(angle.value * (angle.value > angle.uncertainty), angle.uncertainty)
        is_real_and_positive = loop.period == math.inf and abs(cmath.phase(pole)) < _SPLIT_ANGLE
        predicted = 0.0 if is_real_and_positive else abs(cmath.phase(pole))
        yield self._row("pole_angle", loop, predicted, loop.poles_source, angle, abs(cmath.log(pole)))

    def _margin_rows(self) -> Iterator[Row]:
        if self.weakest is None:
            for figure in ("gain_margin", "phase_margin", "crossover", "max_delay"):
                yield self._row(figure, None, math.nan, "", self._reading(figure))
            return
        gain, phase, delay = self.weakest
        yield self._row("gain_margin", gain, gain.margins.gain, gain.margins.source, self._reading("gain_margin"))
        yield self._row("phase_margin", phase, phase.margins.phase, phase.margins.source, self._reading("phase_margin"))
        # Other loops may reach their limit at two frequencies at once.
        if phase.stable and phase.is_single:
            seen = self._reading("crossover", phase)
            yield self._row("crossover", phase, phase.margins.crossover, phase.margins.source, seen)
        yield self._row("max_delay", delay, delay.max_delay, delay.margins.source, self._reading("max_delay"), 0)

    def _step_rows(self) -> Iterator[Row]:
        loop = self.slowest
        if self.weakest is None:
            for figure in ("overshoot", "settling_steps"):
                yield self._row(figure, None, math.nan, "", self._reading(figure))
        elif loop and loop.stable and loop.final_value:
            info = loop.step_info()
            scale = max(info.overshoot, _LEAST_OVERSHOOT)
            yield self._row("overshoot", loop, info.overshoot, info.source, self._reading("overshoot", loop), scale)
            seen = self._reading("settling_steps", loop)
            yield self._row("settling_steps", loop, info.settling_steps, info.source, seen, 0)


def predicted_rate(loop: FeedbackLoop) -> tuple[float, str]:
    """The modulus of the slowest pole, and its source. Crowded poles, or one all but on the circle, need formulas."""
    return (float(abs(loop.poles[0])), PYTHON_CONTROL) if loop.margins.source != FORMULAS else (loop.rate, FORMULAS)


def governing_loops(model: Method, spectrum: Spectrum, delay: int) -> tuple[FeedbackLoop | None, WeakestLoops | None]:
    """The slowest loop, if it is known, and those with the least margins. A rule with no limit in time has none."""
    try:
        _, curvature, doubt = slowest_known_mode(model, spectrum, delay)
    except NotLinearError:
        return None, None
    loop = feedback_loop(model, delay=delay)
    return None if doubt else loop.at(curvature), weakest_loops(loop, spectrum)


def measured_beside(
    slowest: FeedbackLoop | None, weakest: WeakestLoops, problem: Problem, point: Array, spectrum: Spectrum
) -> Measured:
    """The experiments on these loops' own rule. Of the model they are told only which modes must not be left out."""
    governing = [loop.curvature for loop in (slowest, *weakest) if loop]
    return measured_late(weakest.gain.method, problem, point, spectrum, weakest.gain.delay, governing)


def measured_late(
    method: Method, problem: Problem, point: Array, spectrum: Spectrum, delay: int, governing: Iterable[complex] = ()
) -> Measured:
    """The experiments at the step that the predictions are for."""
    return measure_at(method, problem, point, spectrum, delay, _late_step(method), governing)


def _late_step(method: Method) -> int:
    """A rule that changes with time is predicted in its limit, so it is measured there."""
    return 0 if method.period else LATE_STEP


def poles_against_momentum(loop: FeedbackLoop, is_measured: bool) -> tuple[PoleMap, list[tuple[float, Array]]]:
    """The map of this loop's poles as its momentum grows, and the poles that real runs show at some of those values."""
    name = loop.method.momentum_name()
    assert name is not None
    momenta = _MOMENTA if loop.delay < 20 else _MOMENTA[::3]
    if loop.curvature.imag:
        # A game may need a negative momentum.
        momenta = 2 * momenta - _MOMENTA[-1]
    methods = [loop.method.replace(**{name: value}) for value in momenta.tolist()]
    locus = pole_map(loop.method, loop.curvature, loop.delay, **{name: momenta})
    poles = np.full_like(locus.poles, np.nan)
    for row, method in zip(poles, methods, strict=True):
        own = feedback_loop(method, loop.curvature, loop.delay).poles
        row[: len(own)] = own
    seen = list(_measured_poles(loop, methods[::_MEASURED_EVERY], name)) if is_measured else []
    return dataclasses.replace(locus, poles=poles), seen


def _measured_poles(loop: FeedbackLoop, methods: list[Method], name: str) -> Iterator[tuple[float, Array]]:
    # Another momentum does not make it another kind of rule, so it is probed once.
    k, mode = _late_step(loop.method), Spectrum(np.array([loop.curvature]))
    behaviour = behaviour_of(methods[-1], 1, k)
    for method in methods:
        runs = measure_at(method, Quadratic([1.0]), np.zeros(1), mode, loop.delay, k, behaviour=behaviour)
        yield getattr(method, name), runs.poles
