"""The result of `certify`, and its file."""

import dataclasses
import json
import math
import os
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_momentum.certificates.counterexamples import Counterexample
from ctrl_momentum.certificates.proof import Proof, flaw
from ctrl_momentum.checks import Array, InputError, curvature_range, number, one_of, whole
from ctrl_momentum.files.output import write_files
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.matrices import with_delay
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.catalog import built_in_classes
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.tracing import Matrices, exact_matrices, trace_all
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.results import Result, plain, readable, result

FORMAT = 1
FUNCTION_CLASSES = {
    "smooth": "every {m:g}-strongly convex, {L:g}-smooth function",
    "sector": "every function whose gradient lies in the sector [{m:g}, {L:g}]",
}
#: The most states, steps of delay and steps of memory together.
MAX_SIZE = 40
_MAX_FILE_BYTES = 1_000_000


@result
class Certificate(Result):
    """What is known of a method on a whole class of functions.

    Attributes
    ----------
    status
        "certified", "counterexample" or "unknown".
    rate
        The proved worst-case rate, or None.
    local_rate
        The worst rate on quadratics of the class. No certificate is below it.
    method
        None only for a file that holds a user's rule, which is then known by its `matrices` alone.
    """

    method: Method | None
    matrices: tuple[Any, Any, Any]
    m: float
    L: float
    function_class: str
    delay: int
    local_rate: float
    rate: float | None = None
    proof: Proof | None = None
    counterexample: Counterexample | None = None
    shown = ("method", "m", "L", "function_class", "delay", "status", "rate", "local_rate", "counterexample")
    stored = ("memory", "constant", "explanation")

    @property
    def status(self) -> str:
        return "certified" if self.proof else "counterexample" if self.counterexample else "unknown"

    @property
    def memory(self) -> int | None:
        """The past gradients that the proof uses."""
        return self.proof.memory if self.proof else None

    @property
    def explanation(self) -> str:
        """The answer in words."""
        functions = FUNCTION_CLASSES[self.function_class].format(m=self.m, L=self.L)
        if self.proof:
            reduced = self.method and len(self.matrices[0]) < len(self.method.states)
            distance = "the distance of a run from rest" if reduced else "the distance"
            if self.method and weight_decay(self.method):
                distance += " to the point where weight decay holds it, not to the minimiser,"
            return f"Certified: on {functions}, {distance} shrinks at a rate of {readable(self.rate)} a step or better."
        if not self.counterexample and self.method and hidden_state_grows(self.method):
            return "Unknown: a hidden state of the rule is unstable, so a real run can overflow whatever the function."
        if not self.counterexample:
            return f"Unknown: no proof of convergence on {functions} was found, and no function on which it fails."
        if self.counterexample.period:
            return (
                f"Counterexample: the poles are stable (local rate {readable(self.local_rate)}), but on one function "
                f"of the class the run repeats every {self.counterexample.period} steps for ever."
            )
        return (
            f"Counterexample: the quadratic with curvature {self.counterexample.problem.spectrum().span} is unstable."
        )

    def flaw(self) -> str | None:
        """Check the proof again, exactly, from the method, m, L and rate: why it fails, or None if it holds."""
        if self.proof is None or self.rate is None:
            return "it holds no proof"
        if self.function_class == "sector" and self.proof.memory:
            return "a proof with memory does not cover the sector-bounded class"
        if self.function_class == "sector" and self.method and weight_decay(self.method):
            return "weight decay moves the fixed point off the sector's centre"
        matrices = _matrices_for(self.method, self.proof, self.delay) if self.method else self.matrices
        return flaw(self.proof, matrices, self.delay, self.m, self.L, self.rate)

    def check(self) -> bool:
        """Whether the proof passes the exact check."""
        return self.flaw() is None

    @property
    def constant(self) -> float:
        """The C in |x_k − x*| ≤ C·rate^k·|x_0 − x*|, for a start at rest. It is computed in floating point.

        NaN with no proof, and for a rule with weight decay or a special first step.
        """
        method, proof = self.method, self.proof
        if proof is None or method is None or method._special_steps or weight_decay(method):
            return math.nan
        loop = feedback_loop(method, self.m, self.delay)
        if len(self.matrices[0]) > loop.rule.order:
            loop = dataclasses.replace(loop, phases=trace_all(method).cycle)
        A, B, C = with_delay(loop.rule, self.delay)
        A, B, size = A + self.m * B @ C, B * (self.L - self.m), len(A) + proof.memory
        # X in terms of x_0, the first gradient's u in the delay line, and each later u, of which |u| ≤ |y|.
        sources = np.zeros((size, 2 + proof.memory))
        sources[: len(A), 0], sources[len(A) :, 2:] = loop.initial_state(1.0), np.eye(proof.memory)
        sources[loop.rule.order : len(A), 1] = self.L - self.m
        limits = np.r_[1.0, abs(C[0] @ sources[: len(A), 0]), np.zeros(proof.memory)]
        state, queries = np.eye(len(A), size), np.zeros((proof.memory, size))
        for k, u in enumerate(np.eye(size)[len(A) :]):
            queries[k], state = C @ state, A @ state + B * u
            limits[2 + k] = np.abs(queries[k] @ sources) @ limits
        scaled = proof.basis @ sources
        start = (
            limits @ np.abs(scaled.T @ proof.lyapunov @ scaled) @ limits + np.abs(proof.values) @ limits[2:] ** 2 / 2
        )
        back, weights = np.linalg.inv(proof.basis), proof.positivity
        u = np.eye(size)[len(A) :] @ back
        w = queries @ back - u
        lower = proof.lyapunov - u.T @ (weights.sum(axis=0)[:-1, None] * w - weights[:-1, :-1].T @ w)
        return float(np.sqrt(start * back[0] @ np.linalg.solve((lower + lower.T) / 2, back[0])))

    def bound(self, steps: int) -> Array:
        """The proved bound on |x_k − x*|/|x_0 − x*| for k from 0 to `steps`."""
        return self.constant * np.float64(self.rate or math.nan) ** np.arange(whole("steps", steps) + 1)

    def to_bytes(self) -> bytes:
        """The contents of the JSON file."""
        if self.proof is None:
            raise InputError(f"the status is {self.status}, so there is no proof to save; to_dict() holds the rest")
        claim: dict[str, Any] = {"format": FORMAT}
        if self.method and type(self.method) in built_in_classes().values():
            claim["method"] = self.method
        else:
            claim["matrices"] = [[[str(entry) for entry in row] for row in matrix] for matrix in self.matrices]
        claim |= {name: getattr(self, name) for name in ("m", "L", "function_class", "delay", "rate")}
        return json.dumps(plain({**claim, "proof": dataclasses.asdict(self.proof)}), indent=1).encode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the claim and its proof as JSON. A file of the user's own is never replaced."""
        write_files({Path(path): self.to_bytes()})


