"""The conditions on a Lyapunov function, for any rule and class. `checking/proof.py` states them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ctrl_momentum.certificates.claim import Claim, Proof
from ctrl_momentum.certificates.search.balancing import balancing
from ctrl_momentum.certificates.search.classes import product, terms_of
from ctrl_momentum.certificates.search.motion import period_of
from ctrl_momentum.certificates.search.solver import Condition, Solution, packed
from ctrl_momentum.checks import Array

#: Two calls whose points agree to this share, some thousand roundings, are taken to be at one point.
_SAME_POINT = 1e-13
#: The weight that ties such calls together is this many times the estimate of what it needs.
_TIE_MARGIN = 16
#: An inequality that is smaller than this may be only round-off, and is not scaled up.
_LEAST_SIZE = 1e-10


class Inequalities(NamedTuple):
    """The q(i, j) among some `calls`, as packed columns. Each is multiplied by `scale` to be of unit size.

    Two calls at one point have the same u, since q(i, j) + q(j, i) is then −|u_i − u_j|². The best multiplier for that
    is infinite, which stalls the solver. So the `coordinates` of the columns give such `repeats` one u between them.
    """

    columns: Array
    scale: Array
    i: Array
    j: Array
    calls: int
    coordinates: Array
    repeats: list[tuple[int, int]]

    def table(self, solution: Solution, condition: int) -> Array:
        """The solution's multipliers for this condition, as those of the q(i, j) themselves."""
        multipliers = solution.multipliers[condition]
        table = np.zeros((self.calls + 1, self.calls + 1))
        table[self.i, self.j] = multipliers * self.scale
        for i, j in self.repeats:
            # By Schur's complement, a cross term of size c with u_i − u_j needs a weight of c²/slack.
            cross_term = np.abs(solution.shared).sum() + multipliers @ np.maximum(self.scale, 1)
            table[[i, j], [j, i]] += _TIE_MARGIN * cross_term**2 / solution.slack
        return table


