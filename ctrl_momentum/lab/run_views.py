"""Views of the real run."""

from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab.drawing import Axis, Box, Mark
from ctrl_momentum.lab.study import STEPS, Study
from ctrl_momentum.lab.view import View

_STEP_AXIS = Axis("step", 0, STEPS)
_ERRORS = Box(_STEP_AXIS, Axis("distance, over the first", 1e-10, 1e3, True, (1e-9, 1e-6, 1e-3, 1)))
_SIGNAL_STEPS = 60
_SIGNALS = Box(Axis("step", 0, _SIGNAL_STEPS), Axis("velocity, over the peak", -1.1, 1.1))
NO_CASCADE = "Only momentum methods are a position loop round a velocity loop."


def path(study: Study) -> View:
    scene = study.scene
    box, (x, y) = scene.box, scene.drawn(study.assessment.run.x).T
    count = min(box.x.until_gone(x), box.y.until_gone(y)) if study.assessment.run.diverged else None
    view = View("Path: click to move the start", box, [scene.outline], action="click")
    view.marks = [box.line(x[:count], y[:count], "run thin"), box.dots(x[0], y[0], "run start")]
    view.key = [("dots run", "start")]
    if study.assessment.terrain.has_minimizer:
        view.backdrop.append(box.dots(scene.view.target[0], scene.view.target[1], "target"))
        view.key.append(("dots target", "equilibrium" if scene.spectrum.is_game else "minimiser"))
    view.note = "" if scene.problem.has_value else "The contours are those of the field's length."
    return view


def _relative(errors: Any, style: str) -> Mark:
    return _ERRORS.series(errors / (errors[0] or 1.0), style)


def error(study: Study) -> View:
    assessment = study.assessment
    view = View("Model against actual", _ERRORS, key=[("run", "real run")])
    try:
        view.marks.append(_relative(assessment.run.errors, "run thick"))
    except cm.NoMinimizerError:
        view.note = "There is no minimiser to measure the distance from."
        return view
    if assessment.refusal:
        view.note = "The rule has no linear model of its own."
    elif study.is_noisy:

        def ensemble() -> list[Mark]:
            if not (runs := assessment.ensemble):
                return []
            return [_relative(runs.actual**0.5, "mean"), _relative(runs.predicted**0.5, "model dashed")]

        view.late = ensemble
        view.key += [("mean", "many runs, rms"), ("model dashed", "model, rms")]
    elif comparison := assessment.comparison:
        view.marks.append(_relative(comparison.predicted_errors, "model dashed"))
        view.key.append(("model dashed", "linear model"))
    return view


def _steepest(study: Study) -> int:
    """Which of the view's axes runs across the valley."""
    return int(len(study.scene.start) > 2)


def iterate(study: Study) -> View:
    scene, index = study.scene, _steepest(study)
    box = Box(_STEP_AXIS, (scene.box.x, scene.box.y)[index])
    places = scene.view.project(study.assessment.run.x)[:, index]
    places = places[: box.y.until_gone(places)] if study.assessment.run.diverged else places
    return View("The iterate", box, [box.level(scene.view.target[index])], [box.series(places, "run thin")])


def signals(study: Study) -> View:
    view = View("The velocity loop's signals", _SIGNALS, note=NO_CASCADE)
    if study.cascade:
        recorded = study.cascade.signals(study.scene.problem, study.assessment.run.query[: _SIGNAL_STEPS + 1])
        speeds = np.array([recorded[name] @ study.scene.view.basis[:, -1] for name in ("command", "velocity")])
        speeds = speeds / (np.abs(speeds).max(initial=0) or 1)
        view.marks = [_SIGNALS.series(speeds[0], "run dashed"), _SIGNALS.series(speeds[1], "model")]
        view.key, view.note = [("run dashed", "commanded, r"), ("model", "actual, v")], ""
    return view
