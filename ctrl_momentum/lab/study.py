"""One setting on its scene: the assessment that every curve, number and word is read from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ctrl_momentum as cm
from ctrl_momentum.lab.given import Given
from ctrl_momentum.lab.rules import Rule
from ctrl_momentum.lab.scenes import SHAPED, Scene, scene_for
from ctrl_momentum.lab.settings import Settings

STEPS = 150


@dataclass(frozen=True, eq=False)
class Study:
    settings: Settings
    rule: Rule
    given: Given | None

    @cached_property
    def method(self) -> cm.Method:
        return self.rule.method(self.settings)

    @cached_property
    def _usual_scene(self) -> Scene:
        return scene_for(self.settings.problem, self.settings.kappa, self.given)

    @cached_property
    def scene(self) -> Scene:
        """The double well is described by the well that the run ends in."""
        scene = self._usual_scene
        if scene.name == "double-well":
            run = cm.simulate(self.method, scene.problem, **self.options)
            hilltop = scene.problem.constant / 4  # type: ignore[attr-defined]
            if not run.diverged and run.final[0] > hilltop:
                return scene_for("shallow-well", 1.0, None)
        return scene

    @property
    def has_rows(self) -> bool:
        return hasattr(self._usual_scene.problem, "samples")

    @cached_property
    def unused(self) -> dict[str, str]:
        """The settings that have no effect with this method and problem, each with the reason."""
        roles = {"step_size": "step size", "beta": "momentum", "extra": "third parameter"}
        kind, names = type(self.rule.template).__name__, self.rule.names
        reasons = {name: f"{kind} has no {role}" for name, role in roles.items() if name not in names}
        if self.settings.problem not in SHAPED:
            reasons["kappa"] = "this problem's curvatures are fixed"
        if not self.has_rows:
            reasons["batch_size"] = "this problem has no rows"
        if len(self._usual_scene.start) == 1:
            reasons["x2"] = "this problem has one unknown"
        return reasons

    @cached_property
    def options(self) -> dict[str, Any]:
        """The arguments of `assess`, after the method and the problem."""
        settings = self.settings
        random = {"noise": settings.noise, "batch_size": settings.batch_size * self.has_rows}
        return {
            "x0": self._usual_scene.start_at(settings.x1, settings.x2),
            "steps": STEPS,
            "delay": settings.delay,
            **{name: value for name, value in random.items() if value},
        }

    @property
    def is_noisy(self) -> bool:
        """Whether the verdict and the rates take an ensemble of runs, and so are slow."""
        return "noise" in self.options or "batch_size" in self.options

    @cached_property
    def assessment(self) -> cm.Assessment:
        return cm.assess(self.method, self.scene.problem, **self.options).formulas

    @cached_property
    def loops(self) -> dict[str, cm.FeedbackLoop]:
        """The model's loops at the least ("flat") and the greatest ("steep") curvature. One curvature is "steep"."""
        if self.assessment.model is None:
            return {}
        curvatures = self.assessment.model_spectrum.samples()
        ends = {"flat": curvatures[0], "steep": curvatures[-1]}
        if ends["flat"] in (ends["steep"], ends["steep"].conjugate()):
            del ends["flat"]
        steep = self.assessment.loop(ends["steep"])
        return {name: steep.at(curvature) for name, curvature in ends.items()} if steep else {}

    @property
    def has_quick_margins(self) -> bool:
        """With several calls a step or a complex curvature, margins and step limits take a search."""
        return all(loop.is_single for loop in self.loops.values())

    @cached_property
    def response(self) -> cm.FrequencyResponse | None:
        steep = self.loops.get("steep")
        return steep.frequency_response(120) if steep and steep.is_single else None

    @cached_property
    def cascade(self) -> cm.Cascade | None:
        if self.assessment.refusal or not self.scene.spectrum.is_real:
            return None
        try:
            return cm.cascade(self.method, self.scene.spectrum.greatest)
        except cm.InputError:
            return None

    @cached_property
    def measured(self) -> cm.Measured | None:
        """Experiments on the real rule in small signals, if it is linear in those."""
        try:
            measured = cm.measure(self.method, self.scene.problem, self.settings.delay, self.options["x0"])
        except cm.InputError:
            return None
        return measured if measured.is_linear else None

    @property
    def summary(self) -> str:
        """The setting in a line."""
        conditions = [f"κ = {self.settings.kappa:.4g}"] * (self.settings.problem in SHAPED)
        for name in ("delay", "noise", "batch_size"):
            conditions += [f"{name.replace('_', ' ')} {value:g}" for value in [self.options.get(name)] if value]
        return ", ".join([f"{self.method} on {self.settings.problem}", *conditions])

    @property
    def script(self) -> str:
        """A program that prints the verdict and the numbers on show."""
        arguments = "".join(f", {name}={value!r}" for name, value in self.options.items() if name != "x0")
        return f"""import numpy as np
import ctrl_momentum as cm

{self.scene.code}
{self.rule.code(self.method)}
x0 = {self.options["x0"].tolist()}
assessment = cm.assess(method, problem, x0{arguments})
print(assessment.headline)
print(assessment)
"""
