"""The state of the page, and its presets."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import ctrl_momentum as cm

PROBLEMS = ("valley", "regression", "rosenbrock", "double-well", "cycle-trap", "game")
VIEWS = ("poles", "path", "error", "map", "step", "gain", "phase", "nyquist", "iterate", "signals", "diagram")
#: The names under which the user's own method and problem are offered.
OWN, FILE = "own", "file"
BOUNDS = {
    "step_size": (1e-100, 1e100),
    "beta": (-1.0, 1.05),
    "extra": (0.0, 2.0),
    "kappa": (1.0, 1e4),
    "delay": (0, 10),
    "noise": (0.0, 1.0),
    "batch_size": (0, 64),
    "x1": (-1e12, 1e12),
    "x2": (-1e12, 1e12),
}


@dataclass(frozen=True)
class Settings:
    """`extra` is the method's third parameter, a `batch_size` of 0 is the full batch, and x1, x2 move the start."""

    method: str = "heavy-ball"
    step_size: float = 1.0
    beta: float = 0.8
    extra: float = 0.5
    problem: str = "valley"
    kappa: float = 25.0
    delay: int = 0
    noise: float = 0.0
    batch_size: int = 0
    x1: float | None = None
    x2: float | None = None
    views: tuple[str, ...] = VIEWS
    pin: "Settings | None" = None

    def changed(self, **changes: Any) -> "Settings":
        """A copy with each number brought within its bounds."""
        for name in BOUNDS.keys() & changes.keys():
            if changes[name] is not None:
                low, high = BOUNDS[name]
                changes[name] = type(low)(min(max(changes[name], low), high))
        return dataclasses.replace(self, **changes)

    def tuned_as(self, method: cm.Method) -> "Settings":
        """A copy with this method's step size and momentum."""
        roles = {"step_size": method.step_name(), "beta": method.momentum_name()}
        return self.changed(**{role: getattr(method, name) for role, name in roles.items() if name})

    @property
    def uses_own(self) -> bool:
        """Whether showing this runs the user's rule."""
        return OWN in (self.method, self.pin and self.pin.method)

    @property
    def bare(self) -> "Settings":
        """What the numbers depend on: these settings without the pin and the choice of views."""
        return dataclasses.replace(self, views=VIEWS, pin=None)


def _preset(name: str, method: cm.Method, views: str, **changes: Any) -> Settings:
    return Settings(name, views=tuple(views.split()), **changes).tuned_as(method)


PRESETS = {
    "zig-zag": _preset(
        "gradient-descent", cm.GradientDescent.optimal(0.1, 1), "path error poles", kappa=10.0, x1=0.1, x2=1.0
    ),
    "integral-control": _preset("gradient-descent", cm.GradientDescent(0.5), "poles step error", kappa=4.0),
    "ringing": _preset("heavy-ball", cm.HeavyBall(0.2, 0.9), "poles step error", kappa=4.0),
    "critical-damping": _preset("heavy-ball", cm.HeavyBall.robust(0.04, 1, rate=0.8), "poles step error"),
    "polyak": _preset("heavy-ball", cm.HeavyBall.optimal(0.01, 1), "map poles error", kappa=100.0),
    "double-loop": _preset("heavy-ball", cm.HeavyBall(0.01, 0.81), "signals step diagram", kappa=1.0),
    "edge": _preset("heavy-ball", cm.HeavyBall(3.79, 0.9), "poles error map nyquist"),
    "delay": _preset("heavy-ball", cm.HeavyBall(0.08, 0.9), "gain phase nyquist map diagram", kappa=4.0, delay=1),
    "nesterov": _preset("nesterov", cm.Nesterov(0.5, 0.9), "poles step gain phase"),
    "mini-batches": _preset(
        "heavy-ball", cm.HeavyBall(0.1, 0.8), "error path map", problem="regression", kappa=10.0, batch_size=4
    ),
    "3-cycle": _preset("heavy-ball", cm.HeavyBall.optimal(1, 25), "path iterate error poles", problem="cycle-trap"),
    "measuring": _preset("heavy-ball", cm.HeavyBall(0.1, 0.9), "poles step gain phase", kappa=4.0),
    "saturation": _preset(
        "clipped-momentum", cm.ClippedMomentum(5.0, 0.8), "iterate path error poles", kappa=4.0, extra=0.1
    ),
    "adam": _preset("adam", cm.Adam(0.05), "iterate path error poles"),
    "game": _preset("gradient-descent", cm.GradientDescent(0.5), "path poles error", problem="game", kappa=10.0),
}