def _matrices_for(method: Method, proof: Proof, delay: int) -> Matrices:
    """A proof may cover the rule's whole state, or only the part that a run from rest can show."""
    whole_state = exact_matrices(method)
    if proof.basis.shape[:1] == (len(method.states) + delay + proof.memory,):
        return whole_state
    return minimal(method).matrices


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
        return _from_claim(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a saved certificate: {cause}") from None


def _from_claim(claim: dict[str, Any]) -> Certificate:
    if claim["format"] != FORMAT:
        raise InputError(f"its format is {claim['format']}, and this version reads {FORMAT}; upgrade ctrl_momentum")
    proof = Proof(**{name: np.array(value, dtype=float) for name, value in claim["proof"].items()})
    delay, method = whole("delay", claim["delay"], most=MAX_SIZE), None
    if "method" in claim:
        classes, parameters = built_in_classes(), dict(claim["method"])
        method = single(classes[one_of("the method", parameters.pop("name"), classes)](**parameters))
    order = len(method.states) if method else len(claim["matrices"][0])
    whole("the number of states", order + delay + proof.memory, most=MAX_SIZE)
    if method:
        matrices = _matrices_for(method, proof, delay)
    else:
        A, B, C = (np.array([[_fraction(entry) for entry in row] for row in matrix]) for matrix in claim["matrices"])
        matrices = A.reshape(order, order), B.reshape(order, 1), C.reshape(1, order)
    m, L = curvature_range(claim["m"], claim["L"])
    functions = one_of("function_class", claim["function_class"], FUNCTION_CLASSES)
    return Certificate(method, matrices, m, L, functions, delay, math.nan, number("rate", claim["rate"]), proof)


def _fraction(text: str) -> Fraction:
    return Fraction(*map(int, text[:700].split("/", 1)))
