"""What a design must achieve, and how far a method is from that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import InputError, curvature_range, number, one_of, positive, whole
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.spectral import local_rate
from ctrl_momentum.linear.worst import worst_loop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.momentum import best_quadratic_rate
from ctrl_momentum.methods.tracing import has_single_loop
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.sweeps.predicted import predict_grid
from ctrl_momentum.synthesis.family import OwnFamily

FUNCTION_CLASSES = ("smooth", "quadratic")
#: The look-ahead that each family allows. None leaves it free.
FAMILIES = {
    "any": (None,),
    "torch": ("none", "beta"),
    "keras": ("none", "beta"),
    "optax": ("none", "beta"),
    "heavy-ball": ("none",),
    "nesterov": ("beta",),
    "gradient-descent": ("none",),
}
#: Each demand is a least value (+1) or a greatest (−1).
DEMANDS = {"gain_margin": 1, "phase_margin": 1, "overshoot": -1, "noise_variance": -1}
MAX_DELAY = {"smooth": 10, "quadratic": 50}
MAX_DRIFT_ORDER = 2
#: The figures that a certificate can extend from quadratics to all smooth functions.
_PROVABLE = ("rate", "gain_margin")
#: Beyond this L/m, too few digits of 1 − rate are left to rank methods by.
_MAX_CONDITION = 1e10
#: What an infinite or undefined figure adds to the shortfall: as much as missing the demand by a factor of 5e21.
_INFINITE_MISS = 50.0


class InfeasibleError(InputError):
    """No method was found that meets the specification. The message names the demand in the way."""


@dataclass(frozen=True)
class Specification:
    """`design` describes the fields."""

    m: float
    L: float
    function_class: str
    gain_margin: float
    phase_margin: float | None
    overshoot: float | None
    noise_variance: float | None
    delay: int
    drift_order: int
    family: str | OwnFamily

    def __post_init__(self) -> None:
        curvature_range(self.m, self.L)
        one_of("function_class", self.function_class, FUNCTION_CLASSES)
        if not isinstance(self.family, OwnFamily):
            one_of("family", self.family, FAMILIES)
        number("gain_margin", self.gain_margin, least=1)
        if self.phase_margin is not None and positive("phase_margin", self.phase_margin) >= 180:
            raise InputError(f"phase_margin is {self.phase_margin}; it is in degrees, and must be below 180")
        if self.overshoot is not None:
            number("overshoot", self.overshoot, least=0)
        if self.noise_variance is not None:
            positive("noise_variance", self.noise_variance)
        object.__setattr__(self, "delay", whole("delay", self.delay, most=MAX_DELAY[self.function_class]))
        object.__setattr__(self, "drift_order", whole("drift_order", self.drift_order, most=MAX_DRIFT_ORDER))
        if _MAX_CONDITION * self.m < self.L:
            raise InputError(f"L/m is {self.L / self.m:g}; the limit for a design is 1e10")

    @cached_property
    def demands(self) -> dict[str, float]:
        """The demands that were made, apart from mere stability."""
        made = {name: getattr(self, name) for name in DEMANDS if getattr(self, name) is not None}
        return {name: value for name, value in made.items() if (name, value) != ("gain_margin", 1)}

    @property
    def needs_margin_proof(self) -> bool:
        """Whether a gain margin is demanded on a class for which stable poles do not settle it."""
        return self.function_class == "smooth" and "gain_margin" in self.demands

    @property
    def scope(self) -> dict[str, str]:
        """Where each figure holds: "proved" or "exact" on the whole class, or only "local"."""
        figures = ("rate", *DEMANDS)
        if self.function_class == "quadratic":
            return dict.fromkeys(figures, "exact")
        return {name: "proved" if name in _PROVABLE else "local" for name in figures}

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.between(self.m, self.L)

    @property
    def limit(self) -> float:
        """The best known rate for this class, delay and drift, with no other demand."""
        quadratic = best_quadratic_rate(self.m, self.L) ** (1 / ((self.delay + 1) * (self.drift_order + 1)))
        smooth = (1 - math.sqrt(self.m / self.L)) ** (1 / (self.delay + 1))
        return max(quadratic, smooth) if self.function_class == "smooth" else quadratic

    def measure(self, method: Method, metric: str) -> float:
        """The metric's worst value over [m, L]."""
        if isinstance(self.family, OwnFamily) and not has_single_loop(method):
            if metric == "rate":
                return local_rate(method, self.spectrum, self.delay)
            return worst_loop(feedback_loop(method, self.L, self.delay), self.spectrum, metric).figure(metric)
        stop = np.zeros(1, dtype=bool)
        return float(predict_grid(method, (), metric, self.spectrum, 1.0, self.delay, compiled=False, stop=stop))

    def shortfall(self, figures: dict[str, Any]) -> float:
        """By how much these figures miss the demands, each as a share of its size; 0 if they meet them all."""
        total = 0.0
        for name, demand in self.demands.items():
            # A demand of no overshoot has no size, so that one is measured against 1 % more.
            size = demand + 1 if name == "overshoot" else demand
            missed = DEMANDS[name] * (demand - figures[name]) / size
            if math.isnan(missed) or missed == math.inf:
                total += _INFINITE_MISS
            elif missed > 0:
                total += math.log1p(missed)
        return total
