"""What each thing that the user does makes of the settings. An event comes from a browser, so none is trusted."""

import contextlib
import math
from typing import Any

import ctrl_momentum as cm
from ctrl_momentum.lab import map_view, pole_view
from ctrl_momentum.lab.controls import SLIDERS, least_beta, value_at
from ctrl_momentum.lab.links import Choices
from ctrl_momentum.lab.settings import OWN, PRESETS, VIEWS, Settings
from ctrl_momentum.lab.study import Study

# An arrow key moves a pole, the start or the setting by this share of its view.
_NUDGE = 0.02


class UnknownEventError(ValueError):
    """An event that the page never sends."""


def _numbers(*values: Any) -> list[float]:
    if not all(isinstance(value, int | float) and abs(value) < 1e6 and math.isfinite(value) for value in values):
        raise UnknownEventError("an event's numbers must be finite")
    return [float(value) for value in values]


def after(event: Any, study: Study, choices: Choices) -> tuple[Settings, str]:
    """The settings after `event`, and any remark on a dragged pole. Places are shares of a view, across and down."""
    settings = study.settings
    match event:
        case {"type": "set", "name": "preset", "value": str(name)}:
            preset = PRESETS.get(name, settings)
            return preset.changed(pin=settings.pin if preset.problem == settings.problem else None), ""
        case {"type": "set", "name": "problem", "value": str(name)} if name in choices["problem"]:
            return on_problem(study, name), ""
        case {"type": "set", "name": "method", "value": str(name)} if name in choices["method"]:
            return settings.changed(method=name), ""
        case {"type": "set", "name": str(name), "value": position} if name in SLIDERS:
            return settings.changed(**{name: value_at(name, *_numbers(position))}), ""
        case {"type": "pin"}:
            return settings.changed(pin=None if settings.pin else settings.bare), ""
        case {"type": "all-views"}:
            return settings.changed(views=VIEWS), ""
        case {"type": "rule", "edited": edited}:
            if OWN not in choices["method"]:
                return settings, ""
            is_outdated = edited and settings.pin and settings.pin.method == OWN
            return settings.changed(method=OWN, pin=None if is_outdated else settings.pin), ""
        case {"type": "drag", "from": [x0, y0], "to": [x1, y1]}:
            grabbed, released = pole_view.BOX.point(*_numbers(x0, y0)), pole_view.BOX.point(*_numbers(x1, y1))
            return pole_view.dragged(study, grabbed, released - grabbed, least_beta(study))
        case {"type": "click", "view": "path" | "map" as view, "at": [across, down]}:
            return _clicked(study, view, *_numbers(across, down)), ""
        case {"type": "nudge", "view": "poles" | "path" | "map" as view, "by": [across, down]}:
            return _nudged(study, view, *(_NUDGE * move for move in _numbers(across, down)))
    raise UnknownEventError("the lab has no such event")


def on_problem(study: Study, name: str) -> Settings:
    """Another problem has another scale, so it starts from a safe step, and with no pin."""
    settings = study.settings.changed(problem=name, x1=None, x2=None, batch_size=0, pin=None)
    scene, method = Study(settings, study.rule, study.given).scene, study.method
    fixed = {name: value for name, value in method.parameters.items() if name != method.step_name()}
    with contextlib.suppress(cm.InputError):
        return settings.tuned_as(cm.tune(type(method), scene.problem, scene.start, settings.delay, **fixed))
    return settings


def _clicked(study: Study, view: str, across: float, down: float) -> Settings:
    if not (0 <= across <= 1 and 0 <= down <= 1):
        return study.settings
    if view == "map":
        return map_view.clicked(study, map_view.box_of(study).point(across, down))
    point = study.scene.box.point(across, down)
    return study.settings.changed(x1=float(f"{point.real:.5g}"), x2=float(f"{point.imag:.5g}"))


def _nudged(study: Study, view: str, across: float, down: float) -> tuple[Settings, str]:
    if view == "poles":
        grips = pole_view.handles(study)
        move = pole_view.BOX.point(across, down) - pole_view.BOX.point(0, 0)
        return pole_view.dragged(study, grips[0].place if grips else 0j, move, least_beta(study))
    if view == "map":
        x, y = map_view.box_of(study).shares(map_view.marker(study))
    else:
        x, y = study.scene.box.shares(complex(*study.scene.drawn(study.options["x0"][None])[0]))
    return _clicked(study, view, min(max(x + across, 0), 1), min(max(y + down, 0), 1)), ""
