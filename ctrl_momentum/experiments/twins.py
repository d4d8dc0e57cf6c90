"""Two copies of any rule in step, so that each one's gradient can depend on where the other asks."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Gradient, Method, State
from ctrl_momentum.methods.calling import Implicit, Oracle, bind


class _UnansweredCall(Exception):
    """Stops a copy at a call whose answer needs the other copy's point."""

    def __init__(self, kind: str, point: Array, lengths: tuple[Any, ...]) -> None:
        self.kind, self.point, self.lengths = kind, point, lengths


@dataclass(frozen=True)
class Twins(Method):
    """The iterate holds the copies' coordinates in pairs. `update` is pure, so a step is replayed for each call."""

    rule: Method
    states = ("x", "copies")

    def start(self, x0: Array) -> State:
        return x0, [self.rule.start(own.copy()) for own in x0.reshape(-1, 2).T]

    def update(self, state: State, gradient: Gradient, resolvent: Implicit, prox: Implicit, k: int) -> State:
        answers: list[Array] = []
        while True:
            first, second = (self._attempt(own, copy, answers, k) for copy, own in enumerate(state[1]))
            if not isinstance(first, _UnansweredCall):
                return np.column_stack([first[0], second[0]]).ravel(), [first, second]
            points = np.column_stack([first.point, second.point]).ravel()
            answer = getattr(Oracle(gradient, resolvent, prox), first.kind)(points, *first.lengths)
            answers.append(answer.reshape(-1, 2))

    def _attempt(self, state: State, copy: int, answers: list[Array], k: int) -> Any:
        """The copy's next state, or else its first call that has no answer yet."""
        known = iter(answers)

        def answer(kind: str, point: Array, *lengths: Any) -> Array:
            if (pair := next(known, None)) is None:
                raise _UnansweredCall(kind, point, lengths)
            return pair[:, copy].copy()

        # A rule may change its arrays in place before it is stopped.
        fresh = tuple(part.copy() if isinstance(part, np.ndarray) else part for part in state)
        try:
            return bind(self.rule, Oracle(*(partial(answer, kind) for kind in Oracle._fields)))(fresh, k)
        except _UnansweredCall as call:
            return call