class Lyapunov:
    """A function V of the state and of `memory` periods of inputs. The loop must be stable where every input is zero.

    Its unknowns are the upper triangle of its matrix, and then its weights on the φ. A signal is a row of coefficients
    on X, with the state in balanced coordinates, and on the inputs of the new period.
    """

    def __init__(self, claim: Claim, memory: int) -> None:
        self.claim, self.terms = claim, terms_of(claim)
        self.size = claim.states + memory * claim.inputs
        self.width = self.size + claim.inputs
        self.calls = claim.calls * (memory + 1)
        self.remembered = memory * len(claim.calls)
        self.inputs_per_call = claim.inputs // len(claim.calls)
        self.entries = np.triu_indices(self.size)
        self._follow_signals(memory)

        unit = np.eye(self.width)
        self.past = self.inequalities(self.remembered, unit[:, : self.size])
        self.recent = self.inequalities(len(self.calls), unit)

    def _follow_signals(self, memory: int) -> None:
        """Step the rule through the remembered periods and the new one."""
        period, states, inputs = period_of(self.claim), self.claim.states, self.claim.inputs
        from_balanced = balancing(period.next_state[:, :states], period.next_state[:, states:])
        self.to_balanced = np.linalg.inv(from_balanced)
        columns = np.diag(np.append(np.ones(states), period.shares))
        columns[:states, :states] = from_balanced
        step = self.to_balanced @ period.next_state @ columns

        unit = np.eye(self.width)
        starts, state = [], unit[:states]
        for own_inputs in unit[states:].reshape(memory + 1, inputs, self.width):
            starts.append(np.vstack([state, own_inputs]))
            state = step @ starts[-1]
        self.next_X = np.vstack([step @ starts[0], unit[states + inputs :]])
        self.points = np.vstack([period.points @ columns @ start for start in starts])
        self.iterates = period.iterates @ columns @ starts[0]

    def inequalities(self, calls: int, coordinates: Array) -> Inequalities:
        """All that is known of the first `calls`, with every signal multiplied by `coordinates`."""
        repeats = self._repeats(self.points[:calls] @ coordinates)
        coordinates = self._tied(coordinates, repeats)
        inputs = coordinates[self.claim.states :]
        fixed_point = np.zeros((1, coordinates.shape[1]))
        y = np.vstack([self.points[:calls] @ coordinates, fixed_point])
        u = np.vstack([inputs[:: self.inputs_per_call][:calls], fixed_point])

        groups = []
        for term in dict.fromkeys(self.terms.values()):
            own = np.array([*(i for i in range(calls) if self.terms[self.calls[i].kind] is term), calls])
            i, j = (own[place] for place in np.nonzero(term.pairs(len(own))))
            groups.append((term.forms(y, u, i, j), i, j))
        if self.claim.relative_noise:
            term, each = self.terms["gradient"], np.arange(calls)
            slope, error = term.m / term.L * y[each] + term.share * u[each], inputs[1::2][each]
            groups.append((product(slope, slope) - product(error, error), each, each))

        forms, i, j = map(np.concatenate, zip(*groups, strict=True))
        values = self._values(calls)
        weights = values[i] - values[j]
        sizes = np.maximum(np.abs(forms).max(axis=(1, 2), initial=0), np.abs(weights).max(axis=1, initial=0))
        scale = 1 / np.where(sizes > _LEAST_SIZE, sizes, 1)
        return Inequalities(packed(forms, weights) * scale, scale, i, j, calls, coordinates, repeats)

    def _repeats(self, points: Array) -> list[tuple[int, int]]:
        """Each call that asks for a slope that an earlier one has, with the first that does."""
        term = self.terms["gradient"]
        if not term.fixes_repeats:
            return []
        is_own = np.array([self.terms[call.kind] is term for call in self.calls[: len(points)]], dtype=bool)
        gaps = np.abs(points[:, None] - points).sum(axis=-1)
        is_same = (gaps < _SAME_POINT * np.abs(points).sum(axis=-1)) & is_own & is_own[:, None]
        return [(int(row.argmax()), j) for j, row in enumerate(is_same) if row[:j].any()]

    def _tied(self, coordinates: Array, repeats: list[tuple[int, int]]) -> Array:
        """The coordinates without the u of each repeat, for which the first call's stands."""
        own_column = coordinates[self.claim.states :: self.inputs_per_call].argmax(axis=1)
        tied = coordinates.copy()
        for first, repeat in repeats:
            tied[:, own_column[first]] += tied[:, own_column[repeat]]
        return np.delete(tied, [own_column[repeat] for _, repeat in repeats], axis=1)

    def _values(self, calls: int) -> Array:
        """The φ of so many calls and of the fixed point, as rows. A class with no values has rows of no length."""
        return np.eye(calls + 1, calls if self.terms["gradient"].has_values else 0)

    def columns(self, X: Array, calls: int, first_call: int = 0) -> Array:
        """V at this X, as a packed column for each unknown. Its φ begin at `first_call`, among so many `calls`."""
        i, j = self.entries
        count = self._values(self.remembered).shape[1]
        values = self._values(calls)[first_call : first_call + count]
        forms = np.concatenate([product(X[i], X[j]), np.zeros((count, X.shape[1], X.shape[1]))])
        return packed(forms, np.vstack([np.zeros((len(i), values.shape[1])), values]))

    def square(self, signal: Array) -> Array:
        """A signal's square as a packed column, beside the φ of all the calls."""
        return packed(product(signal[None], signal[None]), self._values(len(self.calls))[-1:])

    def conditions(self) -> list[Condition]:
        """That V is positive, and that it shrinks over a period by the parameter."""
        calls, past, recent = len(self.calls), self.past.coordinates, self.recent.coordinates
        alone = self.columns(past[: self.size], self.remembered)
        now = self.columns(recent[: self.size], calls)
        then = self.columns(self.next_X @ recent, calls, first_call=calls - self.remembered)
        return [
            Condition(past.shape[1], alone, 0 * alone, self.past.columns),
            Condition(recent.shape[1], -then, now, self.recent.columns),
        ]

    def first_signals(self, start: Array) -> Array:
        """The coordinates as rows on x_0 and the inputs, for a first state of `start` times x_0."""
        claim = self.claim
        unit = np.eye(1 + self.width - claim.states)
        state = np.outer(start.astype(float), unit[0])
        # The first step's own answers stand in for those that are not yet due.
        prompt = period_of(dataclasses.replace(claim, delay=0))
        answers = prompt.answers @ np.vstack([state, prompt.shares[:, None] * unit[1 : 1 + claim.inputs]])
        held_back = answers[: (claim.states - claim.order) // max(claim.delay, 1)]
        return np.vstack([self.to_balanced @ np.vstack([state, *[held_back] * claim.delay]), unit[1:]])

    def proof(self, solution: Solution) -> Proof:
        """The numbers of a solution whose first conditions are `conditions`, as the exact check takes them."""
        entries = len(self.entries[0])
        half = np.zeros((self.size, self.size))
        half[self.entries] = solution.shared[:entries] / 2
        basis = np.eye(self.size)
        basis[: self.claim.states, : self.claim.states] = self.to_balanced
        values = self._values(self.remembered)[:-1]
        return Proof(
            basis=basis,
            lyapunov=half + half.T,
            values=values @ solution.shared[entries : entries + values.shape[1]],
            positivity=self.past.table(solution, 0),
            decrease=self.recent.table(solution, 1),
        )
