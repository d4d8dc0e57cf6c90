"""Random linear rules, and a plain loop that steps them without the package."""

import collections
from dataclasses import dataclass

import numpy as np

import ctrl_momentum as cm


@dataclass(frozen=True)
class Tabled(cm.Method):
    """`tables[k]` has a row for each call's point, then one for each next state. Its columns are the states, and then
    each gradient times the step size."""

    step_size: float
    tables: tuple
    order: int

    @property
    def states(self):
        return ("x", *(f"s{i}" for i in range(1, self.order)))

    @property
    def period(self):
        return len(self.tables)

    def start(self, x0):
        return x0, *(0 * x0 for _ in range(1, self.order))

    def update(self, state, gradient, k):
        signals, table = list(state), self.tables[k]

        def mix(row):
            return sum((weight * signal for weight, signal in zip(row, signals, strict=False) if weight), 0 * state[0])

        for row in table[: -self.order]:
            signals.append(self.step_size * gradient(mix(row)))
        return tuple(mix(row) for row in table[-self.order :])


@dataclass
class Drawn:
    """A rule, and the `shown` tables that it would have without its hidden states."""

    method: Tabled
    shown: np.ndarray
    order: int
    calls: int
    delay: int
    curvature: complex

    @property
    def period(self):
        return len(self.shown)

    def step(self, state, lines, k, gradient):
        """One step of the plain loop. Each call has a line of the answers that are on their way."""
        table, signals = self.shown[k % self.period], list(state)
        for row, line in zip(table, lines, strict=False):
            line.append(gradient(sum(weight * signal for weight, signal in zip(row, signals, strict=False))))
            late = line.popleft() if len(line) > self.delay else line[0]
            signals.append(self.method.step_size * late)
        return table[self.calls :] @ np.array(signals)

    def rate(self, curvature=None):
        """From what one period makes of each unit state, those of the delay lines included."""
        curvature = self.curvature if curvature is None else curvature
        units = np.eye(self.order + self.calls * self.delay, dtype=complex)
        state, waiting = units[: self.order], units[self.order :].reshape(self.calls, self.delay, len(units))
        lines = [collections.deque(line) for line in waiting]
        for k in range(self.period):
            state = self.step(state, lines, k, lambda y: curvature * y)
        after = np.vstack([state, *(answer for line in lines for answer in line)])
        return np.abs(np.linalg.eigvals(after)).max() ** (1 / self.period)

    def run(self, gradient, x0, steps):
        state, lines = np.outer(np.eye(self.order)[0], x0), [collections.deque() for _ in range(self.calls)]
        iterates = [state[0]]
        for k in range(steps):
            state = self.step(state, lines, k, gradient)
            iterates.append(state[0])
        return np.array(iterates)


def draw(seed, **fixed):
    """1 to 5 states, of which up to two are hidden; 1 to 3 calls; a period of 1 to 4; a delay of 0 to 3."""
    rng = np.random.default_rng(seed)
    sizes = {"total": rng.integers(1, 6), "calls": rng.integers(1, 4), "period": rng.integers(1, 5)}
    sizes |= {"delay": rng.choice([0, 0, 1, 2, 3]), "turn": rng.choice([0, rng.uniform(-1, 1)])} | fixed
    total, calls, period, delay = (int(sizes[name]) for name in ("total", "calls", "period", "delay"))
    order = total - int(rng.integers(min(total, 3)))

    def weights(*shape, size):
        # Few bits, so that the change of coordinates below is exact; and never zero, so that nothing else is hidden.
        return size * rng.choice([-1, 1], shape) * rng.integers(1, 256, shape) / 256

    shown = weights(period, calls + order, order + calls, size=0.25)
    shown[:, :calls, order:] *= np.tri(calls, k=-1)
    # An integrator that steps downhill, with further states that rest at zero.
    shown[:, : calls + 1, 0], shown[:, calls + 1 :, 0] = 1, 0
    shown[:, calls, order:] = -np.abs(shown[:, calls, order:]) - 0.25

    full = np.zeros((period, calls + total, total + calls))
    rows, columns = np.r_[: calls + order], np.r_[:order, total : total + calls]
    full[np.ix_(range(period), rows, columns)] = shown
    for hidden in range(order, total):
        if rng.random() < 0.5:
            full[:, calls + hidden, columns] = weights(period, len(columns), size=1)
            full[:, calls + hidden, 0] = 0
        else:
            full[:, rows, hidden] = weights(period, len(rows), size=1)
        # Slower than most of the modes that show.
        full[:, calls + hidden, hidden] = 1023 / 1024
    mixing = np.eye(total)
    if 1 < order < total:
        mixing[-1, 1] = 0.5
    full[:, calls:] = mixing @ full[:, calls:]
    full[:, :, :total] = full[:, :, :total] @ (2 * np.eye(total) - mixing)

    tables = tuple(tuple(map(tuple, table)) for table in full.tolist())
    size = rng.uniform(0.2, 1.5)
    curvature = size * np.exp(1j * sizes["turn"]) if sizes["turn"] else size
    return Drawn(Tabled(float(rng.uniform(0.05, 1.5)), tables, total), shown, order, calls, delay, curvature)
