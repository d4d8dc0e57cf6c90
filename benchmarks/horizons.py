"""`worst_case` beside PEPit's own examples, with the same solver, and its speed against PEPit's two solvers."""

import contextlib
import fnmatch
import functools
import io
import math
import warnings
from typing import Any

from benchmarks.pepit_examples import EXAMPLES, NOT_POSED, all_names, pepit_value
from benchmarks.timing import RACE, header, race, row, span, timed

#: The relative difference at which two values match.
MATCH = 1e-4


def quiet_pepit_value(name: str, solver: str, **changes: Any) -> float:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        return pepit_value(name, solver, **changes)


def values() -> None:
    header("PEPit's example", "Ours", "PEPit's", "Relative difference", "Our time", "PEPit's time")
    matches = 0
    for name, example in EXAMPLES.items():
        peer = functools.partial(quiet_pepit_value, name, "CLARABEL")
        (our_time, ours), (their_time, theirs) = (min(timed(call), timed(call)) for call in (example.value, peer))
        difference = abs(ours / theirs - 1)
        matches += difference < MATCH
        row(name, f"{ours:.7g}", f"{theirs:.7g}", f"{difference:.0e}", span(our_time), span(their_time))
    print(f"\n{matches} of PEPit's {len(all_names())} examples match to {MATCH:g}.\n")


def others() -> None:
    header("Why not", "Count", "PEPit's examples")
    left = [name for name in all_names() if name not in EXAMPLES]
    for reason, patterns in NOT_POSED.items():
        names = [name for name in left if any(fnmatch.fnmatch(name, pattern) for pattern in patterns.split())]
        left = [name for name in left if name not in names]
        row(reason, len(names), ", ".join(names))
    if left:
        raise AssertionError(f"no reason is given for {', '.join(left)}")
    print()


def speed() -> None:
    header(*RACE)
    for name, steps in [
        ("unconstrained/gradient_descent", 5),
        ("unconstrained/gradient_descent", 40),
        ("unconstrained/information_theoretic_exact_method", 30),
        ("composite/accelerated_proximal_gradient", 15),
    ]:
        ours = EXAMPLES[name]._replace(ours=EXAMPLES[name].ours | {"steps": steps}).value
        # SCS is PEPit's default, and is not held to the same digits.
        for solver, agree in (("CLARABEL", functools.partial(math.isclose, rel_tol=10 * MATCH)), ("SCS", None)):
            peer = functools.partial(quiet_pepit_value, name, solver, n=steps)
            race(f"{name}, {steps} steps", f"PEPit with {solver}", ours, peer, agree, rounds=1 if steps > 5 else 7)


def main() -> None:
    values()
    others()
    speed()
