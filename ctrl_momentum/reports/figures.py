"""The figures of a report."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.network import NetworkAssessment
from ctrl_momentum.checks import InputError
from ctrl_momentum.limits import StabilityRegion, StepLimits, stability_region
from ctrl_momentum.linear.complex_region import complex_region
from ctrl_momentum.linear.double_loop import cascade
from ctrl_momentum.linear.locus import pole_map
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.plots.lettering import extend_title
from ctrl_momentum.plots.measured import draw_open_loop, draw_poles, draw_step

NAMES = (
    "convergence",
    "ensemble",
    "path",
    "pole-map",
    "root-locus",
    "poles",
    "step",
    "bode",
    "nyquist",
    "region",
    "complex-plane",
    "cascade",
)
# In inches. At this size, text is 10 pixels high on a phone, and three rows of figures fill a printed page.
_SIZE = (5.4, 4.3)
# Each point of a pole map costs the cube of the delay. A game's map of the complex plane has many more points.
_MAX_MAPPED_DELAY, _MAX_MAPPED_DELAY_OF_GAME = 100, 40
# Each point of a mini-batch limit is a search of its own, so the curve has few, most of them where it bends.
_LIMIT_MOMENTA = (0.0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.88, 0.94, 0.98, 0.999)


class Panel(NamedTuple):
    """One figure: its file's stem, its caption, and what draws it on given axes."""

    name: str
    caption: str
    paint: Callable[[Any], Any]
    size: tuple[float, float] = _SIZE


def panels(assessment: Assessment) -> Iterator[Panel]:
    """Every figure that applies to this method and problem, each labelled with what it holds for."""
    run = assessment.run
    if isinstance(assessment, NetworkAssessment):
        yield Panel("convergence", "Real training runs, on a copy of the model.", assessment.plot)
        return
    if assessment.comparison:
        compared = Panel(
            "convergence", "The run without noise, and the model's prediction.", assessment.comparison.plot
        )
        yield _labelled(compared, "full batch" if assessment.batch_size else "")
    else:
        yield Panel("convergence", "The real run.", lambda ax: run.plot(ax, kind="gradient"))
    if assessment.ensemble:
        yield Panel("ensemble", "Noisy runs and the mean-square model.", assessment.ensemble.plot)
    if assessment.problem.has_value and len(run.final) <= 3000:
        yield Panel(
            "path", "The iterates, from the open circle, over the function.", lambda ax: run.plot(ax, kind="path")
        )
    if model := assessment.model:
        yield from (_labelled(panel, assessment.prediction.scope) for panel in _loop_panels(assessment, model))


def _labelled(panel: Panel, scope: str) -> Panel:
    """The panel with its scope in its caption, and in its title, since the picture may travel alone."""
    if not scope:
        return panel

    def paint(ax: Any) -> None:
        panel.paint(ax)
        extend_title(ax, f"({scope})")

    return panel._replace(caption=f"{scope.capitalize()}. {panel.caption}", paint=paint)


def _region(assessment: Assessment, model: Method, momentum: str) -> StabilityRegion:
    """The map of stable settings, with the table's own limit over it where that is not simply the loop's."""
    if (
        assessment.refusal
        or assessment.case.changes_with_time
        or not (assessment.case.has_batch_model or assessment.max_step_at_start < assessment.max_step_at_minimizer)
    ):
        return stability_region(model, assessment.model_spectrum, assessment.delay)
    own = getattr(model, momentum)
    momenta = np.unique(np.r_[_LIMIT_MOMENTA, own])
    others = (
        Assessment(model.replace(**{momentum: value}), assessment.terrain, assessment.source, None) for value in momenta
    )
    limits = StepLimits(model, momentum, momenta, np.array([other.max_step_size for other in others]))
    label = f"with batches of {assessment.batch_size}" if assessment.batch_size else "at the start"
    return stability_region(model, assessment.model_spectrum, assessment.delay, tighter=limits, label=label)


def _loop_panels(assessment: Assessment, model: Method) -> Iterator[Panel]:
    spectrum, delay = assessment.model_spectrum, assessment.delay
    # A game's curvatures do not lie along a line, so there are no maps over their range.
    m, L = (spectrum.least, spectrum.greatest) if spectrum.is_real else spectrum.samples()[[0, -1]].tolist()
    measured_at = assessment.side_by_side.measured_at
    momentum, count = model.momentum_name(), 100 if delay < 20 else 25
    longest = _MAX_MAPPED_DELAY if spectrum.is_real else _MAX_MAPPED_DELAY_OF_GAME
    is_quick = delay * len(feedback_loop(model).rule.ports) <= longest
    if is_quick:
        if momentum:
            slow = feedback_loop(model, assessment.slowest[1], delay)
            caption = "The slowest mode's poles. Inside the circle is stable."
            yield Panel("pole-map", caption, partial(draw_poles, slow, measured_at(slow.curvature)))
        if spectrum.is_real:
            span = np.geomspace(m, L, count) if 0 < m < L else np.linspace(min(m, 0), max(L, 0) or 1, count)
            yield Panel("root-locus", "Each curvature has poles of its own.", pole_map(model, span, delay).plot)
        elif slowest := assessment.prediction.slowest_loop:
            yield Panel("poles", "The poles of the slowest mode.", slowest.plot)
    loops = [feedback_loop(model, curvature, delay) for curvature in dict.fromkeys((m, L))]

    def step_responses(ax: Any) -> None:
        # A loop that runs away does so in a few steps, which the horizon of a slow one would hide.
        steps = max(
            int(loop.step_response().steps[-1]) for loop in [each for each in loops if not each.stable] or loops
        )
        for loop in loops:
            draw_step(loop, measured_at(loop.curvature), ax, steps)

    yield Panel("step", "The least and the greatest curvature.", step_responses)
    if not spectrum.is_real:
        if is_quick:
            caption = "The curvatures that this setting can stabilise. The phase margin is the angle to their edge."
            yield Panel("complex-plane", caption, complex_region(model, spectrum, delay).plot)
        return
    if L and loops[-1].is_single:
        response = loops[-1].frequency_response()
        yield Panel(
            "bode", "The open loop at the greatest curvature.", partial(draw_open_loop, loops[-1], measured_at(L))
        )
        yield Panel("nyquist", "The same loop in the complex plane.", lambda ax: response.plot(ax, kind="nyquist"))
    if momentum and model.step_name() and L > 0 and is_quick:
        caption = "The worse of the least and the greatest positive curvature."
        yield Panel("region", caption, _region(assessment, model, momentum).plot)
    try:
        yield Panel(
            "cascade", "The gains at the greatest curvature, without delay.", cascade(model, L).plot, (9.5, 3.4)
        )
    except InputError:
        return
