"""A verdict and its reasons in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.measurement import Measurement
from ctrl_momentum.advice.prediction import Prediction
from ctrl_momentum.advice.verdict import Verdict
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.problems.composite import Composite
from ctrl_momentum.problems.regression import Regression
from ctrl_momentum.problems.spectrum import SETTLED
from ctrl_momentum.results import readable

# A period under this many steps is a step that overshoots the minimiser, and not momentum's slow swing.
_ZIGZAG_PERIOD = 3
# A pole this small is 0, split by round-off.
_DEADBEAT = 1e-6


@dataclass(frozen=True, eq=False)
class Words:
    """The sentences for a verdict. For squared errors, `under_other_loss` is the verdict with the other convention."""

    verdict: Verdict
    under_other_loss: Verdict | None = None

    @cached_property
    def headline(self) -> str:
        """The verdict and its cause, in plain words."""
        own, other = self.verdict, self.under_other_loss
        if other is None or other.name == own.name:
            return _verdict_and_cause(own)
        return (
            f"{_verdict_and_cause(own)} That is for {loss_words(own.case)}; for {loss_words(other.case)}"
            f"{', as the frameworks compute it' * (other.case.loss == 'mse')}, "
            f"the verdict on this step is: {other.name}."
        )

    @cached_property
    def explanation(self) -> list[str]:
        """The verdict's reasons in plain words, the main one first."""
        verdict, prediction = self.verdict, self.verdict.prediction
        return [
            self.headline,
            *_about_model(verdict),
            *_about_curvature(prediction),
            *_about_run(verdict),
            *_about_certificate(prediction),
        ]


def steps_per_digit(rate: float) -> float:
    """The steps in which the distance falls tenfold."""
    return math.log(0.1) / math.log(max(rate, 1e-300)) if rate < 1 else math.inf


def loss_words(case: Case) -> str:
    """The definition of the case's `loss`, where it has one."""
    return cast(Regression, case.problem.smooth).loss_words


