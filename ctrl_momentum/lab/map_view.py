"""The map of speed over the step size and the momentum."""

import contextlib
import functools
import itertools
from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab.drawing import SIZE, Axis, Box, Mark
from ctrl_momentum.lab.rules import RULES, Rule
from ctrl_momentum.lab.scenes import Scene
from ctrl_momentum.lab.settings import OWN, Settings
from ctrl_momentum.lab.study import Study
from ctrl_momentum.lab.view import View

#: The most steps for each tenfold fall, in each band of colour but the last.
_BANDS = (5, 10, 20, 40, 100, 300)
_KEY = [
    *((f"band band-{i}", f"≤{most}") for i, most in enumerate(_BANDS)),
    (f"band band-{len(_BANDS)}", "more"),
    (f"band band-{len(_BANDS) + 1}", "unstable"),
]
_COLUMNS, _ROWS = 100, 50
# Each row's mean-square limit is a search of its own, whose cost grows with the unknowns.
_ROWS_WITH_BATCHES, _FEWEST_ROWS, _FEW_UNKNOWNS = 25, 10, 3
_MOST_CURVATURES = 5


def _mapped(study: Study) -> Rule:
    """Gradient descent is the bottom row of heavy ball's map."""
    return RULES["heavy-ball"] if study.settings.method == "gradient-descent" else study.rule


def box_of(study: Study) -> Box:
    settings, scale = study.settings, study.scene.step_scale
    # Heavy ball's stable triangle reaches 4/L. A delay or batches shrink it too far for an even scale.
    if settings.delay or "batch_size" in study.options or settings.method in (OWN, "quasi-hyperbolic"):
        steps = Axis("step size s", 1e-3 * scale, 30 * scale, logarithmic=True)
    else:
        steps = Axis("step size s", 0, 4.2 * scale)
    return Box(steps, Axis("momentum β", 0, 1) if "beta" in _mapped(study).names else Axis("", 0, 1, ticks=()))


def marker(study: Study) -> complex:
    """The setting's place, brought to the edge if it is off the map."""
    box, settings = box_of(study), study.settings
    beta = settings.beta if "beta" in study.rule.names else 0.0
    return box.point(*np.clip(box.shares(complex(settings.step_size, beta)), 0, 1))


def speed_map(study: Study) -> View:
    box = box_of(study)
    if study.assessment.refusal or "step_size" not in study.rule.names:
        return View("Steps per digit", box, note="A map takes a linear rule with a step size.")
    place, batch_size = marker(study), study.options.get("batch_size")
    # The map is the same for every step size and momentum.
    rule = _mapped(study)
    extra, delay = study.settings.extra if rule.extra else 0.0, study.settings.delay
    view = View("Steps per digit: click to set", box, key=[*_KEY], action="click", shape="map")
    view.marks = [box.dots(place.real, place.imag, style) for style in ("halo", "setting")]
    view.late = lambda: _bands(rule, extra, study.scene, delay, batch_size, box)
    view.late_key = repr((str(rule.template), rule.definition, extra, study.scene.description, delay, batch_size))
    if batch_size:
        view.note = f"Grey is unstable in mean square with batches of {batch_size}. The colours are the full batch's."
    return view


def clicked(study: Study, point: complex) -> Settings:
    settings = study.settings
    if point.real <= 0:
        return settings
    if settings.method == "gradient-descent":
        settings = settings.changed(method="heavy-ball")
    beta = round(point.imag, 3) if "beta" in _mapped(study).names else settings.beta
    return settings.changed(step_size=float(f"{point.real:.4g}"), beta=beta)


def _slowest_rates(method: cm.Method, curvatures: Any, delay: int, steps: Any) -> Any:
    """A step that is unstable at one curvature is not tried at the next, so the greatest comes first."""
    rates = np.zeros(len(steps))
    for curvature in curvatures[::-1]:
        if (stable := rates < 1).any():
            swept = cm.pole_map(method, curvature, delay, **{str(method.step_name()): steps[stable]})
            rates[stable] = np.maximum(rates[stable], swept.rates)
    return rates


@functools.lru_cache(64)
def _bands(rule: Rule, extra: float, scene: Scene, delay: int, batch_size: int | None, box: Box) -> list[Mark]:
    """A filled path for each band, made of one rectangle for each stretch of a row."""
    method = rule.method(Settings(extra=extra))
    momentum, rows = method.momentum_name(), _ROWS
    if batch_size:
        rows = _ROWS_WITH_BATCHES if len(scene.start) <= _FEW_UNKNOWNS else _FEWEST_ROWS
    rows = rows if momentum else 1
    steps = np.array([box.x.value((i + 0.5) / _COLUMNS) for i in range(_COLUMNS)])
    curvatures = scene.spectrum.samples()
    curvatures = curvatures[np.unique(np.linspace(0, len(curvatures) - 1, _MOST_CURVATURES).astype(int))]
    paths, width, height = [""] * len(_KEY), SIZE // _COLUMNS, SIZE // rows
    limits = 0.1 ** (1 / np.array([*_BANDS, np.inf]))
    for row in range(rows):
        tuned = method.replace(**{momentum: 1 - (row + 0.5) / rows}) if momentum else method
        rates = _slowest_rates(tuned, curvatures, delay, steps)
        if batch_size:
            with contextlib.suppress(cm.NoMinimizerError):
                rates[steps >= cm.noise_model(tuned, scene.problem, batch_size, delay=delay).max_step_size] = np.inf
        left = 0
        for band, cells in itertools.groupby(np.searchsorted(limits, rates, side="right").tolist()):
            length = width * len(list(cells))
            paths[band] += f"M{left} {row * height}h{length}v{height}h-{length}z"
            left += length
    return [(path, style) for path, (style, _) in zip(paths, _KEY, strict=True)]
