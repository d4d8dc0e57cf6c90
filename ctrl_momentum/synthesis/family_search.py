"""Look for the fastest member of a user's own class, whose parameters may mean anything."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.methods.momentum import best_quadratic_rate
from ctrl_momentum.methods.tracing import trace
from ctrl_momentum.synthesis.family import Knob, OwnFamily
from ctrl_momentum.synthesis.margin import prove_margin
from ctrl_momentum.synthesis.search import BACK_OFFS, NO_METHOD, Effort, Search, Trial
from ctrl_momentum.synthesis.specification import InfeasibleError, Specification

#: How a class, or a formula in it, refuses values that are outside its range.
_REFUSALS = (ValueError, ArithmeticError, AssertionError)
#: The random seeds for each number that is tuned, besides the step size.
_SEEDS_PER_KNOB = 80
#: The usual sizes are moved by up to this share, so that equal parameters can part.
_JITTER = 0.1
#: A step size stays within this factor of 1/L and 1/m. An implicit step is the faster the longer, without end.
_STEP_RANGE = 1e6
#: The least edge of a simplex as a share of its value, and its edge at a value of 0.
_LEAST_EDGE, _EDGE_AT_ZERO = 1e-6, 0.3
#: Nothing is known of the ridges, so the simplex is reopened often, and each time turned another way.
_EFFORTS = {
    "smooth": Effort(2, (0.3, 0.1, 0.03), 30, 1e-3),
    "quadratic": Effort(4, (0.5, 0.1, 0.3, 0.02, 0.1, 0.004), 80, 1e-6),
}


class FamilySearch(Search):
    """Nelder-Mead over points that hold each knob's value, from the user's start and from seeds of every usual size.

    The step size is held as a back-off: from the largest that keeps the gain margin, where it is a pure gain, and
    otherwise from 1/L. A knob that must keep its value is not `free`.
    """

    def __init__(self, spec: Specification, family: OwnFamily) -> None:
        super().__init__(spec)
        self.family, self.effort = family, _EFFORTS[spec.function_class]
        self.random = np.random.default_rng(0)
        step = [i for i, knob in enumerate(family.knobs) if knob[:2] == (family.kind.step_name(), None)]
        self.step_index = step[0] if step else None
        self.example = self._example()
        method = family.member(self.example)
        if not self._has_integrators(method):
            need = f"drift of degree {spec.drift_order}" if spec.drift_order else "coming to rest at the minimiser"
            raise InfeasibleError(
                f"family = {family} is in the way: {method} lacks an integrator, which {need} needs. Set any weight "
                "decay to 0; if only some values give the integrator, give an instance that has them"
            )
        if spec.function_class == "smooth":
            # A proof remembers whole periods, and its cost goes by their calls.
            calls = sum(len(trace(method, k).ports) for k in range(method.period))
            self.memory = math.ceil(self.memory / calls)
            # If no rule of this kind can be certified, that is said now, and not taken for a failed search.
            prove_margin(method, spec, 1.0, self.memory)
        self.free = np.array([self._can_move(index) for index in range(len(family.knobs))])
        if self.step_index is not None and not self.free[self.step_index]:
            self.step_index = None
        self.step_is_gain = self.step_index is not None and self._step_is_gain()
        if not self.step_is_gain:
            self.penalised = list(spec.demands)
        if self.free.sum() == 1:
            self.effort = self.effort._replace(starts=2, reopenings=())

    def _example(self) -> Array:
        """Values that the class accepts: those that were given, and ordinary ones for the rest."""
        for _ in range(_SEEDS_PER_KNOB):
            values = np.array([self._drawn(knob) if knob.start is None else knob.start for knob in self.family.knobs])
            try:
                self.family.member(values)
            except NotLinearError:
                raise
            except _REFUSALS as error:
                refusal = error
            else:
                return values
        raise InputError(f"{self.family} refuses every value that was tried ({refusal}); give an instance as a start")

    def _has_integrators(self, method: Method) -> bool:
        return feedback_loop(method, self.spec.m).integrators > self.spec.drift_order

    def _can_move(self, index: int) -> bool:
        """False for a value that the class insists on, and for a weight decay, which gains speed by a wrong aim."""
        value, accepted = self.example[index], []
        for change in (_JITTER * value, -_JITTER * value) if value else (_JITTER, -_JITTER, _JITTER * self.spec.L):
            values = self.example.copy()
            values[index] += change
            with contextlib.suppress(*_REFUSALS):
                accepted.append(self.family.member(values))
        return bool(accepted) and all(map(self._has_integrators, accepted))

    def _step_is_gain(self) -> bool:
        """Whether a smaller step does what a smaller curvature does, up to a limit, whatever the other values are."""
        try:
            others = self.family.member(np.where(self.free, 0.9 * self.example + _JITTER**2, self.example))
            step = self.example[self.step_index]
            whole, half = (
                feedback_loop(with_step(others, share * step), 1.0, self.spec.delay).stable_curvatures()
                for share in (1, 0.5)
            )
        except _REFUSALS:
            return False
        return 0 < len(whole) == len(half) and math.isfinite(whole[-1]) and np.allclose(2 * whole, half, 1e-7, 0)

    def _drawn(self, knob: Knob) -> float:
        """A value of a size that is usual for a step, a momentum, a friction, a weight or a curvature."""
        m, L, kind = self.spec.m, self.spec.L, self.family.kind
        momentum = best_quadratic_rate(m, L) ** self.random.uniform(0.5, 4)
        usual = [0.0, 0.5, momentum]
        if knob.name == kind.step_name():
            usual = [1 / L]
        elif knob.name != kind.momentum_name():
            usual += [1.0, 2.0, -0.3, 1 - momentum, 1 / L, 1 / L, 0.1 / L, 1 / math.sqrt(L), 1 / math.sqrt(m * L), m, L]
        value = float(self.random.choice(usual if knob.start is None else [*usual, knob.start, knob.start]))
        return value + _JITTER * self.random.uniform(-1, 1) * min(abs(value), abs(1 - value) or 1)

    def _seeds(self) -> Iterator[Array]:
        knobs, step = self.family.knobs, self.step_index
        start = self.example.copy()
        if step is not None:
            start[step] = math.log((self._reference_step(start) or 1.0) / start[step])
        yield start
        longer = () if self.step_is_gain else (-0.7, -math.log(self.spec.L / self.spec.m) / 2)
        back_offs, others = (*BACK_OFFS, *longer), self.free.sum() - (step is not None)
        for count in range(_SEEDS_PER_KNOB * others + len(back_offs)):
            seed = np.where(self.free, [self._drawn(knob) for knob in knobs], self.example)
            if step is not None:
                seed[step] = back_offs[count % len(back_offs)]
            yield seed

    def _edges(self, start: Array) -> Array:
        """A value near 0 or 1 moves by a share of its distance from there."""
        lengths = np.maximum(np.minimum(np.abs(start), np.abs(1 - start)), _LEAST_EDGE * np.abs(start))
        lengths = np.where(start == 1, _EDGE_AT_ZERO, lengths) + _EDGE_AT_ZERO * (start == 0)
        if self.step_index is not None:
            lengths[self.step_index] = 1
        count = self.free.sum()
        turn, _ = np.linalg.qr(self.random.normal(size=(count, count)))
        return turn * lengths[self.free] * self.random.choice([-1, 1])

    def _descend(self, start: Array, size: float) -> Trial:
        return super()._descend(start, size) if self.free.any() else Trial(self._cost(start), start)

    def _cost(self, point: Array, skip_above: float = math.inf) -> float:
        try:
            with np.errstate(all="ignore"):
                return super()._cost(point, skip_above)
        except NotLinearError:
            raise
        except _REFUSALS:
            return NO_METHOD

    def _reference_step(self, point: Array) -> float | None:
        """The step size that has no back-off, or None if no step is stable on the whole range."""
        if not self.step_is_gain:
            return 1 / self.spec.L
        return self._largest_step(point, float(self.example[self.step_index]))

    def _step_at(self, point: Array) -> float | None:
        if self.step_index is None:
            return 1.0
        if (reference := self._reference_step(point)) is None:
            return None
        back_off = abs(point[self.step_index]) if self.step_is_gain else point[self.step_index]
        return min(reference * math.exp(-back_off), _STEP_RANGE / self.spec.m)

    def _build(self, step: float, point: Array) -> Method:
        values = point.copy()
        if self.step_index is not None:
            values[self.step_index] = step
        return self.family.member(values)
