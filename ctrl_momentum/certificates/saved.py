"""The contents of a certificate's file.

Format 1 holds a rule with one gradient call, on smooth or sector-bounded functions with no noise. It is still written
for those, so that every release can check them. Format 2 holds any claim. In both, "start" is optional.
"""

import dataclasses
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.certificates.claim import MAX_SIZE, Call, Claim, Proof, Step, checked_claim, require_size
from ctrl_momentum.certificates.steps import steps_proved, whole_steps
from ctrl_momentum.checks import Array, InputError, number, one_of, whole
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.calling import Oracle
from ctrl_momentum.methods.catalog import built_in_classes
from ctrl_momentum.results import plain

FORMAT = 2
#: A product of a few floats, as a fraction, takes fewer characters than this.
_LONGEST_FRACTION = 700


class Saved(NamedTuple):
    """A proved claim. `start` is the first state as multiples of x_0, where a bound can rest on it."""

    method: Method | None
    claim: Claim
    rate: float
    proof: Proof
    start: Array | None


def contents(saved: Saved) -> dict[str, Any]:
    """As JSON values. A rule that is not built in is stored as its matrices and its start."""
    method, claim, rate, proof, start = saved
    is_format_1 = claim.is_single_loop and claim.function_class != "monotone" and not claim.relative_noise
    rule: dict[str, Any]
    if method and type(method) in built_in_classes().values():
        rule = {"method": method}
    elif is_format_1:
        rule = {"matrices": [_texts(matrix) for matrix in claim.matrices]}
    else:
        rule = {"steps": [_step_contents(step) for step in claim.steps]}
    if "method" not in rule and start is not None:
        rule["start"] = list(map(str, start))
    names = ["m", "L", "function_class", "delay", *([] if is_format_1 else ["relative_noise", "second_term"])]
    settings = {name: getattr(claim, name) for name in names}
    version = 1 if is_format_1 else FORMAT
    return plain({"format": version, **rule, **settings, "rate": rate, "proof": dataclasses.asdict(proof)})


def parsed(saved: dict[str, Any]) -> Saved:
    """The reverse of `contents`. A named method is traced afresh."""
    if saved["format"] == 1:
        saved = migrated(saved)
    if saved["format"] != FORMAT:
        raise InputError(
            f"its format is {saved['format']}, and this version reads up to {FORMAT}; upgrade ctrl_momentum"
        )
    proof = Proof(**{name: np.array(value, dtype=float) for name, value in saved["proof"].items()})
    method = _method(saved["method"]) if "method" in saved else None
    steps = whole_steps(method) if method else tuple(map(_step, saved["steps"]))
    if len({len(step.matrix) - len(step.calls) for step in steps}) != 1 or not any(step.calls for step in steps):
        raise InputError("its steps must have equally many states, and make a call")
    settings = (saved[name] for name in ("m", "L", "function_class", "delay", "relative_noise", "second_term"))
    claim = checked_claim(steps, *settings)
    require_size(claim, claim.memory_of(proof))
    if method:
        claim = dataclasses.replace(claim, steps=steps_proved(method, claim, proof))
    start = np.array(list(map(_fraction, saved["start"]))) if "start" in saved and not method else None
    if start is not None and len(start) != claim.order:
        raise InputError("its start must have one number for each state")
    return Saved(method, claim, number("rate", saved["rate"]), proof, start)


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """A file of format 1 as format 2. The proof's numbers mean the same in both."""
    newer: dict[str, Any] = {"relative_noise": 0.0, "second_term": None} | saved | {"format": 2}
    if "method" not in saved:
        A, B, (C,) = newer.pop("matrices")
        matrix = [*([*own, *driven] for own, driven in zip(A, B, strict=True)), [*C, "0"]]
        newer["steps"] = [{"calls": [{"kind": "gradient", "length": "0"}], "matrix": matrix}]
    return newer


def _method(saved: dict[str, Any]) -> Method:
    classes, parameters = built_in_classes(), dict(saved)
    method = single(classes[one_of("the method", parameters.pop("name"), classes)](**parameters))
    whole("the number of states", len(method.states), most=MAX_SIZE)
    return method


def _step_contents(step: Step) -> dict[str, Any]:
    calls = [{"kind": call.kind, "length": str(call.length)} for call in step.calls]
    return {"calls": calls, "matrix": _texts(step.matrix)}


def _step(saved: dict[str, Any]) -> Step:
    calls = [Call(one_of("a call", call["kind"], Oracle._fields), _fraction(call["length"])) for call in saved["calls"]]
    matrix = np.array([[_fraction(entry) for entry in row] for row in saved["matrix"]])
    order = len(matrix) - len(calls)
    if order < 1 or matrix.shape != (len(matrix),) * 2 or np.triu(matrix[order:, order:]).any():
        raise InputError("a step's matrix must be square, with each argument made of the state and earlier answers")
    return Step(matrix, tuple(calls))


def _texts(matrix: Array) -> list[list[str]]:
    return [[str(entry) for entry in row] for row in matrix]


def _fraction(text: str) -> Fraction:
    if len(text) > _LONGEST_FRACTION:
        raise InputError(f"a fraction has over {_LONGEST_FRACTION} characters")
    return Fraction(*map(int, text.split("/", 1)))
