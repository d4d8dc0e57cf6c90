"""The z-plane, and the settings that put a dragged pole where it is wanted."""

import contextlib
import functools
import math
from typing import Any, NamedTuple

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab.drawing import Axis, Box, Mark, number
from ctrl_momentum.lab.settings import BOUNDS, Settings
from ctrl_momentum.lab.study import Study
from ctrl_momentum.lab.view import View

BOX = Box(Axis("real part", -1.3, 1.3, ticks=(-1, 0, 1)), Axis("imaginary part", -1.3, 1.3, ticks=(-1, 0, 1)))
CURVATURES = {"flat": "least curvature", "steep": "greatest curvature"}
# A pole further out is drawn at this distance along its own direction.
_EDGE = 1.22
# A double pole splits by about 1e-8, so only a larger imaginary part makes a pair.
_SPLIT = 1e-6
# A pole this near to the real axis is put on it. One that began there is held more firmly, as a finger wanders.
_SNAP, _FIRM_SNAP = 0.03, 0.15
# These halvings find the edge of what can be reached to about a pixel.
_HALVINGS = 7
# The root locus is drawn at this many curvatures, or at fewer where each gives many poles.
_LOCUS_CURVATURES, _MOST_LOCUS_DOTS = 50, 240


class Handle(NamedTuple):
    loop: cm.FeedbackLoop
    pole: complex

    @property
    def place(self) -> complex:
        return complex(_within_view(self.pole))


def _within_view(poles: Any) -> Any:
    reach = np.maximum(np.abs(np.real(poles)), np.abs(np.imag(poles)))
    return poles / np.maximum(reach / _EDGE, 1)


@functools.cache
def _guides() -> list[Mark]:
    curves = {ratio: cm.damping_curve(ratio)[::3] for ratio in (0.2, 0.5, 0.8, 0)}
    return [BOX.line(curve.real, curve.imag, "faint" if ratio else "circle") for ratio, curve in curves.items()]


def handles(study: Study) -> list[Handle]:
    """The poles that a step size and a momentum can place: each loop's two slowest."""
    names = study.rule.names
    if study.assessment.refusal or "step_size" not in names or not study.method.period:
        return []
    return [
        Handle(loop, complex(pole))
        for loop in reversed(study.loops.values())
        if loop.is_single and loop.curvature > 0
        for pole in loop.poles[:2]
        if "beta" in names or abs(pole.imag) < _SPLIT
    ]


def poles(study: Study) -> View:
    grips = [handle.place for handle in handles(study)]
    title = "Poles" + ", full batch" * ("batch_size" in study.options) + ": drag one" * bool(grips)
    view = View(title, BOX, [*_guides()], handles=grips, action="drag" * bool(grips), shape="square")
    if steep := study.loops.get("steep"):
        if steep.is_single:
            count = min(_LOCUS_CURVATURES, math.ceil(_MOST_LOCUS_DOTS / len(steep.poles)))
            curvatures = steep.curvature * np.linspace(0, 1.15, count) ** 2
            locus = cm.pole_map(steep.method, curvatures, steep.delay).poles.ravel()
            view.backdrop.append(BOX.dots(locus.real, locus.imag, "locus"))
            view.key.append(("dots locus", "root locus"))
        if len(zeros := steep.zeros):
            view.backdrop += [BOX.dots(zeros.real, zeros.imag, style) for style in ("zero", "hole")]
            view.key.append(("ring", "zero"))
    else:
        view.note = "With no linear model, poles are measured in small signals. Shaded ones lie further out."
    for name, loop in study.loops.items():
        # A game's curvatures come in conjugate pairs, and so do their poles.
        values = np.r_[loop.poles, loop.poles.conj()] if np.iscomplexobj(loop.curvature) else loop.poles
        places = _within_view(values)
        view.marks.append(BOX.crosses(places.real, places.imag, name))
        view.key.insert(0, (f"crosses {name}", CURVATURES[name] if len(study.loops) > 1 else "poles"))
        if (beyond := places != values).any():
            view.backdrop.append(BOX.dots(places[beyond].real, places[beyond].imag, "beyond"))
            view.note = f"A shaded pole is out of view, at a distance of {number(abs(values[0]))} from 0."
    if study.assessment.refusal and steep:
        view.note = f"Of a linear stand-in, {type(steep.method).__name__}. {view.note}"

    def measured() -> list[Mark]:
        values = study.measured.poles if study.measured else np.empty(0)
        places = _within_view(values)
        # A predicted pole has its shade already.
        beyond = places[(places != values) & (not study.loops)]
        return [BOX.dots(beyond.real, beyond.imag, "beyond"), BOX.dots(places.real, places.imag, "measured")]

    view.late = measured
    view.key.append(("dots measured", "measured"))
    return view


def dragged(study: Study, grabbed: complex, move: complex, least_beta: float) -> tuple[Settings, str]:
    """The settings after the pole nearest to `grabbed` has moved, and a remark if it could not go all the way."""
    if not (grips := handles(study)):
        return study.settings, ""
    handle = min(grips, key=lambda grip: abs(grip.place - grabbed))
    was_real = abs(handle.pole.imag) < _SPLIT
    wanted = handle.place + move
    if abs(wanted.imag) < (_FIRM_SNAP if was_real else _SNAP) or "beta" not in study.rule.names:
        wanted = complex(wanted.real)
    # A real pole slides along the axis and leaves its partner in place.
    others = list(handle.loop.poles)
    others.remove(handle.pole)
    partner = next((float(pole.real) for pole in others if was_real and abs(pole.imag) < _SPLIT), None)

    def placed(pole: complex) -> Settings | None:
        with contextlib.suppress(cm.InputError):
            method = cm.place_poles(study.method, pole, handle.loop.curvature, partner, study.settings.delay)
            beta = method.parameters.get(study.rule.names.get("beta", ""), 0.0)
            if least_beta - _SPLIT <= beta <= BOUNDS["beta"][1]:
                tuned = study.settings.tuned_as(method)
                return tuned.changed(step_size=float(f"{tuned.step_size:.6g}"), beta=round(tuned.beta, 6) + 0.0)
        return None

    if settings := placed(wanted):
        return settings, ""
    # A pair outside the circle is drawn in towards the origin, so that it can slide round the rim. Any other pole goes
    # back the way that it came.
    pointer, settings = wanted, study.settings
    reachable = 0j if wanted.imag and abs(wanted) > 1 else handle.pole
    for _ in range(_HALVINGS):
        middle = (reachable + wanted) / 2
        if nearer := placed(middle):
            reachable, settings = middle, nearer
        else:
            wanted = middle
    if abs(reachable - pointer) > abs(handle.pole - pointer):
        settings = study.settings
    limits = f" and β from {least_beta:g} to {BOUNDS['beta'][1]:g}" * ("beta" in study.rule.names)
    return settings, f"The pole goes no further with a positive step{limits}."