def _count(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def _mode(prediction: Prediction, curvature: complex) -> str:
    return f"the mode at {'preconditioned ' * prediction.is_frozen}curvature {curvature:.4g}"


def _verdict_and_cause(verdict: Verdict) -> str:
    case, prediction = verdict.case, verdict.prediction
    pace = f"The distance falls tenfold every {_count(steps_per_digit(prediction.rate))} steps"
    if prediction.rate < _DEADBEAT:
        pace = "The run arrives within a few steps"
    if case.source.random and not case.has_own_model:
        pace = f"{pace} in the model without noise"
    if 0 < verdict.floor.distance < math.inf:
        pace = f"{pace}, down to a floor of about {verdict.floor.distance**0.5:.3g} that the noise leaves"
    if not case.survey.has_minimizer:
        pace = "No minimiser is known, so that holds near the start only"
    elif prediction.time_scope:
        pace = f"{pace}, {prediction.time_scope}" if prediction.rate < 1 else f"That is {prediction.time_scope}"
    match verdict.name:
        case "unstable":
            return f"Unstable: {_cause_of_instability(verdict)}"
        case "no minimum":
            return f"No minimum: {case.survey.why_no_minimizer or 'every direction is flat, so nothing moves'}."
        case "not modelled" if case.coupling:
            return f"Not modelled as a loop: {case.coupling}. {pace if prediction.rate else 'The run stops dead'}."
        case "not modelled":
            cause = (
                "the rule has no fixed linear model"
                if case.refusal
                else "the curvature at the minimiser is zero or undefined"
            )
            return f"Not modelled: {cause}, so there are no poles or margins, only the real run."
        case "unknown" if case.batches_unmodelled:
            return f"Unknown: {_about_unmodelled_batches(verdict.measurement)}"
        case "unknown":
            known = "It is stable, at a rate not known" if verdict.stable else "Whether it converges is not known"
            return f"Unknown: {prediction.doubt}. {known}."
        case "at the edge" if prediction.headroom <= 1 and not case.ends_as_held:
            return (
                f"At the edge: the schedule's peak, at step {case.held_step}, would be unstable if it were held. It "
                "is not, and this run ends nearer to the minimiser than it began."
            )
        case "at the edge" if prediction.headroom <= 1:
            limit = f", {prediction.max_step_size:.6g}" if prediction.max_step_size > 0 else ""
            return (
                f"At the edge: the step is at or past the limit of the local model{limit}, yet this run "
                "did not blow up. One from a slightly different start may."
            )
        case "at the edge":
            effect = "diverges" if case.problem.quadratic else "is past the limit"
            if prediction.is_frozen:
                effect = "is past the limit of the model with the preconditioner frozen"
            return f"At the edge: stable, but a step {100 * (prediction.headroom - 1):.2g} % larger {effect}. {pace}."
        case "noise-limited":
            return (
                f"Noise-limited: the run stops improving about {verdict.floor.distance**0.5:.3g} from the minimiser, "
                f"where the loss is still {verdict.floor.loss:.3g} above its least. "
                f"A smaller step{', less momentum' * case.has_own_model} or larger batches lower that floor."
            )
        case "ringing" if loop := prediction.ringing:
            cure = "A smaller step" if loop.period < _ZIGZAG_PERIOD or case.delay else "Less momentum"
            return (
                f"Ringing: stable, but {_mode(prediction, loop.curvature)} oscillates with a period "
                f"of {_count(loop.period)} steps and a damping ratio of {loop.slowest_damping:.2g}. "
                f"{pace}." + f" {cure} damps it." * loop.is_single
            )
        case "sluggish":
            rate, curvature = prediction.slowest_curved
            if curvature != prediction.slowest_curvature:
                pace = f"It falls tenfold every {_count(steps_per_digit(rate))} steps"
            return (
                f"Sluggish: stable, but {_mode(prediction, curvature)} creeps. {pace}. A "
                f"safe tuning needs {_count(steps_per_digit(prediction.attainable_rate))} steps for each tenfold fall."
            )
    return f"Well damped: stable, and the slowest mode does not ring. {pace}."


def _about_unmodelled_batches(measurement: Measurement) -> str:
    first, last = measurement.case.problem.value(measurement.run.x[[0, -1]])
    return (
        "the noise of mini-batches is not modelled for this rule, or this many unknowns. In a real "
        f"run with batches of {measurement.case.batch_size}, the loss went from {first:.4g} to {last:.4g}."
    )


def _cause_of_instability(verdict: Verdict) -> str:
    case, prediction = verdict.case, verdict.prediction
    rate, curvature = prediction.slowest
    if case.survey.is_saddle and not prediction.stable:
        spectrum = case.survey.spectrum
        is_rough = spectrum.uncertainty[0] > SETTLED * abs(spectrum.least)
        negative = "a curvature is negative" if is_rough else f"the curvature {spectrum.least:.4g} is negative"
        return f"{negative}, so this is a saddle or a maximum, and no step size converges to it."
    by_the_run = prediction.stable is not False or (rate < 1 and not case.problem.quadratic)
    if by_the_run and not case.ends_as_held:
        return f"the real run {verdict.outcome} under this schedule."
    if by_the_run or not case.is_comparable:
        local = "the loop is stable at the minimiser, but " if prediction.stable and case.has_own_model else ""
        cure = f" {_step_limit(prediction)}" if prediction.headroom < 1 and case.has_own_model else ""
        return f"{local}the real run {verdict.outcome} from this start.{cure}"
    if rate < 1:
        return (
            f"with batches of {case.batch_size} the mean squared distance grows, although the full batch is stable. "
            f"{_step_limit(prediction)}"
        )
    growth = "never dies away" if rate < 1 + 1e-12 else f"grows by a factor of {rate:.6g} a step"
    least_factor = prediction.margins.stable_factors[0]
    if least_factor > 1:
        cure = f"With this much momentum the step must be at least {least_factor:.4g} times as large."
        if not (prediction.slowest_loop and prediction.slowest_loop.is_single):
            cure = f"The gradient must be at least {least_factor:.4g} times as large."
    elif prediction.max_step_size > 0:
        cure = _step_limit(prediction)
    elif prediction.gain_margin > 0:
        cure = f"The gradient must be scaled by less than {prediction.gain_margin:.4g}."
    elif curvature.imag or case.survey.spectrum.is_game:
        cure = "No step size cures that: the field turns, or pushes away, by more than this rule can follow."
    else:
        cure = f"No step size cures that{'; the momentum must be below 1' * bool(case.method.momentum_name())}."
    when = f"{prediction.time_scope}, " if prediction.time_scope else ""
    return f"{when}{_mode(prediction, curvature)} {growth}. {cure}"


def _step_limit(prediction: Prediction) -> str:
    return f"The step must be below {prediction.max_step_size:.6g}."


def _about_model(verdict: Verdict) -> Iterator[str]:
    case, prediction = verdict.case, verdict.prediction
    if prediction.is_frozen:
        yield (
            "The rate, margins and step limit are those of the frozen-preconditioner model at the end of the run. "
            "It holds only while the preconditioner stays put."
        )
    elif case.refusal and prediction.model:
        yield f"This rule has no linear model of its own; the rate and margins are those of {prediction.model}."
    elif case.coupling:
        yield "The rate is that of all the coordinates together. Margins and step figures are measured, not predicted."
    elif case.refusal:
        yield f"{case.refusal}."
    elif (case.method.period or 1) > 1:
        yield f"The rate and margins are taken over the period of {case.method.period} steps."
    if prediction.model and case.held_step is not None:
        yield f"The figures are for the schedule held as at step {case.held_step}: {case.held}."
    if prediction.model and not prediction.model.period:
        yield "The rule reads k, so the rate, margins and step limit are those of its limit as k grows."
    if case.has_own_model and case.step_size is None and not case.changes_with_time:
        yield 'There is no step limit, as no parameter is known as the step size. Name it: roles = {"step_size": ...}.'
    if verdict.name == "well damped" and (stiff := prediction.stiffest_loop) and stiff.rings:
        yield f"The stiffest mode does oscillate, with a period of {_count(stiff.period)} steps, but it is no slower."
    if case.has_own_model and hidden_state_grows(case.held):
        yield "A state that the iterate never feels grows without bound, and may overflow in a long run."
    if prediction.fixed_point_shift > 0:
        yield f"Weight decay moves the fixed point {prediction.fixed_point_shift:.4g} away from the minimiser."


def _about_curvature(prediction: Prediction) -> Iterator[str]:
    case, spectrum = prediction.case, prediction.case.survey.spectrum
    if spectrum.is_game:
        yield "The gradient's Jacobian is not symmetric, as in a game, so the curvatures are its eigenvalues."
    if isinstance(problem := case.problem, Composite) and case.survey.has_minimizer:
        face = problem.face(problem.minimizer_from(case.survey.start))
        yield (
            f"At the minimiser, {problem.term} holds {face.size - face.dimension:,} of the {face.size:,} directions. "
            "The curvatures are those along the free ones."
        )
    if spectrum.flat and len(spectrum.curvatures):
        count = f"{spectrum.flat:,}" if spectrum.complete else "At least one"
        causes = "collinear features, such as one-hot levels, or more features than rows"
        if case.loss == "softmax":
            causes = "adding the same to every class's score changes nothing"
        elif case.loss is None:
            causes = "zero to the precision of the numbers given"
        effect = "so the figures are for the curved ones"
        if prediction.slowest_curvature == 0:
            effect = "so weight decay alone moves the run along it. That sets the rate, but hardly shows in the loss"
        yield (
            f"{count} direction{'s are' if spectrum.flat > 1 else ' is'} flat ({causes}). "
            f"The gradient is zero along a flat direction, {effect}."
        )
    if not spectrum.settled and not spectrum.complete:
        yield f"The least curvature is at most {spectrum.least:.3g}; the greatest is {spectrum.greatest:.4g}."
    if not case.survey.has_minimizer:
        yield "The rate and margins use the curvature at the start, and training may change that."
        if spectrum.negative and spectrum.is_real:
            yield f"The curvature there reaches down to {spectrum.least:.4g}, which only speeds the run away from it."
    elif not case.problem.quadratic and not math.isnan(prediction.max_step_at_start):
        yield (
            "The rate and margins use the curvature at the minimiser. The full-batch step limit is "
            f"{prediction.max_step_at_start:.4g} at the start and {prediction.max_step_at_minimizer:.4g} at the "
            "minimiser."
        )


def _about_run(verdict: Verdict) -> Iterator[str]:
    measurement, step = verdict.measurement, verdict.case.step_size
    ending = "was still moving after" if verdict.outcome == "still moving" else f"{verdict.outcome} within"
    yield f"The real run {ending} {measurement.run.steps:,} steps."
    if verdict.stable and step is not None and step > verdict.prediction.max_step_at_start:
        yield "The step is past the limit at the start, so the run is thrown about first, and may settle only by luck."
    if measurement.as_asked:
        yield measurement.as_asked.reason


def _about_certificate(prediction: Prediction) -> Iterator[str]:
    certificate = prediction.certificate
    if certificate is None or not prediction.full_batch_rate < 1:
        return
    functions = f"with curvature from {certificate.m:.4g} to {certificate.L:.4g}"
    if certificate.status == "certified":
        yield f"A full-batch rate of {readable(certificate.rate)} is proved for every convex function {functions}."
    elif certificate.status == "counterexample":
        yield f"There is no guarantee for other problems: this setting fails on some convex function {functions}."
    else:
        yield f"No rate could be proved for all convex functions {functions}."
