"""What a saved loss curve or trajectory says: first the plain facts, and then the loop that made it, if one fits."""

import cmath
import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from ctrl_momentum.advice.wording import steps_per_digit
from ctrl_momentum.checks import Array, InputError, positive
from ctrl_momentum.comparison.log_poles import EvenLog, even_log
from ctrl_momentum.comparison.modes import Modes
from ctrl_momentum.comparison.trend import Trend, find_trend
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.tracing import has_single_loop
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.run import distance

# Each alias costs a look, and rows further apart than this leave too many to list anyway.
_MOST_ALIASES = 200
# A fitted pole is a little off, so the curvature that gives it may have this share of an imaginary part.
_NEARLY_REAL = 0.15


def diagnose_log(
    log: Any, method: Method | None = None, is_loss: bool | None = None, every: float = 1
) -> "LogDiagnosis":
    """Say what a recorded run did and, where a pole really fits it, its ringing period and its curvature.

    Parameters
    ----------
    log
        What `read_log` or `read_trajectory` returned; or an array, with one row for each `every` steps.
    method
        The optimizer that made it. Without a linear one the curvature is not known, only the step size times it.
    is_loss
        Whether an array holds losses. By default a 1-D array does, and a 2-D array holds iterates.

    Examples
    --------
    >>> run = cm.simulate(cm.HeavyBall(0.05, 0.9), cm.Quadratic([2.0]), steps=100)
    >>> found = cm.diagnose_log(run.values, run.method)
    >>> found.verdict, round(found.period, 2), round(found.loss_period, 2), round(found.curvature, 4)
    ('ringing', 19.53, 9.76, 2.0)
    >>> cm.diagnose_log([2.3, 1.9, 40.0, float("nan")]).trend
    'unstable'
    """
    steps, notes = None, ()
    if hasattr(log, "is_loss"):
        log, steps, is_loss, notes = log.values, log.steps, log.is_loss, log.notes
    values = np.asarray(log)
    if values.dtype.kind not in "fiu" or not values.size or values.ndim not in ((1,) if is_loss else (1, 2)):
        raise InputError(
            f"the log has shape {values.shape} and type {values.dtype}; give losses, or a row for each iterate"
        )
    is_loss = values.ndim == 1 if is_loss is None else is_loss
    if len(values) < 3 - is_loss and np.isfinite(values).all():
        raise InputError(f"the log has only {len(values)} usable row; a trend needs {3 - is_loss} or more")
    steps = positive("every", every) * np.arange(len(values)) if steps is None else steps
    table = values.astype(float).reshape(len(values), -1)
    return LogDiagnosis(table, steps, is_loss, None if method is None else single(method), notes)


