"""What `identify` found."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.identification.experiments import Decay
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.matrices import multipliers
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, result

if TYPE_CHECKING:
    from control import StateSpace

#: The least fit at which a model is handed out. The check's own scatter reaches 0.02 for a sign method.
GOOD_FIT = 0.95
# A gain that changes by more than this share over the steps measured is remarked on.
_DRIFTING = 0.05
_NO_DECAY = Decay()


@result
class Identification(Result):
    """The linear controller that `optimizer` acts as after so many `steps` of gradient `noise`.

    If the fit is poor, `trusted` is False, and asking for the model or its figures raises `NotLinearError`.

    Attributes
    ----------
    fit
        1 less the greatest gap between the `predicted` and the `measured` step response, whose height is 1. The
        latter is the real closed loop's mean, at `curvature`, and the model was not fitted to it.
    period
        The steps after which the optimizer repeats. `poles`, `zeros` and `pid` take a period as their step, with the
        gradient held over it.
    drift
        The share by which the gain grew over the second half of the steps.
    """

    optimizer: Method
    noise: float
    steps: int
    period: int = 1
    drift: float = math.nan
    curvature: float = math.nan
    predicted: Array | None = None
    measured: Array | None = None
    _rule: Method | None = None
    #: The filter in front of the integrator, as a numerator and a denominator.
    _filter: Any = None
    _decay: Decay = _NO_DECAY
    _remarks: tuple[str, ...] = ()
    stored = ("curvature", "predicted", "measured")

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        model = ("method", "period", "poles", "zeros", "pid") if self.trusted else ()
        return ("optimizer", "noise", "steps", "fit", "trusted", *model, "drift", "explanation")

    @property
    def fit(self) -> float:
        """From 0 to 1. At 0.97, the model's step response is within 3 % of the real one."""
        if self.predicted is None or self.measured is None:
            return 0.0
        return float(np.fmax(1 - np.abs(self.predicted - self.measured).max(), 0.0))

    @property
    def trusted(self) -> bool:
        """Whether the fit is at least 0.95."""
        return self.fit >= GOOD_FIT

    def _if_trusted(self, value: Any) -> Any:
        if not self.trusted:
            raise NotLinearError(" ".join([*self.explanation, "simulate() and measure() still run it."]))
        return value

    @property
    def method(self) -> Method:
        """The model as a linear rule, whose iterate is the optimizer's query point, and with the same step size."""
        return self._if_trusted(self._rule)

    @property
    def system(self) -> "StateSpace":
        """K(z), from −gradient to the query point. With a period, it has an input and an output for each step of it."""
        return feedback_loop(self.method, curvature=1.0).open

    @property
    def poles(self) -> Array:
        """The controller's poles, the integrator's first. A coupled weight decay moves them all."""
        bottom = self._if_trusted(self._filter)[1]
        if not self._decay.coupled:
            return np.r_[self._integrator, np.sort(np.roots(bottom))[::-1]]
        # The states that only hold a period's gradients add poles at 0.
        poles = multipliers(feedback_loop(self.method).phases, 0.0, 0)
        return np.real_if_close(np.sort(poles[np.argsort(np.abs(poles))[-len(bottom) :]])[::-1])

    @property
    def _integrator(self) -> float:
        """Its pole, over a period."""
        return (1 - self._decay.leak) ** self.period

    @property
    def zeros(self) -> Array:
        """The controller's zeros."""
        return np.sort(np.roots(self._if_trusted(self._filter)[0]))[::-1]

    @property
    def pid(self) -> dict[str, float]:
        """The PID controller that matches it at low frequency: z·K = ki/u + kp + kd·u + …, where u = 1 − 1/z.

        For a momentum method these are its `pid_gains`. Weight decay of either kind is left out.
        """
        delay = np.polynomial.Polynomial([1, -1])
        top, bottom = (
            np.r_[np.polynomial.Polynomial(part)(delay).coef, 0, 0] for part in self._if_trusted(self._filter)
        )
        ki = top[0] / bottom[0]
        kp = (top[1] - ki * bottom[1]) / bottom[0]
        kd = (top[2] - kp * bottom[1] - ki * bottom[2]) / bottom[0]
        return {"kp": float(kp), "ki": float(ki), "kd": float(kd)}

    def response(self, frequency: Any) -> Array:
        """K at these frequencies, in rad/step, up to π over the period."""
        top, bottom = self._if_trusted(self._filter)
        z = np.exp(1j * self.period * np.asarray(frequency))
        undecayed = np.polyval(top, z) / np.polyval(bottom, z) / (z - self._integrator)
        return undecayed / (1 + self._decay.coupled * undecayed)

    @property
    def explanation(self) -> list[str]:
        """How far the model can be believed, in plain words."""
        name, told = type(self.optimizer).__name__, []
        if self.trusted:
            percent = math.ceil(1000 * (1 - self.fit)) / 10
            told.append(
                f"The model predicts the real loop's mean step response within {percent:g} %. It holds "
                f"while the gradient is small beside noise of {self.noise:g}."
            )
        else:
            told.append(f"No linear model fits {name} at noise {self.noise:g}, so none is given.")
            if self.fit > 0:
                told.append(f"The best one misses the real loop's mean step response by {100 * (1 - self.fit):.0f} %.")
        if abs(self.drift) > _DRIFTING:
            # The drift is extrapolated, and a gain can lose no more than itself.
            change = 100 * max(self.drift, -1)
            told.append(
                f"Its gain changed by {change:+.0f} % from step {self.steps // 2:,} to {self.steps:,}, so a "
                "model is for that last step only; steps= chooses another."
            )
        return [*told, *self._remarks]
