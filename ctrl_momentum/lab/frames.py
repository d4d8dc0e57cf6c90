"""The one frame function: from a link and an event to all that the page shows."""

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab import diagram_view, map_view, pole_view, response_views, run_views
from ctrl_momentum.lab.controls import controls
from ctrl_momentum.lab.events import UnknownEventError, after, on_problem
from ctrl_momentum.lab.given import Given
from ctrl_momentum.lab.links import Choices, from_query, idle_parts, not_used, to_query, without_one_part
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

    def frame(
        self, query: str = "", event: Any = None, complete: bool = False, unseen: Collection[str] = ()
    ) -> dict[str, Any]:
        """All that the page shows after `event`. Slow figures are None, unless the frame is to be `complete`.

        The `unseen` views, which are off the screen, are only named. Settings that cannot be shown give way, with a
        notice, to the first of `_fallbacks` that can.
        """
        linked, notices = from_query(query, self.usual, self.choices)
        wanted, remark = linked, ""
        failures: list[tuple[Settings, BaseException]] = []
        with np.errstate(all="ignore"):
            if event is not None:
                try:
                    wanted, remark = after(event, _kept_study(self, linked), self.choices)
                except UnknownEventError:
                    raise
                except (Exception, SystemExit) as error:
                    failures.append(_expected(error, linked))
            for left_out, settings in self._fallbacks(wanted, linked, query):
                try:
                    frame = self._drawn(settings, complete, unseen, remark, linked)
                except (Exception, SystemExit) as error:
                    failures.append(_expected(error, settings))
                    continue
                if event is None and not complete:
                    notices += idle_parts(query, settings, _kept_study(self, settings).unused)
                refusal, fault = self._explained(failures, left_out)
                return {**frame, "notices": notices + refusal, "fault": self.fault or fault}
        raise failures[0][1]

    def _fallbacks(self, wanted: Settings, linked: Settings, query: str) -> Iterator[tuple[str, Settings]]:
        """Settings to try in turn, each with the one part of the link that it leaves out, if it does."""
        yield "", wanted
        if linked != wanted:
            yield "", linked
        yield from without_one_part(query, self.usual, self.choices)
        yield "", self.usual
        yield "", Settings()

    def _explained(self, failures: list[tuple[Settings, BaseException]], left_out: str) -> tuple[list[str], str]:
        """The notice on the first failure or, if that came from the user's rule, its fault."""
        if not failures:
            return [], ""
        settings, error = failures[0]
        if self.own and settings.uses_own:
            fault = fault_in(error, self.own.file)
            return [not_used(left_out, "your rule fails with it")] * bool(left_out), fault
        return [not_used(left_out, _reason(error)) if left_out else f"That cannot be shown: {_reason(error)}."], ""

    def _drawn(
        self, settings: Settings, complete: bool, unseen: Collection[str], remark: str, before: Settings
    ) -> dict[str, Any]:
        study, state = _kept_study(self, settings), to_query(settings.bare)
        pin = settings.pin and _kept_study(self, settings.pin)
        # Another κ is another problem, over which the pinned curves would mislead.
        is_pin_drawn = pin and (settings.problem not in SHAPED or pin.settings.kappa == settings.kappa)
        views = {name: _DRAWERS[name](study) for name in settings.views if name not in unseen}
        if remark and "poles" in views:
            views["poles"].note = remark
        ghosts = {name: _kept_view(pin, name) for name in views} if is_pin_drawn else {}
        shown = {name: view.shown(ghosts.get(name), complete, state) for name, view in views.items()}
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
            "views": [{"name": name, **shown.get(name, {})} for name in settings.views],
            "has_more_views": len(settings.views) < len(VIEWS),
            "script": study.script,
        }


# A pin, and the setting that a drag began from, are asked for with every frame. A complete frame follows a quick one.
_kept_study = functools.lru_cache(32)(Lab.study)
_kept_readings = functools.lru_cache(32)(readings)


@functools.lru_cache(128)
def _kept_view(study: Study, name: str) -> View:
    return _DRAWERS[name](study)


def _expected(error: BaseException, settings: Settings) -> tuple[Settings, BaseException]:
    """A refusal, or what the user's rule may have caused. Anything else is a bug, and is raised."""
    if not (settings.uses_own or isinstance(error, cm.InputError | ImportError)):
        raise error
    return settings, error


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
