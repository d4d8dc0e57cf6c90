"""The results of `design` and `pareto_front`."""

import math
from functools import cached_property

import numpy as np

from ctrl_momentum.certificates.certificate import Certificate
from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.calling import is_built_in
from ctrl_momentum.methods.frameworks import framework_calls
from ctrl_momentum.methods.tracing import trace_all
from ctrl_momentum.results import Result, result
from ctrl_momentum.synthesis.margin import ProvedMargin, widest_margin
from ctrl_momentum.synthesis.specification import Specification

#: Faster rates count as this one, so that a deadbeat design takes a finite share of the steps.
_DEADBEAT_RATE = 1e-3


@result
class Design(Result):
    """A method that meets a specification, with its figures and the `scope` in which each holds.

    Attributes
    ----------
    rate
        On smooth functions the rate that `certificate` proves; on quadratics the worst local rate in [m, L].
    local_gain_margin, phase_margin, overshoot, noise_variance
        Each the worst over the quadratics in [m, L]. On other functions they hold only near the minimiser.
    assumptions
        What must hold for these figures to.
    """

    method: Method
    specification: Specification
    rate: float
    local_gain_margin: float
    phase_margin: float
    overshoot: float
    noise_variance: float
    certificate: Certificate | None
    assumptions: tuple[str, ...]
    _demanded_margin: ProvedMargin | None
    shown = (
        "method",
        "rate",
        "limit",
        "slowdown",
        "gain_margin",
        "phase_margin",
        "overshoot",
        "noise_variance",
        "scope",
        "assumptions",
    )
    stored = ("local_gain_margin", "code", "frameworks")

    @property
    def gain_margin(self) -> float:
        """The method converges on the whole class with its gradient scaled by any factor from 1 up to this."""
        return self._widest_margin.factor if self._widest_margin else self.local_gain_margin

    @property
    def margin_certificate(self) -> Certificate | None:
        """On smooth functions, the proof of `gain_margin`: a certificate for curvatures from m to gain_margin·L."""
        return self._widest_margin.certificate if self._widest_margin else None

    @cached_property
    def _widest_margin(self) -> ProvedMargin | None:
        """It takes several proofs, so it waits until it is asked for."""
        if self._demanded_margin is None:
            return None
        return widest_margin(self.method, self.specification, self._demanded_margin, self.local_gain_margin)

    @property
    def scope(self) -> dict[str, str]:
        """For each figure: "proved" on the smooth class, "exact" on the quadratic one, or only "local"."""
        return self.specification.scope

    @property
    def limit(self) -> float:
        """The best known rate for this class, delay and drift, with as many gradients a step and no other demand.

        It is 0 for a rule that calls `resolvent`, since one implicit step can get as near as one likes.
        """
        if "resolvent" in self._calls:
            return 0.0
        return self.specification.limit ** (len(self._calls) / self.method.period)

    @cached_property
    def _calls(self) -> list[str]:
        """The kind of each call in a period, on a problem with no nonsmooth term."""
        return [kind for step in trace_all(self.method).cycle for kind in step.kinds]

    @property
    def slowdown(self) -> float:
        """The steps that this design needs for each step at the limit; NaN for an implicit rule, which has none."""
        if "resolvent" in self._calls:
            return math.nan
        return math.log(max(self.limit, _DEADBEAT_RATE)) / math.log(max(self.rate, _DEADBEAT_RATE))

    @property
    def code(self) -> str:
        """Python that builds the method, where the class is defined if it is the user's own."""
        if not is_built_in(self.method):
            return f"method = {self.method!r}"
        return f"import ctrl_momentum as cm\nmethod = cm.{self.method!r}"

    @property
    def frameworks(self) -> dict[str, str]:
        """The line that builds the method in each framework that can run it."""
        return framework_calls(self.method)


@result
class ParetoFront(Result):
    """The fastest design at each level of one demand, `against`, from the loosest to the tightest that can be met."""

    against: str
    designs: tuple[Design, ...]
    shown = ("against", "values", "rates", "scope")
    stored = ("designs",)

    @property
    def values(self) -> Array:
        """What each design achieves of that demand."""
        return np.array([getattr(design, self.against) for design in self.designs])

    @property
    def rates(self) -> Array:
        return np.array([design.rate for design in self.designs])

    @property
    def scope(self) -> dict[str, str]:
        """Where the rates and the values hold, as in `Design.scope`."""
        return {name: self.designs[0].scope[name] for name in ("rate", self.against)}
