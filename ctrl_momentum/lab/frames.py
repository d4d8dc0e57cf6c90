"""The one frame function: from a link and an event to all that the page shows."""

import contextlib
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab import diagram_view, map_view, pole_view, response_views, run_views
from ctrl_momentum.lab.controls import controls
from ctrl_momentum.lab.events import UnknownEventError, after, on_problem
from ctrl_momentum.lab.given import Given
from ctrl_momentum.lab.links import Choices, from_query, to_query
from ctrl_momentum.lab.readings import labels, readings
from ctrl_momentum.lab.rules import RULES, Rule, fault_in
from ctrl_momentum.lab.scenes import SHAPED
from ctrl_momentum.lab.settings import BOUNDS, FILE, OWN, PROBLEMS, VIEWS, Settings
from ctrl_momentum.lab.study import Study
from ctrl_momentum.lab.view import View

_DRAWERS: dict[str, Callable[[Study], View]] = {
    "poles": pole_view.poles,
    "path": run_views.path,
    "error": run_views.error,
    "map": map_view.speed_map,
    "step": response_views.step,
    "gain": response_views.gain,
    "phase": response_views.phase,
    "nyquist": response_views.nyquist,
    "iterate": run_views.iterate,
    "signals": run_views.signals,
    "diagram": diagram_view.diagram,
}
_PENDING = "Setting many noisy runs against the mean-square model…"
_NO_VERDICT = "No verdict here: on this problem it takes SciPy, which is not in the browser. Use Copy as Python."


def read_request(text: str | bytes) -> tuple[str, Any, bool]:
    """The arguments of `Lab.frame`, from the JSON that the page sends."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"query": str(query), **rest}:
                return query, rest.get("event"), bool(rest.get("complete"))
    raise UnknownEventError("a request must be JSON, with a query")


@dataclass(frozen=True, eq=False)
class Lab:
    """The methods and problems on offer. It holds nothing of any tab: a request says all that its frame depends on.

    `opens_with_own` says whether a link that names no method shows the user's `own`. `fault` says why there is
    none, if theirs could not be loaded.
    """

    given: Given | None = None
    own: Rule | None = None
    opens_with_own: bool = True
    fault: str = ""

    def __post_init__(self) -> None:
        if self.own and (name := self.own.names.get("beta")):
            beta, (low, high) = getattr(self.own.template, name), BOUNDS["beta"]
            if not low <= beta <= high:
                raise cm.InputError(f"{name} is {beta:g}; the lab shows momenta from {low:g} to {high:g}")

    @cached_property
    def choices(self) -> Choices:
        return {"method": (*RULES, *[OWN] * bool(self.own)), "problem": (*PROBLEMS, *[FILE] * bool(self.given))}

    @cached_property
    def usual(self) -> Settings:
        """What a link with no query opens."""
        settings = on_problem(self.study(Settings()), FILE) if self.given else Settings()
        if not (self.own and self.opens_with_own):
            return settings
        values = {setting: getattr(self.own.template, name) for setting, name in self.own.names.items()}
        return settings.changed(method=OWN, **values)

    def study(self, settings: Settings) -> Study:
        return Study(settings, self.own if self.own and settings.method == OWN else RULES[settings.method], self.given)

    def frame(self, query: str = "", event: Any = None, complete: bool = False) -> dict[str, Any]:
        """All that the page shows after `event`. Slow figures are None, unless the frame is to be `complete`.

        Settings that cannot be shown give way, with a notice, to those before the event, and then to the usual ones.
        """
        linked, notices = from_query(query, self.usual, self.choices)
        wanted, remark, fault = linked, "", self.fault
        with np.errstate(all="ignore"):
            if event is not None:
                try:
                    wanted, remark = after(event, _kept_study(self, linked), self.choices)
                except UnknownEventError:
                    raise
                except (Exception, SystemExit) as error:
                    fault = self._explained(error, linked, notices) or fault
            for settings in dict.fromkeys([wanted, linked, linked.changed(pin=None), self.usual, Settings()]):
                try:
                    return {**self._drawn(settings, complete, remark, linked), "notices": notices, "fault": fault}
                except (Exception, SystemExit) as error:
                    own_fault = self._explained(error, settings, notices)
                    fault = fault or own_fault
        raise cm.InputError(" ".join(notices))

    def _explained(self, error: BaseException, settings: Settings, notices: list[str]) -> str:
        """The fault, if the user's rule may have caused `error`. A refusal goes into `notices`; the rest are bugs."""
        if self.own and OWN in (settings.method, settings.pin and settings.pin.method):
            return fault_in(error, self.own.file)
        if not isinstance(error, cm.InputError | ImportError):
            raise error
        if (notice := f"That cannot be shown: {_reason(error)}.") not in notices:
            notices.append(notice)
        return ""

    def _drawn(self, settings: Settings, complete: bool, remark: str, before: Settings) -> dict[str, Any]:
        study, state = self.study(settings), to_query(settings.bare)
        pin = settings.pin and _kept_study(self, settings.pin)
        # Another κ is another problem, over which the pinned curves would mislead.
        is_pin_drawn = pin and (settings.problem not in SHAPED or pin.settings.kappa == settings.kappa)
        views = {name: _DRAWERS[name](study) for name in settings.views}
        if remark and "poles" in views:
            views["poles"].note = remark
        ghosts = {name: _kept_view(pin, name) for name in views} if is_pin_drawn else {}
        return {
            "query": to_query(settings),
            "complete": complete,
            **_verdict(study, complete, (before.kappa, before.delay) != (settings.kappa, settings.delay)),
            "about": _about(study),
            "controls": controls(study, self.choices, type(self.own.template).__name__ if self.own else ""),
            "labels": labels(study),
            "readings": readings(study, complete),
            "pin": pin
            and {
                "summary": f"Pinned: {pin.summary}." + " Its curves return at that κ." * (not is_pin_drawn),
                "readings": _kept_readings(pin, complete),
            },
            "views": [{"name": name, **view.shown(ghosts.get(name), complete, state)} for name, view in views.items()],
            "has_more_views": len(views) < len(VIEWS),
            "script": study.script,
        }


# A pin, and the setting that a drag began from, are asked for again with every frame.
_kept_study = functools.lru_cache(32)(Lab.study)
_kept_readings = functools.lru_cache(32)(readings)


@functools.lru_cache(128)
def _kept_view(study: Study, name: str) -> View:
    return _DRAWERS[name](study)


def _reason(error: BaseException) -> str:
    return f"it takes {error.name}, which is not in the browser" if isinstance(error, ImportError) else str(error)


def _verdict(study: Study, complete: bool, has_new_loop: bool) -> dict[str, str]:
    """Whether a calm setting is sluggish takes a search for a safe tuning, once for each κ and delay."""
    if study.is_noisy and not complete:
        return {"sentence": _PENDING, "tone": "pending"}
    try:
        tone = {True: "stable", False: "unstable", None: "unknown"}[study.assessment.stable]
        takes_tuning = has_new_loop and tone == "stable" and not study.assessment.ringing
        if not complete and (takes_tuning or not study.has_quick_margins):
            return {"sentence": f"{tone.capitalize()}. Working out the rest…", "tone": tone}
        return {"sentence": study.assessment.headline, "tone": tone}
    except ImportError:
        return {"sentence": _NO_VERDICT, "tone": "unknown"}


def _about(study: Study) -> str:
    scope = study.assessment.scope
    return study.scene.description + f" Poles and margins: {scope}." * bool(scope)
