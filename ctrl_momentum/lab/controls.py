"""The menus and sliders: what each shows, and what its position means."""

import math
from typing import Any

from ctrl_momentum.lab.links import Choices
from ctrl_momentum.lab.settings import BOUNDS, FILE, OWN, PRESETS
from ctrl_momentum.lab.study import Study

SLIDERS = ("step_size", "beta", "extra", "kappa", "delay", "noise", "batch_size")
#: The position of these sliders is the value's logarithm.
_LOGARITHMIC = ("step_size", "kappa")
_EXTRA_LABELS = {"gamma": "look-ahead γ", "nu": "blend ν", "derivative": "derivative gain", "limit": "clip at"}
_DEAD_TEXTS = {"kappa": "fixed", "batch_size": "no rows"}
_PRESET_NAMES = {preset.bare: name for name, preset in PRESETS.items()}
# The step's slider covers these powers of ten about 1/L.
_STEP_POWERS = (-4, 0.8)
# A user's rule may average its gradients, which at β = 0.99 makes its step limit 398/L.
_OWN_STEP_POWERS = (-4, 2.7)


def value_at(name: str, position: float) -> float:
    return float(f"{10 ** min(position, 101):.4g}") if name in _LOGARITHMIC else position


def least_beta(study: Study) -> float:
    """Negative momentum is offered where it helps, which is in a game."""
    return BOUNDS["beta"][0] if study.scene.spectrum.is_game or study.settings.beta < 0 else 0.0


def _slider(study: Study, name: str, label: str, low: float, high: float, step: float) -> dict[str, Any]:
    value, is_dead = getattr(study.settings, name), name in study.unused
    text = "full" if name == "batch_size" and not value else f"{value:.4g}"
    position = math.log10(value) if name in _LOGARITHMIC else value
    # Both ends are on the grid of steps, so that round values can be reached.
    low, high = math.floor(min(low, position) / step + 1e-6), math.ceil(max(high, position) / step - 1e-6)
    return {
        "name": name,
        "label": label,
        "min": round(low * step, 3),
        "max": round(high * step, 3),
        "step": step,
        "value": position,
        "text": _DEAD_TEXTS.get(name, "none") if is_dead else text,
        "disabled": is_dead,
    }


def _menu(name: str, value: str, options: dict[str, str]) -> dict[str, Any]:
    return {"name": name, "label": name, "value": value, "options": list(options.items())}


def controls(study: Study, choices: Choices, own_name: str) -> list[dict[str, Any]]:
    settings, names = study.settings, study.rule.names
    powers = _OWN_STEP_POWERS if settings.method == OWN else _STEP_POWERS
    step_range = [math.log10(study.scene.step_scale) + power for power in powers]
    most_beta = 0.995 if settings.method == "adam" else BOUNDS["beta"][1]
    extra = names.get("extra", "third parameter")
    kappa = "turning over pull κ" if settings.problem == "game" else "condition number κ"
    rows = min(getattr(study.scene.problem, "samples", math.inf), BOUNDS["batch_size"][1])
    titles = {OWN: f"yours: {own_name}", FILE: study.given.name if study.given else ""}
    return [
        _slider(study, "step_size", "step size s", step_range[0], step_range[1], 0.01),
        _slider(study, "beta", "momentum β", least_beta(study), most_beta, 0.005),
        _menu("preset", _PRESET_NAMES.get(settings.bare, ""), {"": "choose…", **{name: name for name in PRESETS}}),
        _menu("method", settings.method, {name: titles.get(name, name) for name in choices["method"]}),
        _slider(study, "extra", _EXTRA_LABELS.get(extra, extra), 0.01 * (extra == "limit"), 2, 0.01),
        _menu("problem", settings.problem, {name: titles.get(name, name) for name in choices["problem"]}),
        _slider(study, "kappa", kappa, 0, 4, 0.05),
        _slider(study, "delay", "delay (steps)", *BOUNDS["delay"], 1),
        _slider(study, "noise", "gradient noise σ", *BOUNDS["noise"], 0.01),
        _slider(study, "batch_size", "batch size", 0, rows, 1),
    ]
