"""The one loop that iterates a rule itself. What is kept of a run is its observer's business."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.calling import checked
from ctrl_momentum.methods.schedules import stepper
from ctrl_momentum.runs.source import Answers

MAX_STEPS = 10**10

#: Is shown the steps made and the state, and returns true to end the run. It may change the driver's state or method.
Observer = Callable[[int, State], Any]


class Driver:
    """Steps `method` from `state`, which is one run's, or holds a run in each row."""

    def __init__(self, method: Method, answers: Answers, state: State) -> None:
        self.state, self._answers = state, answers
        answers.source.problem.check_method(method)
        self.use(method)

    @property
    def k(self) -> int:
        """The steps made."""
        return self._answers.clock.k

    def use(self, method: Method) -> None:
        """Go on with this method."""
        source = self._answers.source
        self._method = method
        self._step = stepper(method, self._answers.oracle, source.schedule, resumed=source.state0 is not None)

    def run(self, until: int, observer: Observer | None = None, every: int = 1) -> None:
        """Step until so many steps are made in all, and call `observer` whenever they are a multiple of `every`."""
        clock = self._answers.clock
        with np.errstate(all="ignore"):
            for k in range(clock.k, until):
                self.state = state = self._step(self.state, k)
                if not k:
                    self.state = state = checked(self._method, state)
                clock.k = done = k + 1
                if observer and not done % every and observer(done, state):
                    return
