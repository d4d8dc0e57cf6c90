"""The verdict on an assessment, and its reasons in plain words."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from ctrl_momentum.advice.tuning import FLOOR_SHARE, Terrain, safe_candidates
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.spectrum import SETTLED
from ctrl_momentum.results import readable

EDGE_MARGIN = 1.1
SLUGGISH_FACTOR = 3


def steps_per_digit(rate: float) -> float:
    """The steps in which the distance falls tenfold."""
    return math.log(0.1) / math.log(max(rate, 1e-300)) if rate < 1 else math.inf


def _count(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def _attainable_rate(found: Any) -> float:
    if found.batch_size:
        return safe_candidates(found.terrain, found.delay, found.batch_size)[0][0]
    return _attainable_between(*found.terrain.span, found.delay)


@functools.lru_cache(64)
def _attainable_between(m: float, L: float, delay: int) -> float:
    return safe_candidates(Terrain(Quadratic([m, L])), delay)[0][0]


def judge(found: Any) -> str:
    """The verdict on an `Assessment`."""
    is_flat = found.curvature_max == 0 and not found.negative_directions
    if is_flat and (found.problem.quadratic or found.terrain.at_minimizer is None):
        return "no minimum"
    if is_flat:
        return "unstable" if found.outcome == "diverged" else "not modelled"
    if found.stable is False:
        return "unstable"
    if found.terrain.at_minimizer is None and (found.problem.convex or found.curvature_max <= 0):
        return "no minimum"
    if found.model is None:
        return "not modelled"
    if found.doubt or found.batches_unmodelled:
        return "unknown"
    if found.headroom < EDGE_MARGIN and (isinstance(found.method, Preconditioned) or not found.refusal):
        return "at the edge"
    if found.ensemble and found.terrain.floor_share(found.ensemble.model) > FLOOR_SHARE:
        return "noise-limited"
    rate = found.slowest[0]
    if found.ringing:
        return "ringing"
    if rate > 0.5 and found.curvature_min > 0 and rate**SLUGGISH_FACTOR > _attainable_rate(found):
        return "sluggish"
    return "well damped"


def explain(found: Any) -> list[str]:
    """The sentences of an `Assessment`."""
    return [found.headline, *_about_model(found), *_about_curvature(found), *_about_run(found), *_about_class(found)]


def headline(found: Any) -> str:
    """The verdict on an `Assessment` and its cause; and the verdict under the other squared error, if that differs."""
    other = found.under_other_loss
    if other is None or other.verdict == found.verdict:
        return _verdict_and_cause(found)
    return (
        f"{_verdict_and_cause(found)} That is for {found.problem.loss_words}; for {other.problem.loss_words}"
        f"{', as the frameworks compute it' * (other.loss == 'mse')}, the verdict on this step is: {other.verdict}."
    )


def _verdict_and_cause(found: Any) -> str:
    curvature = found.slowest[1]
    pace = f"The distance falls tenfold every {_count(steps_per_digit(found.predicted_rate))} steps"
    if found.terrain.at_minimizer is None:
        pace = "No minimiser is known, so that holds near the start only"
    match found.verdict:
        case "unstable":
            return f"Unstable: {_cause(found)}"
        case "no minimum":
            return f"No minimum: {found.terrain.no_minimizer or 'every direction is flat, so nothing moves'}."
        case "not modelled":
            cause = "the rule is not linear" if found.refusal else "the curvature at the minimiser is zero or undefined"
            return f"Not modelled: {cause}, so there are no poles or margins, only the real run."
        case "unknown" if found.batches_unmodelled:
            first, last = found.problem.value(found.run.x[[0, -1]])
            return (
                f"Unknown: the noise of mini-batches is not modelled for this rule, or this many unknowns. In a real "
                f"run with batches of {found.batch_size}, the loss went from {first:.4g} to {last:.4g}."
            )
        case "unknown":
            known = "It is stable, at a rate not known" if found.stable else "Whether it converges is not known"
            return f"Unknown: {found.doubt}. {known}."
        case "at the edge" if found.headroom <= 1:
            return (
                f"At the edge: the step is at or past the limit of the local model{_the_limit(found)}, yet this run "
                "did not blow up. One from a slightly different start may."
            )
        case "at the edge":
            effect = "diverges" if found.problem.quadratic else "is past the limit"
            return f"At the edge: stable, but a step {100 * (found.headroom - 1):.2g} % larger {effect}. {pace}."
        case "noise-limited":
            return (
                f"Noise-limited: the run stops improving about {found.predicted_floor**0.5:.3g} from the minimiser, "
                f"where the loss is still {found.ensemble.model.loss_floor:.3g} above its least. "
                "A smaller step, less momentum or larger batches lower that floor."
            )
        case "ringing":
            cure = "A smaller step" if found.period < 3 or found.delay else "Less momentum"
            return (
                f"Ringing: stable, but the mode at curvature {found.ringing.curvature:.4g} oscillates with a period "
                f"of {_count(found.period)} steps and a damping ratio of {found.ringing.slowest_damping:.2g}. "
                f"{pace}. {cure} damps it."
            )
        case "sluggish":
            return (
                f"Sluggish: stable, but the mode at curvature {curvature:.4g} creeps. {pace}. A safe tuning needs "
                f"{_count(steps_per_digit(_attainable_rate(found)))} steps for each tenfold fall."
            )
    return f"Well damped: stable, and the slowest mode does not ring. {pace}."


def _the_limit(found: Any) -> str:
    return f", {found.max_step_size:.6g}" if found.max_step_size > 0 else ""


def _cause(found: Any) -> str:
    rate, curvature = found.slowest
    if found.negative_directions and found.terrain.at_minimizer and not found.locally_stable:
        is_rough = found.curvature_uncertainty[0] > SETTLED * abs(found.curvature_min)
        negative = "a curvature is negative" if is_rough else f"the curvature {found.curvature_min:.4g} is negative"
        return f"{negative}, so this is a saddle or a maximum, and no step size converges to it."
    by_the_run = found.locally_stable is not False or (rate < 1 and not found.problem.quadratic)
    if by_the_run or found.refusal or found.terrain.at_minimizer is None:
        local = "the loop is stable at the minimiser, but " if found.locally_stable and not found.refusal else ""
        cure = f" The step must be below {found.max_step_size:.6g}." if found.headroom < 1 and not found.refusal else ""
        return f"{local}the real run {found.outcome} from this start.{cure}"
    if rate < 1:
        return (
            f"with batches of {found.batch_size} the mean squared distance grows, although the full batch is stable. "
            f"The step must be below {found.max_step_size:.6g}."
        )
    growth = "never dies away" if rate < 1 + 1e-12 else f"grows by a factor of {rate:.6g} a step"
    low = found.margins.stable_factors[0]
    if low > 1:
        cure = f"With this much momentum the step must be at least {low:.4g} times as large."
    elif found.max_step_size > 0:
        cure = f"The step must be below {found.max_step_size:.6g}."
    elif found.gain_margin > 0:
        cure = f"The gradient must be scaled by less than {found.gain_margin:.4g}."
    else:
        cure = "No step size cures that; the momentum must be below 1."
    return f"the mode at curvature {curvature:.4g} {growth}. {cure}"


def _about_model(found: Any) -> Iterator[str]:
    if isinstance(found.method, Preconditioned) and found.model:
        yield (
            "The rate, margins and step limit are those of the frozen-preconditioner model at the end of the run. "
            "It holds only while the preconditioner stays put."
        )
    elif found.refusal and found.model:
        yield f"This rule has no linear model of its own; the rate and margins are those of {found.model}."
    elif found.refusal:
        yield f"{found.refusal}."
    elif found.method.period > 1:
        yield f"The rate is taken over the period of {found.method.period} steps; a periodic rule has no margins."
    if found.verdict == "well damped" and (stiff := found.loop(found.model_spectrum.greatest)) and stiff.rings:
        yield f"The stiffest mode does oscillate, with a period of {_count(stiff.period)} steps, but it is no slower."
    if not found.refusal and hidden_state_grows(found.method):
        yield "A state that the iterate never feels grows without bound, and may overflow in a long run."
    if found.fixed_point_shift > 0:
        yield f"Weight decay moves the fixed point {found.fixed_point_shift:.4g} away from the minimiser."


def _about_curvature(found: Any) -> Iterator[str]:
    spectrum = found.terrain.spectrum
    if spectrum.flat and len(spectrum.curvatures):
        count = f"{spectrum.flat:,}" if spectrum.complete else "At least one"
        causes = "collinear features, such as one-hot levels, or more features than rows"
        if found.loss == "softmax":
            causes = "adding the same to every class's score changes nothing"
        elif found.loss is None:
            causes = "zero to the precision of the numbers given"
        yield (
            f"{count} direction{'s are' if spectrum.flat > 1 else ' is'} flat ({causes}). "
            "The gradient is zero along a flat direction, so the figures are for the curved ones."
        )
    if not spectrum.settled and not spectrum.complete:
        yield f"The least curvature is at most {spectrum.least:.3g}; the greatest is {spectrum.greatest:.4g}."
    if found.terrain.at_minimizer is None:
        yield "The rate and margins use the curvature at the start, and training may change that."
        if spectrum.negative:
            yield f"The curvature there reaches down to {spectrum.least:.4g}, which only speeds the run away from it."
    elif not found.problem.quadratic and not math.isnan(found.max_step_at_start):
        yield (
            "The rate and margins use the curvature at the minimiser. The full-batch step limit is "
            f"{found.max_step_at_start:.4g} at the start and {found.max_step_at_minimizer:.4g} at the minimiser."
        )


def _about_class(found: Any) -> Iterator[str]:
    certificate = found.certificate
    if certificate is None or not found.slowest[0] < 1:
        return
    functions = f"with curvature from {certificate.m:.4g} to {certificate.L:.4g}"
    if certificate.status == "certified":
        yield f"A full-batch rate of {readable(certificate.rate)} is proved for every convex function {functions}."
    elif certificate.status == "counterexample":
        yield f"There is no guarantee for other problems: this setting fails on some convex function {functions}."
    else:
        yield f"No rate could be proved for all convex functions {functions}."


def _about_run(found: Any) -> Iterator[str]:
    ending = "was still moving after" if found.outcome == "still moving" else f"{found.outcome} within"
    yield f"The real run {ending} {found.run.steps:,} steps."
    step = found.method.step_name()
    if found.stable and step and getattr(found.method, step) > found.max_step_at_start:
        yield "The step is past the limit at the start, so the run is thrown about first, and may settle only by luck."
    if found.agrees is not None:
        yield (found.ensemble or found.comparison).reason
