"""A clip, a sign or a tanh, and the gain that it has for a sinusoid: its describing function."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array

# The points on one turn of a sinusoid. A kink between two of them moves its mean and its gain by about 1e-5.
_TURN = 512
_SINE = np.sin(2 * np.pi * (np.arange(_TURN) + 0.5) / _TURN)


@dataclass(frozen=True)
class Nonlinearity:
    """A function of the `kind` "clip", "sign" or "tanh", whose values lie from `low` to `high`."""

    kind: str
    low: float
    high: float

    def __call__(self, signal: Any) -> Any:
        if self.kind == "clip":
            return np.minimum(np.maximum(signal, self.low), self.high)
        return np.sign(signal) if self.kind == "sign" else np.tanh(signal)

    def slope(self, signal: Any) -> Array:
        """The derivative, wherever there is one."""
        if self.kind == "tanh":
            return 1 - np.tanh(signal) ** 2
        return np.where((self.kind == "clip") & (self.low < signal) & (signal < self.high), 1.0, 0.0)

    @property
    def is_odd(self) -> bool:
        return self.low == -self.high

    @property
    def level(self) -> float:
        """The size of the nearest bound other than 0, which sets the scale of a cycle."""
        return min((abs(bound) for bound in (self.low, self.high) if 0 < abs(bound) < math.inf), default=1.0)

    def over_sinusoid(self, amplitude: float, bias: float) -> Array:
        """The values over one turn of a sinusoid about `bias`."""
        return self(bias + amplitude * _SINE)

    def gain(self, amplitude: float, bias: float = 0.0) -> float:
        """N(a): the first harmonic of the value over a sinusoid about `bias`, as a share of that sinusoid."""
        import control

        if self.kind == "sign":
            function = control.relay_hysteresis_nonlinearity(1.0, 0.0)
        elif self.kind == "clip" and self.is_odd:
            function = control.saturation_nonlinearity(self.high)
        else:
            # python-control's closed form for uneven bounds leaves out the bias, so it integrates this one.
            function = _Shifted(self, bias)
        return float(control.describing_function(function, [amplitude], num_points=_TURN)[0].real)


@dataclass(frozen=True)
class _Shifted:
    """A nonlinearity about a bias, for python-control, which calls it on one number at a time."""

    function: Nonlinearity
    bias: float

    def __call__(self, offset: float) -> float:
        signal, function = self.bias + offset, self.function
        return math.tanh(signal) if function.kind == "tanh" else min(max(signal, function.low), function.high)
