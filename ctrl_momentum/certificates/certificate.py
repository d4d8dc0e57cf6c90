"""The result of `certify`, and its file."""

import dataclasses
import json
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.certificates import saved
from ctrl_momentum.certificates.checking.proof import flaw, is_bound
from ctrl_momentum.certificates.checking.rest import rests_at_solution
from ctrl_momentum.certificates.claim import Claim, Proof, Step
from ctrl_momentum.certificates.counterexamples import Counterexample
from ctrl_momentum.certificates.search.envelopes import envelopes
from ctrl_momentum.certificates.steps import start_levels, steps_proved, whole_steps
from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.files.output import write_files
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.results import Result, readable, result

_MAX_FILE_BYTES = 1_000_000
_MAX_BOUND_STEPS = 10_000_000
#: A bound also tries rates that give up these shares of 1 − rate. A constant can grow as 1/√share, so each of them is
#: the best over about a decade of steps.
_SLOWER_SHARES = (0.003, 0.03, 0.3)


@result
class Certificate(Result):
    """What is known of a method on a whole class of functions.

    Attributes
    ----------
    status
        "certified", "counterexample" or "unknown".
    rate
        The proved worst-case rate per step, or None.
    local_rate
        The worst rate on quadratics of the class. With a field, a nonsmooth term or noise, it is the worst on a sample
        of the class's linear problems. No certificate is below it.
    method
        None only for a file that holds a user's rule, which is then known by its `steps` alone.
    """

    method: Method | None
    steps: tuple[Step, ...]
    m: float
    L: float
    function_class: str
    delay: int
    relative_noise: float
    second_term: tuple[float, float] | None
    local_rate: float
    rate: float | None = None
    proof: Proof | None = None
    counterexample: Counterexample | None = None
    _saved_start: Array | None = None
    stored = ("memory", "constant", "explanation")

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        given = [name for name in ("relative_noise", "second_term") if getattr(self, name)]
        return "method", "m", "L", "function_class", "delay", *given, "status", "rate", "local_rate", "counterexample"

    @property
    def _claim(self) -> Claim:
        return Claim(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Claim)})

    @property
    def status(self) -> str:
        return "certified" if self.proof else "counterexample" if self.counterexample else "unknown"

    @property
    def matrices(self) -> tuple[Any, Any, Any]:
        """The (A, B, C) of the rule's first step, in fractions."""
        return self._claim.matrices

    @property
    def memory(self) -> int | None:
        """The past steps that the proof uses; for a periodic rule, the past periods."""
        return self._claim.memory_of(self.proof) if self.proof else None

    @property
    def explanation(self) -> str:
        """The answer in words."""
        problems = self._claim.problems
        if self.proof:
            rate = readable(self.rate)
            return f"Certified: on {problems}, {self._distance} shrinks at a rate of {rate} a step or better."
        if self.counterexample and self.counterexample.period:
            return (
                f"Counterexample: the poles are stable (local rate {readable(self.local_rate)}), but on "
                f"one function of the class the run repeats every {self.counterexample.period} steps for ever."
            )
        if self.counterexample:
            return f"Counterexample: {self.counterexample._linear_problem} is unstable."
        if self.method and hidden_state_grows(self.method):
            return "Unknown: a hidden state of the rule is unstable, so a real run can overflow whatever the function."
        if self.local_rate >= 1:
            return (
                f"Unknown: there is no proof of convergence on {problems}, since the rule's state has a rate of "
                f"{readable(self.local_rate)} on a linear problem of that class. No run that fails was built."
            )
        return f"Unknown: no proof of convergence on {problems} was found, and no function on which it fails."

    @property
    def _distance(self) -> str:
        """The distance that the rate is of."""
        claim, method = self._claim, self.method
        is_reduced = method and claim.order < len(method.states)
        distance = "the distance of a run from rest" if is_reduced else "the distance"
        if rests_at_solution(claim, levels=[1]):
            return distance
        if method and weight_decay(method):
            return f"{distance} to the point where weight decay holds it, not to the minimiser,"
        return f"{distance} to the point where the rule rests, which need not be the solution,"

    def flaw(self) -> str | None:
        """Check the proof again, exactly, from the method, class and rate: why it fails, or None if it holds."""
        if self.proof is None or self.rate is None:
            return "it holds no proof"
        claim = self._claim
        if self.method:
            claim = dataclasses.replace(claim, steps=whole_steps(self.method))
            claim = dataclasses.replace(claim, steps=steps_proved(self.method, claim, self.proof))
        return flaw(self.proof, claim, self.rate)

    def check(self) -> bool:
        """Whether the proof passes the exact check."""
        return self.flaw() is None

    @cached_property
    def constant(self) -> float:
        """The C in |x_k − x*| ≤ C·rate^k·|x_0 − x*|, for a start at rest. It has a proof of its own, checked exactly.

        NaN with no proof, for a special first step, and if a run from x* would not stay there, as with weight decay or
        Douglas–Rachford. Infinite if no C could be proved.
        """
        return self._constant_at(self.rate or math.nan)

    def bound(self, steps: int) -> Array:
        """The proved bound on |x_k − x*|/|x_0 − x*| for k from 0 to `steps`.

        It is the least of `constant`·rate^k and the same for a few slower rates, whose constants are smaller.
        """
        k = np.arange(whole("steps", steps, most=_MAX_BOUND_STEPS) + 1)
        bounds = [constant * rate**k if constant < math.inf else constant + 0 * k for constant, rate in self._envelopes]
        return np.min(bounds, axis=0)

    @cached_property
    def _envelopes(self) -> list[tuple[float, float]]:
        """Pairs of a constant and a rate."""
        best = self.rate or math.nan
        slower = [best + share * (1 - best) for share in _SLOWER_SHARES]
        return [(self.constant, best), *((self._constant_at(rate), rate) for rate in slower)]

    def _constant_at(self, rate: float) -> float:
        claim, start = self._claim, self._start
        if self.proof is None or start is None:
            return math.nan
        candidates = envelopes(claim, claim.memory_of(self.proof), rate, start)
        return next((each.constant for each in candidates if is_bound(each, claim, rate, start)), math.inf)

    @cached_property
    def _start(self) -> Array | None:
        """The first state as multiples of x_0, if there is a proof and its error is those multiples of x_0 − x*."""
        if (self.method and self.method._special_steps) or not self.check():
            return None
        levels = start_levels(self.method, self._claim.order) if self.method else self._saved_start
        return levels if levels is not None and rests_at_solution(self._claim, levels) else None

    def to_bytes(self) -> bytes:
        """The contents of the JSON file."""
        if self.proof is None or self.rate is None:
            raise InputError(f"the status is {self.status}, so there is no proof to save; to_dict() holds the rest")
        contents = saved.contents(saved.Saved(self.method, self._claim, self.rate, self.proof, self._start))
        return json.dumps(contents, indent=1).encode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the claim and its proof as JSON. A file of the user's own is never replaced."""
        write_files({Path(path): self.to_bytes()})


def load_certificate(path: str | os.PathLike[str]) -> Certificate:
    """A saved certificate, checked again in exact arithmetic. One that fails is refused. Loading runs no code."""
    certificate = read_certificate(path)
    if reason := certificate.flaw():
        raise InputError(f"{path} proves nothing: {reason}")
    return certificate


def read_certificate(path: str | os.PathLike[str]) -> Certificate:
    """The claim in a file, unchecked."""
    try:
        if Path(path).stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"it is over {_MAX_FILE_BYTES:,} bytes")
        method, claim, rate, proof, start = saved.parsed(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a saved certificate: {cause}") from None
    return Certificate(method, **vars(claim), local_rate=math.nan, rate=rate, proof=proof, _saved_start=start)
