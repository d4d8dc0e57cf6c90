"""What a proof is about, and its numbers. This is all that the search and the check have in common."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from ctrl_momentum.checks import Array, InputError, curvature_range, finite, number, one_of, whole

#: The classes that the problem's smooth term may be said to belong to.
FUNCTION_CLASSES = {
    "smooth": "every {m:g}-strongly convex, {L:g}-smooth function",
    "sector": "every function whose gradient lies in the sector [{m:g}, {L:g}]",
    "monotone": "every {m:g}-strongly monotone, {L:g}-Lipschitz field",
}
#: The most vectors that a Lyapunov function depends on: states, delayed answers and remembered inputs together.
MAX_SIZE = 40


class Call(NamedTuple):
    """A call to "gradient", "resolvent" or "prox". The last two take a step of some `length`."""

    kind: str
    length: Fraction = Fraction(0)


class Step(NamedTuple):
    """One step of a rule. `matrix` holds fractions, from the state and the answers to the next state and arguments."""

    matrix: Array
    calls: tuple[Call, ...]


@dataclass(frozen=True, eq=False)
class Claim:
    """The `steps` of one period of a rule, and the problems that it runs on, as `certify` takes them."""

    steps: tuple[Step, ...]
    m: float
    L: float
    function_class: str = "smooth"
    delay: int = 0
    relative_noise: float = 0.0
    second_term: tuple[float, float] | None = None

    @property
    def order(self) -> int:
        """The rule's own states."""
        return len(self.steps[0].matrix) - len(self.steps[0].calls)

    @property
    def calls(self) -> list[Call]:
        """The calls of one period."""
        return [call for step in self.steps for call in step.calls]

    @property
    def is_single_loop(self) -> bool:
        return len(self.steps) == 1 and self.calls == [Call("gradient")]

    @property
    def is_one_function(self) -> bool:
        """Whether the rule sees the exact gradient of one smooth function, and nothing else."""
        return not (self.function_class == "monotone" or self.relative_noise or self.second_term or self.has_prox)

    @property
    def has_prox(self) -> bool:
        return any(call.kind == "prox" for call in self.calls)

    @property
    def states(self) -> int:
        """The rule's states and the answers that a delay holds back. A proximal step is never late."""
        return self.order + self.delay * sum(call.kind != "prox" for call in self.steps[0].calls)

    @property
    def inputs(self) -> int:
        """The vectors that the problem chooses in one period: one for each call, and one for any error in it."""
        return len(self.calls) * (2 if self.relative_noise else 1)

    @property
    def matrices(self) -> tuple[Array, Array, Array]:
        """The first step's (A, B, C), in terms of what its calls return."""
        matrix, order = self.steps[0].matrix, self.order
        return matrix[:order, :order], matrix[:order, order:], matrix[order:, :order]

    @property
    def problems(self) -> str:
        """The class in words."""
        words = FUNCTION_CLASSES[self.function_class].format(m=self.m, L=self.L)
        if self.second_term:
            words += " plus a second with m = {:g} and L = {:g}".format(*self.second_term)
        if self.has_prox:
            is_field = self.function_class == "monotone"
            words += " plus any maximal monotone operator" if is_field else " plus any convex term"
        if self.relative_noise:
            words += f" with any error of up to {self.relative_noise:g} times the gradient's size"
        return words

    def memory_of(self, proof: "Proof") -> int:
        """The periods that the proof looks back over."""
        return proof.values.size // len(self.calls)

    def fits(self, memory: int) -> bool:
        """Whether a proof with so much memory is within the limit. One input of the new period is free."""
        return self.states + (memory + 1) * self.inputs - 1 <= MAX_SIZE


def checked_claim(
    steps: tuple[Step, ...], m: Any, L: Any, function_class: Any, delay: Any, relative_noise: Any, second_term: Any
) -> Claim:
    """A claim from a user's values."""
    if number("relative_noise", relative_noise, least=0) >= 1:
        raise InputError(f"relative_noise is {relative_noise}; that can cancel the gradient, so it must be below 1")
    if second_term is not None:
        ends = finite("second_term", second_term)
        if ends.shape != (2,) or not 0 <= ends[0] <= ends[1] > 0:
            raise InputError(f"second_term is {second_term}; give its (m, L), with 0 <= m <= L and L above 0")
        second_term = tuple(ends.tolist())
    function_class = one_of("function_class", function_class, FUNCTION_CLASSES)
    delay = whole("delay", delay, most=MAX_SIZE)
    return Claim(steps, *curvature_range(m, L), function_class, delay, float(relative_noise), second_term)


def require_size(claim: Claim, memory: int) -> None:
    """Refuse a claim whose proof would take too long to find or to check."""
    whole("the period of a rule with a certificate", len(claim.steps), most=MAX_SIZE)
    if not claim.fits(memory):
        each = f", for {claim.inputs} calls and errors in a period," if claim.inputs > 1 else ""
        raise InputError(
            f"{claim.order} states, a delay of {claim.delay} and a memory of {memory}{each} add up to over {MAX_SIZE}, "
            "the limit for a certificate"
        )


@dataclass(frozen=True, eq=False)
class Proof:
    """The numbers of a rate's proof, as `checking/proof.py` explains them. Each float is an exact rational number."""

    basis: Array
    lyapunov: Array
    values: Array
    positivity: Array
    decrease: Array


class Envelope(NamedTuple):
    """The numbers that prove |x_k − x*| ≤ constant·rate^k·|x_0 − x*|, on top of a `proof` of the rate."""

    constant: float
    proof: Proof
    level: float
    at_start: Array
    at_iterates: Array
