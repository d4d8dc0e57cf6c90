"""What the lab shows for one setting, as plain arrays and text."""

import functools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab.scenes import Scene
from ctrl_momentum.lab.settings import Settings

STEPS = 150
#: Two rows, x and y.
Curve = Any


def _curve(x: Any, y: Any) -> Curve:
    """What a browser can draw: nothing near overflow."""
    return np.clip([x, y], -1e12, 1e12)


def _complex(values: Any) -> Curve:
    return _curve(np.real(values), np.imag(values))


def _series(values: Any) -> Curve:
    return _curve(np.arange(len(values)), values)


def _errors(values: Any) -> Curve:
    return _series(np.clip(values / (values[0] or 1.0), 1e-14, None))


def _shown(value: float, unit: str = "") -> str:
    return "–" if math.isnan(value) else "∞" if math.isinf(value) else f"{value:.4g}{unit}"


@dataclass(frozen=True, eq=False)
class Frame:
    """One setting on its scene. `curves`, `numbers` and `sentence` are quick; `slow_figures` may be slow."""

    settings: Settings
    scene: Scene

    @cached_property
    def method(self) -> cm.Method:
        return self.settings.optimizer

    @cached_property
    def options(self) -> dict[str, Any]:
        """The arguments that `simulate` and `assess` share."""
        settings, has_rows = self.settings, hasattr(self.scene.problem, "samples")
        start = self.scene.start_at(settings.x1, settings.x2)
        random = {"noise": settings.noise, "batch_size": settings.batch_size if has_rows else 0}
        return {
            "x0": start,
            "steps": STEPS,
            "delay": settings.delay,
            "seed": 0,
            **{k: v for k, v in random.items() if v},
        }

    @property
    def noisy(self) -> bool:
        return "noise" in self.options or "batch_size" in self.options

    @cached_property
    def assessment(self) -> cm.Assessment:
        """The assessment without noise, which is immediate."""
        return cm.assess(self.method, self.scene.problem, self.options["x0"], STEPS, self.settings.delay).formulas

    @cached_property
    def run(self) -> cm.Run:
        return cm.simulate(self.method, self.scene.problem, **self.options) if self.noisy else self.assessment.run

    @cached_property
    def loops(self) -> list[cm.FeedbackLoop]:
        """The loops at the least and the greatest curvature."""
        return [cm.feedback_loop(self.method, c, self.settings.delay).formulas for c in (self.scene.m, self.scene.L)]

    @cached_property
    def cascade(self) -> cm.Cascade | None:
        try:
            return cm.cascade(self.method, self.scene.L)
        except cm.InputError:
            return None

    @cached_property
    def curves(self) -> dict[str, Curve]:
        flat, steep = self.loops
        comparison, response = self.assessment.comparison, steep.frequency_response(160)
        assert comparison is not None
        locus = cm.pole_map(self.method, self.scene.L * np.linspace(0, 1.15, 70) ** 2, self.settings.delay)
        frequency = np.log10(response.frequency)
        curves = {
            "flat_poles": _complex(flat.poles),
            "steep_poles": _complex(steep.poles),
            "zeros": _complex(steep.zeros),
            "locus": _complex(locus.poles.ravel()),
            "path": _curve(*self.scene.drawn(self.run.x).T),
            "start": _curve(*self.scene.drawn(self.run.x[:1]).T),
            "actual": _errors(self.run.errors),
            "predicted": _errors(comparison.predicted_errors),
            "flat_step": _series(flat.step_response(100).x),
            "steep_step": _series(steep.step_response(100).x),
            "gain": _curve(frequency, response.decibels),
            "phase": _curve(frequency, response.degrees),
            "nyquist": _complex(response.response),
            "setting": _curve([self.settings.step_size], [self.method.parameters.get("beta", 0.0)]),
            **self._margin_marks(response),
        }
        signals = self.cascade.signals(self.scene.problem, self.run.query[:61]) if self.cascade else {}
        speeds = np.array(
            [signals[name] @ self.scene.view.basis[:, -1] if signals else [] for name in ("command", "velocity")]
        )
        command, velocity = speeds / (np.abs(speeds).max(initial=0) or 1)
        return {**curves, "command": _series(command), "velocity": _series(velocity)}

    def _margin_marks(self, response: cm.FrequencyResponse) -> dict[str, Curve]:
        marks = {}
        for name, at, values, level in (
            ("gain", response.phase_crossover, response.decibels, 0),
            ("phase", response.margins.crossover, response.degrees, -180),
        ):
            marks[f"{name}_margin"] = _curve(np.log10([at, at]), [np.interp(at, response.frequency, values), level])
            marks[f"{name}_point"] = _complex([np.interp(at, response.frequency, response.response)])
        return marks

    @cached_property
    def numbers(self) -> dict[str, str]:
        assessment = self.assessment
        return {
            "Local rate": _shown(assessment.predicted_rate),
            "Observed rate": _shown(math.nan if self.noisy else assessment.observed_rate),
            "Gain margin": _shown(assessment.gain_margin, "×"),
            "Phase margin": _shown(assessment.phase_margin, "°"),
            "Delay margin": _shown(assessment.delay_margin, " steps"),
            "Final distance": _shown(float(self.run.errors[-1])),
        }

    @property
    def sentence(self) -> str:
        return self.assessment.headline

    @property
    def script(self) -> str:
        """A program that prints the numbers on show."""
        quiet = f"x0, steps={STEPS}, delay={self.settings.delay}"
        random = "".join(f", {name}={self.options[name]!r}" for name in ("noise", "batch_size") if name in self.options)
        start = self.options["x0"].tolist() if self.settings.x1 is not None or len(self.scene.start) < 3 else None
        return f"""import numpy as np
import ctrl_momentum as cm

{self.scene.code}
method = cm.{self.method!r}
x0 = {start}
found = cm.assess(method, problem, {quiet})
run = cm.simulate(method, problem, {quiet}{random}, seed=0)
print(found)
print("final distance", run.errors[-1])
"""

    def computed(self) -> "Frame":
        """This frame, once its quick parts are known to work."""
        _ = self.curves, self.numbers, self.sentence
        return self

    def slow_figures(self) -> dict[str, Any]:
        """The certificate; and with noise, the verdict and the prediction that take it into account."""
        assessment = (
            cm.assess(self.method, self.scene.problem, **self.options).formulas if self.noisy else self.assessment
        )
        certificate, later = assessment.certificate, {"sentence": assessment.headline}
        proved = (
            "–" if certificate is None else {"counterexample": "none: it can fail"}.get(certificate.status, "unknown")
        )
        later["certified"] = _shown(certificate.rate) if certificate and certificate.rate else proved
        return {**later, "predicted": _errors(assessment.ensemble.predicted**0.5)} if assessment.ensemble else later

    @property
    def map_key(self) -> tuple[Any, ...]:
        """What the (s, β) map depends on."""
        method = cm.HeavyBall(1, 0) if self.method.momentum_name() is None else self.method
        return method.replace(step_size=1e-6 / self.scene.L, beta=0.0), self.scene.m, self.scene.L, self.settings.delay


@functools.lru_cache(64)
def rate_map(method: cm.Method, m: float, L: float, delay: int) -> dict[str, Any]:
    """The steps for each tenfold fall over (s, β), as an image; NaN where it is unstable."""
    top = cm.stability_region(method, [m, L], delay).step_sizes[-1]
    cells = (np.arange(120) + 0.5) / 120
    rates = cm.sweep(method, [m, L], beta=cells, step_size=top * cells, delay=delay).values
    with np.errstate(all="ignore"):
        image = np.where(rates < 1, -1 / np.log10(rates), np.nan).astype(np.float32)
    return {"image": [image], "width": [top]}
