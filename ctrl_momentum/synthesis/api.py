"""`design` and `pareto_front`."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ctrl_momentum.certificates.api import certify
from ctrl_momentum.certificates.claim import MAX_SIZE
from ctrl_momentum.checks import Array, InputError, finite, one_of, whole
from ctrl_momentum.linear.active_set import prox_weight
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.spectral import local_rate
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.calling import asked_by
from ctrl_momentum.methods.equivalence import momentum_form
from ctrl_momentum.methods.filters import Compensator
from ctrl_momentum.methods.momentum import GradientDescent, HeavyBall, Nesterov, TripleMomentum
from ctrl_momentum.synthesis.controllers import drift_controller, interleaved, momentum_compensator
from ctrl_momentum.synthesis.family import OwnFamily, own_family
from ctrl_momentum.synthesis.family_search import FamilySearch
from ctrl_momentum.synthesis.margin import ProvedMargin, prove_margin
from ctrl_momentum.synthesis.momentum_search import MomentumSearch
from ctrl_momentum.synthesis.result import Design, ParetoFront
from ctrl_momentum.synthesis.search import Candidate
from ctrl_momentum.synthesis.specification import DEMANDS, FAMILIES, InfeasibleError, Specification

#: Each level of a front is a design of its own.
MAX_FRONT_LEVELS = 100
# Runs that take turns multiply the states. These bound the time that their analysis and their certificate take.
_MAX_INTERLEAVED_STATES = 44
_MAX_CERTIFIED_SIZE = min(MAX_SIZE, 26)
#: A known optimum with a slowdown under this is at the limit, so a search cannot improve on it.
_AT_THE_LIMIT = 1 + 1e-4
#: A searched method must beat a known optimum by this share of 1 − rate, or the tidier one is kept.
_WORTHWHILE_GAIN = 1e-5
#: A known optimum is tuned for this much more gain margin than is demanded, so that round-off cannot cost it that.
_MARGIN_SLACK = 1e-9
#: At m = L some of the drift controller's poles and zeros cancel, so its range is at least this wide.
_MIN_DRIFT_CONDITION = 1 + 1e-6
#: The curvatures at which a design is checked. A rule with many states gets fewer, since each loop is slow.
_SAMPLES, _FEW_SAMPLES, _MANY_STATES = 33, 9, 12


def design(
    m: float,
    L: float,
    function_class: str = "smooth",
    gain_margin: float = 1.25,
    phase_margin: float | None = None,
    overshoot: float | None = None,
    noise_variance: float | None = None,
    delay: int = 0,
    drift_order: int = 0,
    family: str | type[Method] | Method = "any",
    fixed: Mapping[str, Any] | None = None,
) -> Design:
    """The fastest method found that meets every demand, at every curvature from m to L.

    Parameters
    ----------
    function_class
        "smooth", for a rate that is proved on all m-strongly convex, L-smooth functions; or "quadratic".
    gain_margin
        The method must converge on the whole class with its gradient scaled by any factor from 1 to this. On smooth
        functions that is proved. A gain margin of 1 asks only for stability.
    phase_margin, overshoot, noise_variance
        The least degrees, the most percent, and the most variance of the iterate per unit variance of gradient noise.
        They are exact on quadratics. On smooth functions they are local: they hold only near the minimiser.
    drift_order
        Track, with no steady error, a minimiser that moves as a polynomial of this degree.
    family
        "any"; "torch", "keras" or "optax" for what their SGD can run; "heavy-ball", "nesterov" or "gradient-descent".
        Or a linear `Method` class, whose real parameters are tuned, including those in tuples. An instance adds its
        values as a start, and keeps its whole numbers and flags. A weight decay of 0 stays 0.
    fixed
        With a class or an instance: the values, by name, of parameters that are not to be tuned.

    Raises
    ------
    InfeasibleError
        If nothing is found. It names the demand that is in the way.

    Examples
    --------
    >>> print(cm.design(m=1, L=100, function_class="quadratic", gain_margin=1).method)
    HeavyBall(step_size=0.0330579, beta=0.669421)
    >>> round(cm.design(m=1, L=100, function_class="quadratic", family=cm.HeavyBall, fixed={"beta": 0.9}).rate, 4)
    0.9487
    """
    if isinstance(family, str) and fixed:
        raise InputError(f"fixed needs a class or an instance as the family, such as HeavyBall, but it is {family!r}")
    members = family if isinstance(family, str) else own_family(family, fixed)
    spec = Specification(
        m, L, function_class, gain_margin, phase_margin, overshoot, noise_variance, delay, drift_order, members
    )
    if spec.drift_order and isinstance(family, str) and family != "any":
        raise InfeasibleError(f"drift_order is in the way: it needs a second integrator, which family {family!r} lacks")
    if best := _best(spec):
        if (weight := prox_weight(best.method)) != 1:
            raise InputError(
                f"the search ends at {best.method}, which weighs a penalty {weight:.4g} times as much as the gradient "
                "and so solves another problem; in the class, derive the length of the proximal step from the step size"
            )
        return best
    raise InfeasibleError(_obstacle(spec))


def _best(spec: Specification) -> Design | None:
    """The fastest candidate that the independent analysis bears out."""
    known = (_verified(spec, method, memory) for method, memory in _closed_forms(spec))
    best_known = min(filter(None, known), key=lambda design: design.rate, default=None)
    if best_known and best_known.slowdown < _AT_THE_LIMIT:
        return best_known
    for candidate, memory in sorted(_searched(spec), key=lambda pair: pair[0].rate):
        if best_known and candidate.rate >= best_known.rate - _WORTHWHILE_GAIN * (1 - best_known.rate):
            break
        if searched := _verified(spec, candidate.method, memory):
            return searched if best_known is None or searched.rate < best_known.rate else best_known
    return best_known


def _can_interleave(spec: Specification, states: int) -> bool:
    copies = spec.delay + 1
    if spec.function_class == "smooth":
        return spec.family == "any" and (states + 2) * copies <= _MAX_CERTIFIED_SIZE
    return spec.family == "any" and states * copies <= _MAX_INTERLEAVED_STATES


def _closed_forms(spec: Specification) -> Iterator[tuple[Method, int | None]]:
    """The known optima, adapted to the delay, each with the memory that its certificate needs."""
    for method in _optima_without_delay(spec):
        if not spec.delay:
            yield method, None
        elif _can_interleave(spec, len(method.states)):
            if not isinstance(method, Compensator):
                method = momentum_compensator(*momentum_form(method).parameters.values())
            yield interleaved(method, spec.delay), spec.delay + 1


def _optima_without_delay(spec: Specification) -> Iterator[Method]:
    if isinstance(spec.family, OwnFamily):
        return
    m, L = spec.m, spec.L
    look_aheads = FAMILIES[spec.family]
    smooth = spec.function_class == "smooth"
    # Polyak's tuning for [m, wider] has a gain margin at L of (wider + m)/L, and so has descent's.
    wider = max(L, spec.gain_margin * L * (1 + _MARGIN_SLACK) - m)
    if spec.drift_order:
        if not smooth:
            yield drift_controller(m, max(wider, m * _MIN_DRIFT_CONDITION), spec.drift_order + 1)
    elif smooth and None in look_aheads:
        yield TripleMomentum.optimal(m, L)
        if spec.needs_margin_proof:
            yield TripleMomentum.optimal(m, spec.gain_margin * L)
    elif smooth or spec.family == "gradient-descent":
        yield GradientDescent.optimal(m, wider)
    elif look_aheads == ("beta",):
        yield Nesterov.optimal(m, L)
    else:
        yield HeavyBall.optimal(m, wider)


def _searched(spec: Specification) -> Iterator[tuple[Candidate, int | None]]:
    """The winner of each search, with the memory that its certificate needs."""
    if isinstance(spec.family, OwnFamily):
        if candidate := FamilySearch(spec, spec.family).run():
            yield candidate, None
        return
    if spec.delay and _can_interleave(spec, 2 + spec.drift_order):
        copies = spec.delay + 1
        undelayed = MomentumSearch(dataclasses.replace(spec, delay=0), None, on_query=True).run()
        if undelayed and isinstance(undelayed.method, Compensator):
            yield Candidate(undelayed.rate ** (1 / copies), interleaved(undelayed.method, spec.delay)), copies
    for look_ahead in FAMILIES[spec.family]:
        if candidate := MomentumSearch(spec, look_ahead).run():
            yield candidate, None


def _verified(spec: Specification, method: Method, memory: int | None) -> Design | None:
    """The design, if `feedback_loop` and `certify` find that `method` meets the specification."""
    curvatures = spec.spectrum.samples(_SAMPLES if len(method.states) < _MANY_STATES else _FEW_SAMPLES)
    loops = list(map(feedback_loop(method, spec.L, spec.delay).at, curvatures))
    if not all(loop.stable and loop.integrators > spec.drift_order for loop in loops):
        return None
    figures = _local_figures(spec, method, loops)
    if spec.shortfall(figures) > 0:
        return None
    certificate, margin = None, None
    if spec.function_class == "smooth":
        certificate = certify(method, spec.m, spec.L, spec.delay, memory=memory)
        if certificate.rate is None:
            return None
        rate = certificate.rate
        margin = ProvedMargin(1.0, certificate)
        if spec.needs_margin_proof:
            margin = _demanded_margin(spec, method, memory)
        if margin is None:
            return None
    else:
        rate = local_rate(method, spec.spectrum if isinstance(spec.family, OwnFamily) else curvatures, spec.delay)
    return Design(
        method,
        spec,
        rate,
        local_gain_margin=figures["gain_margin"],
        phase_margin=figures["phase_margin"],
        overshoot=figures["overshoot"],
        noise_variance=figures["noise_variance"],
        certificate=certificate,
        assumptions=tuple(_assumptions(spec, method, is_interleaved=memory is not None)),
        _demanded_margin=margin,
    )


def _demanded_margin(spec: Specification, method: Method, memory: int | None) -> ProvedMargin | None:
    margin = prove_margin(method, spec, spec.gain_margin, memory)
    if margin or memory is None:
        return margin
    # Runs that take turns get one remembered gradient each, which is quick. The search's proof had two.
    room = MAX_SIZE - len(method.states) - spec.delay
    return prove_margin(method, spec, spec.gain_margin, min(2 * memory, room))


def _local_figures(spec: Specification, method: Method, loops: list[FeedbackLoop]) -> dict[str, float]:
    """The worst of each figure over the quadratics in [m, L]."""
    figures = {
        "gain_margin": min(loop.figure("gain_margin") for loop in loops),
        "phase_margin": min(loop.figure("phase_margin") for loop in loops),
        "overshoot": max(loop.figure("overshoot") for loop in loops),
        "noise_variance": max(loop.noise_variance for loop in loops),
    }
    # A demand must hold between the samples too. The gain margin is least at an end of the range, which is a sample.
    for name in set(spec.demands) - {"gain_margin"}:
        worse = min if DEMANDS[name] > 0 else max
        figures[name] = worse(figures[name], spec.measure(method, name))
    return figures


def _assumptions(spec: Specification, method: Method, is_interleaved: bool) -> Iterator[str]:
    span = f"from {spec.m:g} to {spec.L:g}"
    if spec.function_class == "smooth":
        yield f"The function is convex with curvature {span} everywhere."
    else:
        yield f"The function is quadratic with eigenvalues {span}; on other functions this method may cycle."
        if "prox" in asked_by(type(method)).named:
            yield "There is no nonsmooth term, so the proximal step is the identity."
    if is_interleaved:
        yield f"The delay is exactly {spec.delay}: {spec.delay + 1} runs take turns, and another delay mixes them up."
    elif spec.delay:
        yield f"The delay is a constant {spec.delay} steps."
    if spec.drift_order:
        yield f"The minimiser moves as a polynomial of degree {spec.drift_order} at most, at constant curvature."
    if spec.function_class == "smooth":
        yield (
            "The rate and the gain margin are proved on all such functions. The phase margin, overshoot and noise "
            "variance are local: they hold on quadratics and near the minimiser, and can be far worse elsewhere."
        )


def _obstacle(spec: Specification) -> str:
    """Which demand, once dropped, lets the others be met."""
    relaxed: dict[str, Any] = {name: 1 if name == "gain_margin" else None for name in spec.demands}
    relaxed |= {
        name: value
        for name, value in (("drift_order", 0), ("delay", 0), ("family", "any"))
        if getattr(spec, name) != value
    }
    # The gain margin is tried last, since it is demanded by default and so is seldom what the user meant to test.
    # Only a user's own class comes later, since that is what they asked about.
    last = ("gain_margin", "family") if isinstance(spec.family, OwnFamily) else ("gain_margin",)
    for name in [*(name for name in relaxed if name not in last), *(name for name in last if name in relaxed)]:
        if best := _best(dataclasses.replace(spec, **{name: relaxed[name]})):
            reached = f"reaches rate {best.rate:.6g}"
            if name in DEMANDS:
                reached += f" and has {name} {getattr(best, name):.4g} ({best.scope[name]})"
            return f"{name} = {getattr(spec, name)} is in the way: without it, a design {reached}"
    return f"{' and '.join(relaxed) or 'm and L'} are in the way: dropping any one of them is not enough"


def pareto_front(
    m: float,
    L: float,
    against: str = "noise_variance",
    values: Any = None,
    progress: Callable[[int, int], None] | None = None,
    **demands: Any,
) -> ParetoFront:
    """The best rate at each of several levels of one demand, with the other arguments of `design` kept.

    `against` is "noise_variance", "gain_margin", "phase_margin" or "overshoot". By default its `values` run from
    what the fastest design has anyway to much tighter. On smooth functions a gain margin is proved, and the other
    three are local, as the result's `scope` says.
    """
    if one_of("against", against, DEMANDS) in demands:
        raise InputError(f"{against} is what the front varies; give its levels as values=")
    levels = None if values is None else np.unique(finite("values", values))
    if levels is not None:
        whole("the number of values", len(levels), most=MAX_FRONT_LEVELS)
    if against == "gain_margin":
        demands[against] = 1
    designs = [design(m, L, **demands)]
    if levels is None:
        levels = np.unique(_usual_levels(against, getattr(designs[0], against)))
    loosest_first = levels[:: DEMANDS[against]]
    for done, level in enumerate(loosest_first):
        if progress:
            progress(done, len(loosest_first))
        demand: dict[str, Any] = {against: float(level)}
        if tighter := _best(dataclasses.replace(designs[0].specification, **demand)):
            # A tighter design that is no slower makes the looser ones pointless.
            designs = [looser for looser in designs if looser.rate < tighter.rate]
            designs.append(tighter)
    return ParetoFront(against, tuple(designs))


def _usual_levels(demand: str, free: float) -> Array:
    """Six levels, from just past what the fastest design has for `free` to about the most that anyone asks."""
    return {
        "noise_variance": free * np.geomspace(0.6, 0.01, 6),
        "gain_margin": free * np.geomspace(1.2, 8, 6),
        "phase_margin": np.linspace(free, max(80, free), 7)[1:],
        "overshoot": np.linspace(free, 0, 7)[1:],
    }[demand]
