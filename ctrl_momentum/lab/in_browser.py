"""The exported site's end of the frame function. Only here is code from the editor run, inside the browser."""

import functools
import gc
import json
from pathlib import Path

import numpy as np

import ctrl_momentum as cm
from ctrl_momentum.lab.frames import Lab
from ctrl_momentum.lab.given import Given
from ctrl_momentum.lab.messages import read_request, reply
from ctrl_momentum.lab.rules import Rule, fault_in, run_definition, typed_rule


class Site:
    """The lab that `export` packed into `folder`."""

    def __init__(self, folder: str) -> None:
        offered = json.loads(Path(folder, "offered.json").read_text(encoding="utf-8"))
        given = _given(Path(folder), **offered["problem"]) if "problem" in offered else None
        self.lab = Lab(given)
        if rule := offered.get("rule"):
            try:
                self.lab = Lab(given, Rule.of(run_definition(rule["code"])["method"], rule["definition"]))
            except Exception as error:
                self.lab = Lab(given, fault=f"it does not run in the browser, with NumPy alone: {fault_in(error)}")
        self._with_rule = functools.lru_cache(4)(self._lab_with)
        # The first frame loads the rest of the package, whose objects would make each full collection a pause.
        Lab().frame()
        gc.freeze()

    def _lab_with(self, code: str) -> Lab:
        try:
            return Lab(self.lab.given, typed_rule(code), opens_with_own=False)
        except (Exception, SystemExit) as error:
            return Lab(self.lab.given, fault=fault_in(error))

    def answer(self, request: str) -> str:
        """The reply to a request. Its `code` is the editor's, which is the user's own rule once they have run it."""
        code = json.loads(request).get("code")
        return reply(self._with_rule(code) if code else self.lab, read_request(request))


def _given(folder: Path, kind: str, code: str, name: str, notes: list[str]) -> Given:
    with np.load(folder / "problem.npz") as arrays:
        problem = getattr(cm, kind)(**arrays)
    problem.notes = tuple(notes)
    if not problem.quadratic:
        # A classifier's search for separable data takes SciPy, and the export has made it already.
        problem.stationary_point = functools.partial(cm.Problem.stationary_point, problem)
    return Given(problem, code, name)