@result
class LogDiagnosis(Result):
    """A log's trend, and the observed figures of the iterate, per step. Those are NaN unless a pole fits.

    A loss is a squared distance, so it falls at the square of the iterate's rate and rings at twice its frequency.
    """

    values: Array
    steps: Array
    is_loss: bool
    method: Method | None
    file_notes: tuple[str, ...]
    shown = (
        *("verdict", "trend", "stable", "observed_rate", "period", "loss_period", "repeat_period"),
        *("curvature", "step_times_curvature"),
    )
    stored = ("facts", "pole", "poles", "other_curvatures", "explanation", "notes")

    @cached_property
    def fitted_rows(self) -> EvenLog:
        """The stretch of the log in which poles were looked for."""
        return even_log(self.values, self.steps, self.is_loss)

    @property
    def overflowed(self) -> bool:
        """Whether the log holds a NaN or an infinity."""
        return not np.isfinite(self.values).all()

    @property
    def every(self) -> float:
        """The steps from one fitted row to the next."""
        return self.fitted_rows.every

    @property
    def modes(self) -> Modes | None:
        """The fit to the log's own values."""
        return self.fitted_rows.modes

    @property
    def notes(self) -> tuple[str, ...]:
        """How the file was read."""
        return (*self.file_notes, *self.fitted_rows.notes)

    @cached_property
    def sizes(self) -> Array:
        """What the trend is of: the loss, or the length of each of a trajectory's moves."""
        with np.errstate(all="ignore"):
            return self.values[:, 0] if self.is_loss else distance(np.diff(self.values, axis=0))

    @cached_property
    def facts(self) -> Trend:
        """The fall, the spikes and the levelling off, over the whole log."""
        sizes, steps = self.sizes, self.steps[: len(self.sizes)]
        pole = self.fitted_rows.pole
        if cmath.phase(pole) > 0 and np.isfinite(sizes).all():
            # The crests of an oscillation are no spikes or relapses, so its envelope is judged.
            sizes = maximum_filter1d(sizes, math.ceil(2 * math.pi / cmath.phase(pole)) + 1)
        facts = find_trend(sizes, steps, may_guess=self.is_loss)
        # A pole that fits the first rows shows that they are a decay.
        return facts if cmath.isnan(pole) else dataclasses.replace(facts, starts_too_late=False)

    @property
    def trend(self) -> str:
        """One of "unstable", "collapsed", "rising", "spiking", "level" and "falling"."""
        return self.facts.name

    @cached_property
    def _aliases(self) -> list[complex]:
        """Every pole of the iterate that would leave this log, the slowest oscillation first."""
        pole, span = self.fitted_rows.pole, self.every * (1 + self.is_loss)
        # A mode that dies away explains no failure, and a growing one that has hardly grown is not shown.
        if cmath.isnan(pole) or (abs(pole) > 1) != (self.facts.stable is False) or self.trend == "collapsed":
            return [complex(math.nan)]
        turns = range(max(min(round(span), _MOST_ALIASES), 1))
        return [cmath.exp((cmath.log(pole) + 2j * math.pi * turn) / span) if pole else 0j for turn in turns]

    @cached_property
    def pole(self) -> complex:
        """The iterate's dominant pole, at the lowest frequency that fits the log and a positive curvature."""
        return next((pole for pole in self._aliases if self._curvature_at(pole) > 0), self._aliases[0])

    @property
    def poles(self) -> Array:
        """Every significant pole of the logged signal itself, per row."""
        return self.modes.poles if self.modes and not cmath.isnan(self.pole) else np.empty(0)

    @property
    def observed_rate(self) -> float:
        return abs(self.pole)

    @property
    def period(self) -> float:
        """The steps in one oscillation of the iterate; infinite if it does not ring."""
        angle = abs(cmath.phase(self.pole))
        return 2 * math.pi / angle if angle else math.inf

    @property
    def loss_period(self) -> float:
        """An iterate that only changes sign leaves its loss smooth."""
        return math.inf if math.isclose(self.period, 2) else self.period / 2

    @property
    def repeat_period(self) -> float:
        """The steps after which the loss repeats a pattern that is no ringing, such as an unshuffled epoch's."""
        return self.fitted_rows.repeat * self.every if self.fitted_rows.repeat and cmath.isnan(self.pole) else math.nan

    def _curvature_at(self, pole: complex) -> float:
        if self.method is None or cmath.isnan(pole) or not has_single_loop(self.method):
            return math.nan
        lag, lead, _ = feedback_loop(self.method).coefficients
        with np.errstate(all="ignore"):
            value = complex(-np.polyval(lag, pole) / np.polyval(lead, pole))
        return value.real if abs(value.imag) <= _NEARLY_REAL * abs(value.real) else math.nan

    @property
    def curvature(self) -> float:
        """The curvature at which `method` has that pole. NaN with no linear method, or if no curvature gives it."""
        return self._curvature_at(self.pole)

    @property
    def other_curvatures(self) -> list[float]:
        """Curvatures that would leave the same log, by ringing faster than its rows can show."""
        curvatures = {float(f"{value:.6g}") for value in map(self._curvature_at, self._aliases) if value > 0}
        return sorted(curvatures - {float(f"{self.curvature:.6g}")})

    @property
    def step_times_curvature(self) -> float:
        """The loop gain, were the method heavy ball. A ringing pole gives it with no knowledge of the settings."""
        return abs(1 - self.pole) ** 2 if self.loss_period < math.inf else math.nan

    @property
    def verdict(self) -> str:
        """The trend; but where a pole really fits, "unstable", "ringing" or "not ringing"."""
        if cmath.isnan(self.pole):
            return self.trend
        return "unstable" if self.observed_rate > 1 else "ringing" if self.period < math.inf else "not ringing"

    @property
    def stable(self) -> bool | None:
        """None if the log does not tell."""
        return self.facts.stable

    @property
    def explanation(self) -> list[str]:
        """The verdict in plain words."""
        plain = self.facts.sentences("the loss" if self.is_loss else "the length of a move")
        if cmath.isnan(self.pole):
            return [*plain, self._without_pole()]
        if self.trend == "unstable":
            return [*plain, self._about_pole(), *self._about_curvature()]
        return [self._about_pole(), *plain, *self._about_curvature()]

    def _without_pole(self) -> str:
        if math.isnan(self.repeat_period):
            return "No single pole fits the log, so it gives no rate, ringing or curvature."
        period, gap = round(self.repeat_period), round(self.every)
        epochs = [n for n in range(2, period + 1) if period % n == 0 and gap and math.lcm(n, gap) == period]
        lengths = f" An epoch of {' or '.join(map(str, epochs[:8]))} steps would do that." if len(epochs) > 1 else ""
        return (
            f"The loss repeats a pattern every {period:,} steps. That is not ringing: it is the mark of one epoch "
            f"when the batches are not shuffled, or of a cyclic schedule.{lengths}"
        )

    def _about_pole(self) -> str:
        rate = self.observed_rate
        if rate > 1:
            return f"{'Unstable: a' if self.trend != 'unstable' else 'A'} mode grows by a factor of {rate:.5g} a step."
        pace = f"The distance falls tenfold every {steps_per_digit(rate):.3g} steps."
        if self.verdict == "not ringing":
            return f"Not ringing: the slowest mode decays smoothly. {pace}"
        of_loss = f", so the loss does with {self.loss_period:.4g}" * (self.is_loss and self.loss_period < math.inf)
        return f"Ringing: the iterate oscillates with a period of {self.period:.4g} steps{of_loss}. {pace}"

    def _about_curvature(self) -> Iterator[str]:
        gain = self.step_times_curvature
        if self.method is None:
            if not math.isnan(gain):
                momentum = f"a momentum of {self.observed_rate**2:.3g}"
                yield f"For heavy ball, that implies {momentum} and a step size times curvature of {gain:.4g}."
            yield "Give the step size and the momentum for the curvature itself."
        elif not has_single_loop(self.method):
            yield f"{type(self.method).__name__} has no single linear loop, so the pole gives no curvature."
        elif math.isnan(self.curvature):
            yield f"No curvature gives {self.method} that pole; check the settings, and the steps between rows."
        else:
            yield f"For {self.method}, that implies a curvature of {self.curvature:.4g}."
        if others := self.other_curvatures:
            yield f"A faster oscillation would look the same, at curvature {', '.join(f'{c:.4g}' for c in others[:4])}."
        if self.verdict == "ringing" and self.curvature > 0 and gain < 1:
            critical = (1 - math.sqrt(gain)) ** 2
            yield f"With this step size, heavy ball with a momentum of {critical:.2g} would damp that mode critically."
